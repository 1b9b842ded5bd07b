//! Hides secrets in the names that are read back, since a process or a file may be named after one.

use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};

/// Maps each text that spells part of a secret to its masked version. The default hides nothing.
#[derive(Default)]
pub struct Masks(pub(super) HashMap<String, String>);

impl Masks {
    pub fn apply(&self, text: String) -> String {
        self.0.get(&text).cloned().unwrap_or(text)
    }

    /// Reads a column that may be NULL as a type, and keeps its masked text for printing.
    pub(crate) fn typed<T: for<'a> From<&'a str>>(
        &self,
        row: &rusqlite::Row,
        column: &str,
    ) -> rusqlite::Result<Option<Masked<T>>> {
        let text: Option<String> = row.get(column)?;
        Ok(text.map(|text| self.parse(&text)))
    }

    pub fn parse<T: for<'a> From<&'a str>>(&self, text: &str) -> Masked<T> {
        Masked {
            value: T::from(text),
            text: self.apply(text.to_owned()),
        }
    }

    /// Adds another run's masks.
    pub(crate) fn joined_with(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// Applies these masks on top of another run's.
    pub(crate) fn apply_again<T>(&self, masked: Masked<T>) -> Masked<T> {
        Masked {
            text: self.apply(masked.text),
            ..masked
        }
    }

    /// Reads and masks a column that may be NULL.
    pub(crate) fn get(
        &self,
        row: &rusqlite::Row,
        column: &str,
    ) -> rusqlite::Result<Option<String>> {
        let text: Option<String> = row.get(column)?;
        Ok(text.map(|text| self.apply(text)))
    }
}

/// A typed value with its masked text. Code decides by the value, so masking changes no decision.
/// Printing and comparing use only the text, so neither reveals what is masked.
#[derive(Clone)]
pub struct Masked<T> {
    value: T,
    text: String,
}

impl<T> Masked<T> {
    pub fn value(&self) -> &T {
        &self.value
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

impl<T> fmt::Display for Masked<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.text)
    }
}

impl<T> fmt::Debug for Masked<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(&self.text, formatter)
    }
}

impl<T> PartialEq for Masked<T> {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl<T> Eq for Masked<T> {}

impl<T> Hash for Masked<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}
