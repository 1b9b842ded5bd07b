//! The syntax of what stands between `{{` and `}}`.
//!
//! A *phrase* is a sequence of secrets' names, quoted texts and phrases in brackets. The filters that
//! follow it apply to all of it: `'demo:' (password|url)|base64`.

use crate::limits;

#[derive(Default)]
pub(crate) struct Phrase<'a> {
    pub parts: Vec<Part<'a>>,
    pub filters: Vec<&'a str>,
}

pub(crate) enum Part<'a> {
    Text(&'a str),
    Name(&'a str),
    Group(Phrase<'a>),
}

const QUOTES: [char; 2] = ['\'', '"'];
const END: &str = "}}";

impl<'a> Phrase<'a> {
    /// Reads the phrase that `text` starts with, which follows a `{{`. Also gives what follows its `}}`.
    pub fn read(mut text: &'a str) -> Result<(Self, &'a str), String> {
        if !text.contains(END) {
            return Err("this `{{` is never closed".into());
        }
        Ok((Self::read_until(END, &mut text, 0)?, text))
    }

    fn read_until(end: &str, rest: &mut &'a str, depth: usize) -> Result<Self, String> {
        if depth > limits::PHRASE_DEPTH {
            let limit = limits::PHRASE_DEPTH;
            return Err(format!("brackets may be nested at most {limit} deep"));
        }
        let mut phrase = Self::default();
        loop {
            if take(rest, end) {
                return match phrase.parts.is_empty() {
                    true => Err("there is neither a secret nor a text here".into()),
                    false => Ok(phrase),
                };
            } else if rest.is_empty() || rest.starts_with(END) {
                let opening = if depth == 0 { "{{" } else { "(" };
                return Err(format!("this `{opening}` is never closed"));
            } else if take(rest, ")") {
                return Err("this `)` has no `(`".into());
            } else if take(rest, "|") {
                phrase.filters.push(word(rest));
            } else if let Some(filter) = phrase.filters.last() {
                return Err(format!(
                    "only another filter can follow `|{filter}`; to filter a part, put it in brackets"
                ));
            } else {
                phrase.parts.push(part(rest, depth)?);
            }
        }
    }

    pub fn names(&self, secret: &str) -> bool {
        self.parts.iter().any(|part| match part {
            Part::Text(_) => false,
            Part::Name(name) => *name == secret,
            Part::Group(group) => group.names(secret),
        })
    }
}

fn part<'a>(rest: &mut &'a str, depth: usize) -> Result<Part<'a>, String> {
    if take(rest, "(") {
        return Phrase::read_until(")", rest, depth + 1).map(Part::Group);
    }
    let Some(quote) = QUOTES.into_iter().find(|&it| rest.starts_with(it)) else {
        return Ok(Part::Name(word(rest)));
    };
    let (text, after) =
        (rest[1..].split_once(quote)).ok_or_else(|| format!("this `{quote}` is never closed"))?;
    *rest = after;
    Ok(Part::Text(text))
}

/// Skips white space, and then `token` if that comes next.
fn take(rest: &mut &str, token: &str) -> bool {
    *rest = rest.trim_start();
    rest.strip_prefix(token).map(|it| *rest = it).is_some()
}

fn word<'a>(rest: &mut &'a str) -> &'a str {
    let text = rest.trim_start();
    let ends_word = |&(at, letter): &(usize, char)| {
        letter.is_whitespace() || "|()'\"".contains(letter) || text[at..].starts_with(END)
    };
    let end = text.char_indices().find(ends_word);
    let word;
    (word, *rest) = text.split_at(end.map_or(text.len(), |it| it.0));
    word
}
