//! Mistakes in a scenario, and how they are shown.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::document::Origin;

/// Why a scenario was refused. The message quotes the file or names the flag that is at fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl Error {
    pub(crate) fn unplaced(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// An error that has not been rendered yet, with the place where the user made it.
#[derive(Debug)]
pub(crate) struct Mistake {
    origin: Origin,
    message: String,
    help: Option<String>,
}

pub(crate) type Parsed<T> = Result<T, Mistake>;

impl Mistake {
    pub fn new(origin: Origin, message: impl Into<String>) -> Self {
        Self {
            origin,
            message: message.into(),
            help: None,
        }
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    fn on_one_line(&self) -> String {
        match &self.help {
            Some(help) => format!("{}; {help}", self.message),
            None => self.message.clone(),
        }
    }
}

/// The file that a scenario was read from. Both fields are empty if the scenario was built in code.
#[derive(Clone, Debug, Default)]
pub(crate) struct Source {
    pub path: String,
    pub text: String,
}

impl Source {
    pub fn explain(&self, mistake: Mistake) -> Error {
        match mistake.origin {
            // An empty file, or a document that was parsed elsewhere, has no text to quote.
            Origin::File { .. } if self.text.is_empty() => match self.path.as_str() {
                "" => Error(mistake.on_one_line()),
                path => Error(format!("{path}: {}", mistake.on_one_line())),
            },
            Origin::File { start, end } => self.quote(start..end, &mistake),
            Origin::Flag(flag) => Error(format!("{flag}: {}", mistake.on_one_line())),
            Origin::Unknown => Error(mistake.on_one_line()),
        }
    }

    fn quote(&self, span: Range<usize>, mistake: &Mistake) -> Error {
        let text = without_secrets(&self.text);
        let snippet = Snippet::source(&text)
            .path(&self.path)
            .annotation(AnnotationKind::Primary.span(span));
        let report = Level::ERROR
            .no_name()
            .primary_title(&mistake.message)
            .element(snippet)
            .elements(mistake.help.as_ref().map(|help| Level::HELP.message(help)));
        Error(Renderer::plain().render(&[report]))
    }
}

/// Replaces the values in `[secrets]` and those of twins with `*`, so that an error can quote the
/// file. This works line by line, because the text may not be valid TOML.
fn without_secrets(text: &str) -> String {
    let (mut is_in_table, mut is_in_long_twin) = (false, false);
    let lines = text.split_inclusive('\n').map(|line| {
        let has_open_string =
            |text: &str| (text.matches(r#"""""#).count() + text.matches("'''").count()) % 2 == 1;
        if is_in_long_twin {
            is_in_long_twin = !has_open_string(line);
            return without_words(line);
        }
        let names_secrets =
            (line.trim_start_matches([' ', '\t', '[', '"', '\''])).starts_with("secrets");
        if line.trim_start().starts_with('[') {
            is_in_table = names_secrets || twin_key(line).is_some();
            return line.to_owned();
        }
        let key = match twin_key(line) {
            _ if is_in_table || names_secrets => 0,
            Some(key) => {
                is_in_long_twin = has_open_string(&line[key..]);
                key
            }
            None => return line.to_owned(),
        };
        let (name, value) = line.split_at(line[key..].find('=').map_or(key, |at| key + at + 1));
        name.to_owned() + &without_words(value)
    });
    lines.collect()
}

/// Finds where a line has the word `twin` as a key.
fn twin_key(line: &str) -> Option<usize> {
    let mut words = line
        .match_indices("twin")
        .map(|(at, word)| (at, &line[at + word.len()..]));
    let is_key =
        |rest: &str| (rest.trim_start_matches([' ', '\t', '"', '\''])).starts_with(['=', '.', ']']);
    words.find(|(_, rest)| is_key(rest)).map(|(at, _)| at)
}

/// Keeps only the white space and the words that give a secret's table its structure.
fn without_words(value: &str) -> String {
    const STRUCTURE: [&str; 3] = ["{", "}", "="];
    let pieces = value
        .split_inclusive([' ', '\t', '\n'])
        .map(|piece| match piece.trim_end() {
            word if STRUCTURE.contains(&word) || crate::secrets::KEYS.contains(&word) => {
                piece.to_owned()
            }
            word => "*".repeat(word.len()) + &piece[word.len()..],
        });
    pieces.collect()
}

/// Suggests the choice that `word` is probably a misspelling of. If none is close, lists them all.
pub(crate) fn suggest(word: &str, choices: &[&str]) -> String {
    let word = word.to_lowercase();
    let is_close = |choice: &str| {
        let near_in_length = word.len().abs_diff(choice.len()) <= 2;
        let choice = choice.to_lowercase();
        (word.len() >= 3 && choice.starts_with(&word))
            || (near_in_length && strsim::osa_distance(&word, &choice) <= choice.len().div_ceil(4))
    };
    let closest = choices
        .iter()
        .filter(|choice| is_close(choice))
        .min_by_key(|choice| strsim::osa_distance(&word, choice));
    match closest {
        Some(choice) => format!("did you mean `{choice}`?"),
        None if choices.is_empty() => "there are none to choose from".to_owned(),
        None => format!("the choices are `{}`", choices.join("`, `")),
    }
}
