//! Expands `{{secret|filter}}` and longer [phrases](crate::phrase) in a string.

use crate::document::Origin;
use crate::error::{Mistake, Parsed, suggest};
use crate::fields::Field;
use crate::filters::{self, SpeltByte};
use crate::limits;
use crate::phrase::{Part, Phrase};
use crate::script::{Mark, Secret, Text};

const LITERAL_BRACES: &str = "for a literal `{{`, write `{{{{`";

/// Expands every text of one scenario, and enforces the limit on their total size.
pub(crate) struct Expander<'a> {
    pub source: &'a str,
    pub secrets: &'a [Secret],
    /// The names of the watched values, for the error when a text tries to send one.
    pub watched: Vec<String>,
    pub seed: u64,
    bytes_left: usize,
}

pub(crate) enum Piece<'a> {
    Literal(&'a str),
    Secret {
        /// The placeholder as it was written, including its braces.
        written: &'a str,
        spelling: Vec<SpeltByte>,
    },
}

impl SpeltByte {
    pub fn mark(&self, at: usize) -> Option<Mark> {
        let positions = self.positions.as_ref()?;
        Some(Mark {
            at,
            secret: self.secret.into(),
            positions: positions.start as usize..positions.end as usize,
        })
    }
}

impl<'a> Expander<'a> {
    pub fn new(source: &'a str, secrets: &'a [Secret], seed: u64) -> Self {
        Self {
            source,
            secrets,
            watched: Vec::new(),
            seed,
            bytes_left: limits::EXPANDED_BYTES,
        }
    }

    /// Makes an error that points at `part` of a string. If the file writes that part with escapes,
    /// the error points at the whole string.
    pub fn mistake(&self, field: Field, part: &str, message: impl Into<String>) -> Mistake {
        let Origin::File { start, end } = field.origin() else {
            return field.bad_value(message);
        };
        match self.source[start..end].find(part) {
            Some(offset) => {
                let at = start + offset;
                Mistake::new((at..at + part.len()).into(), message)
            }
            None => field.bad_value(message),
        }
    }

    pub fn text(&mut self, field: Field) -> Parsed<Text> {
        let mut text = Text::default();
        for piece in self.pieces(field)? {
            match piece {
                Piece::Literal(literal) => text.bytes.extend(literal.bytes()),
                Piece::Secret { spelling, .. } => {
                    for spelt in spelling {
                        text.marks.extend(spelt.mark(text.bytes.len()));
                        text.bytes.push(spelt.byte);
                    }
                }
            }
        }
        Ok(text)
    }

    pub fn pieces<'f>(&mut self, field: Field<'f>) -> Parsed<Vec<Piece<'f>>> {
        let mut rest = field.string()?;
        let mut pieces = Vec::new();
        while let Some(start) = rest.find("{{") {
            pieces.push(Piece::Literal(&rest[..start]));
            rest = &rest[start..];
            let (piece, length) = if rest.starts_with("{{{{") {
                (Piece::Literal("{{"), 4)
            } else if rest.starts_with("{{{") {
                (Piece::Literal("{"), 1)
            } else {
                self.placeholder(field, rest)?
            };
            pieces.push(piece);
            rest = &rest[length..];
        }
        pieces.push(Piece::Literal(rest));
        Ok(pieces)
    }

    /// Expands the placeholder that `text` starts with, and gives its length too.
    fn placeholder<'f>(&mut self, field: Field, text: &'f str) -> Parsed<(Piece<'f>, usize)> {
        let (phrase, rest) = Phrase::read(&text[2..])
            .map_err(|problem| self.mistake(field, text, problem).help(LITERAL_BRACES))?;
        let written = &text[..text.len() - rest.len()];
        let spelling = self.spell(&phrase, field, written)?;
        if spelling.iter().any(SpeltByte::is_of_two_secrets) {
            return Err(self
                .mistake(field, written, "two secrets share a digit of this base64")
                .help("put a text between them, as in: {{user ':' password|base64}}"));
        }
        Ok((Piece::Secret { written, spelling }, written.len()))
    }

    /// Takes the size of the result from what the scenario has left.
    fn spell(&mut self, phrase: &Phrase, field: Field, written: &str) -> Parsed<Vec<SpeltByte>> {
        let mut spelling = Vec::new();
        for part in &phrase.parts {
            let spelt = match part {
                Part::Group(group) => self.spell(group, field, written)?,
                Part::Text(text) => SpeltByte::clean(text.as_bytes()).collect(),
                Part::Name(name) => {
                    let index = self.secret_named(name, field, written)?;
                    SpeltByte::of_secret(index, &self.secrets[index])
                }
            };
            if !matches!(part, Part::Group(_)) {
                self.spend(spelt.len(), field, written)?;
            }
            spelling.extend(spelt);
        }
        for &filter in &phrase.filters {
            let filtered = filters::apply(filter, &spelling, self.seed)
                .ok_or_else(|| {
                    self.mistake(field, written, format!("unknown filter `{filter}`"))
                        .help(suggest(filter, filters::NAMES))
                })?
                .map_err(|problem| self.mistake(field, written, problem))?;
            self.spend(
                filtered.len().saturating_sub(spelling.len()),
                field,
                written,
            )?;
            spelling = filtered;
        }
        Ok(spelling)
    }

    fn secret_named(&self, name: &str, field: Field, written: &str) -> Parsed<usize> {
        if self.watched.iter().any(|watched| watched == name) {
            let message = format!(
                "`{name}` is a watched value, which the guest computes, so a step cannot send it"
            );
            return Err(self.mistake(field, written, message));
        }
        let names: Vec<_> = self.secrets.iter().map(|secret| &*secret.name).collect();
        let index = names.iter().position(|known| *known == name);
        index.ok_or_else(|| {
            let advice = match name.contains(':') {
                true => "put text in quotes, as in: {{'demo:' password|base64}}".to_owned(),
                false => suggest(name, &names),
            };
            self.mistake(field, written, format!("unknown secret `{name}`"))
                .help(format!("{advice} ({LITERAL_BRACES})"))
        })
    }

    fn spend(&mut self, bytes: usize, field: Field, written: &str) -> Parsed<()> {
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or_else(|| {
            let limit = limits::EXPANDED_BYTES >> 20;
            let message =
                format!("the scenario's secrets expand to more than {limit} MiB in total");
            self.mistake(field, written, message)
        })?;
        Ok(())
    }
}
