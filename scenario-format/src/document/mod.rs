//! A scenario as a tree of keys and values, before any validation.
//!
//! A document is either parsed from a TOML file or built in code, as `linger exec` does from its
//! flags. Both kinds then go through the same validation. Every key and value records where it came
//! from, so that an error can quote the line or name the flag.

mod parse;
mod render;

use std::collections::HashSet;
use std::ops::Range;

use crate::error::{Mistake, Parsed};

/// A table whose keys keep their order. The keys are the same as in a scenario's file.
#[derive(Clone, Debug, Default)]
pub struct Document {
    pub(crate) entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub key: String,
    pub key_origin: Origin,
    pub value: Value,
}

/// A string, an integer, a boolean, an array or a table. Make one with `From`.
#[derive(Clone, Debug)]
pub struct Value {
    pub(crate) data: Data,
    pub(crate) origin: Origin,
}

#[derive(Clone, Debug)]
pub(crate) enum Data {
    String(String),
    Integer(i64),
    Boolean(bool),
    Array(Vec<Value>),
    Table(Document),
    /// A TOML integer that does not fit in 64 bits.
    HugeInteger,
    /// A TOML type that no key accepts, by its name.
    Unsupported(&'static str),
}

/// Where the user wrote a key or a value.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Origin {
    /// A range of bytes in the scenario's file.
    File {
        start: usize,
        end: usize,
    },
    /// A command-line flag, such as `--stdin`.
    Flag(&'static str),
    Unknown,
}

impl From<Range<usize>> for Origin {
    fn from(Range { start, end }: Range<usize>) -> Self {
        Self::File { start, end }
    }
}

impl Document {
    /// Appends an entry. A key that is added twice is reported when the document is validated.
    pub fn push(&mut self, key: impl Into<String>, value: impl Into<Value>) {
        let value = value.into();
        self.entries.push(Entry {
            key: key.into(),
            key_origin: value.origin,
            value,
        });
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Does for a document that was built in code what the TOML parser does for a file.
    pub(crate) fn refuse_repeated_keys(&self) -> Parsed<()> {
        let mut seen = HashSet::new();
        for entry in &self.entries {
            if !seen.insert(&entry.key) {
                let message = format!("{} is given twice", entry.key);
                return Err(Mistake::new(entry.key_origin, message));
            }
            entry.value.refuse_repeated_keys()?;
        }
        Ok(())
    }
}

impl<K: Into<String>, V: Into<Value>> FromIterator<(K, V)> for Document {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut document = Self::default();
        for (key, value) in entries {
            document.push(key, value);
        }
        document
    }
}

impl Value {
    /// Makes a value that came from a command-line flag. An error about any part of the value, or
    /// about the key that it is pushed under, names `flag`.
    pub fn of_flag(flag: &'static str, value: impl Into<Self>) -> Self {
        let mut value = value.into();
        value.set_origin(Origin::Flag(flag));
        value
    }

    fn new(data: Data) -> Self {
        let origin = Origin::Unknown;
        Self { data, origin }
    }

    fn set_origin(&mut self, origin: Origin) {
        self.origin = origin;
        match &mut self.data {
            Data::Array(items) => items.iter_mut().for_each(|item| item.set_origin(origin)),
            Data::Table(table) => {
                for entry in &mut table.entries {
                    entry.key_origin = origin;
                    entry.value.set_origin(origin);
                }
            }
            _ => {}
        }
    }

    fn refuse_repeated_keys(&self) -> Parsed<()> {
        match &self.data {
            Data::Array(items) => items.iter().try_for_each(Self::refuse_repeated_keys),
            Data::Table(table) => table.refuse_repeated_keys(),
            _ => Ok(()),
        }
    }

    /// The name that TOML has for the value's type.
    pub(crate) fn type_name(&self) -> &'static str {
        match self.data {
            Data::String(_) => "string",
            Data::Integer(_) | Data::HugeInteger => "integer",
            Data::Boolean(_) => "boolean",
            Data::Array(_) => "array",
            Data::Table(_) => "table",
            Data::Unsupported(name) => name,
        }
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::new(Data::String(text))
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<u32> for Value {
    fn from(number: u32) -> Self {
        Self::new(Data::Integer(number.into()))
    }
}

impl From<bool> for Value {
    fn from(is_true: bool) -> Self {
        Self::new(Data::Boolean(is_true))
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::new(Data::Array(items.into_iter().map(T::into).collect()))
    }
}

impl From<Document> for Value {
    fn from(table: Document) -> Self {
        Self::new(Data::Table(table))
    }
}
