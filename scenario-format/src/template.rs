//! Expands `{{secret|filter}}` in a string.

use crate::document::Origin;
use crate::error::{Mistake, Parsed, suggest};
use crate::fields::Field;
use crate::filters::{self, SpeltByte};
use crate::limits;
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
        index: usize,
        spelling: Vec<SpeltByte>,
    },
}

impl SpeltByte {
    pub fn mark(&self, at: usize, secret: usize) -> Option<Mark> {
        let positions = self.positions.as_ref()?;
        Some(Mark {
            at,
            secret,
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
                Piece::Secret {
                    index, spelling, ..
                } => {
                    for spelt in spelling {
                        text.marks.extend(spelt.mark(text.bytes.len(), index));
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
                let end = rest.find("}}").ok_or_else(|| {
                    self.mistake(field, rest, "this `{{` is never closed")
                        .help(LITERAL_BRACES)
                })?;
                (self.placeholder(field, &rest[..end + 2])?, end + 2)
            };
            pieces.push(piece);
            rest = &rest[length..];
        }
        pieces.push(Piece::Literal(rest));
        Ok(pieces)
    }

    fn placeholder<'f>(&mut self, field: Field, written: &'f str) -> Parsed<Piece<'f>> {
        let mut words = written[2..written.len() - 2].split('|').map(str::trim);
        let name = words.next().unwrap_or_default();
        if self.watched.iter().any(|watched| watched == name) {
            let message = format!(
                "`{name}` is a watched value, which the guest computes, so a step cannot send it"
            );
            return Err(self.mistake(field, written, message));
        }
        let names: Vec<_> = self.secrets.iter().map(|secret| &*secret.name).collect();
        let index = names
            .iter()
            .position(|known| *known == name)
            .ok_or_else(|| {
                self.mistake(field, written, format!("unknown secret `{name}`"))
                    .help(format!("{} ({LITERAL_BRACES})", suggest(name, &names)))
            })?;

        let mut spelling = SpeltByte::of_secret(&self.secrets[index]);
        let mut longest = spelling.len();
        for filter in words {
            if longest > self.bytes_left {
                break;
            }
            spelling = filters::apply(filter, &spelling, self.seed)
                .ok_or_else(|| {
                    self.mistake(field, written, format!("unknown filter `{filter}`"))
                        .help(suggest(filter, filters::NAMES))
                })?
                .map_err(|problem| self.mistake(field, written, problem))?;
            longest = longest.max(spelling.len());
        }
        self.bytes_left = self.bytes_left.checked_sub(longest).ok_or_else(|| {
            let limit = limits::EXPANDED_BYTES >> 20;
            let message =
                format!("the scenario's secrets expand to more than {limit} MiB in total");
            self.mistake(field, written, message)
        })?;
        Ok(Piece::Secret {
            written,
            index,
            spelling,
        })
    }
}
