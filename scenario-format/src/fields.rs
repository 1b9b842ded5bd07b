//! Typed access to a document, with errors that point at the offending key or value.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::document::{Data, Document, Origin, Value};
use crate::error::{Mistake, Parsed, suggest};
use crate::limits;

pub(crate) struct Table<'a> {
    pub origin: Origin,
    pub document: &'a Document,
}

/// A key and its value, or a key and one item of its array.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub key: &'a str,
    key_origin: Origin,
    value: &'a Value,
}

impl<'a> Table<'a> {
    pub fn new(document: &'a Document, origin: Origin) -> Self {
        Self { origin, document }
    }

    pub fn fields(&self) -> impl Iterator<Item = Field<'a>> + use<'a> {
        self.document.entries.iter().map(|entry| Field {
            key: &entry.key,
            key_origin: entry.key_origin,
            value: &entry.value,
        })
    }

    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        self.fields().find(|field| field.key == key)
    }

    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(Field<'a>) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn required(&self, key: &str, example: &str) -> Parsed<Field<'a>> {
        self.get(key).ok_or_else(|| {
            Mistake::new(self.origin, format!("`{key}` is missing"))
                .help(format!("add it, as in: {example}"))
        })
    }

    /// Refuses every key that is not in `known`.
    pub fn allow_only(&self, known: &[&str]) -> Parsed<()> {
        match self.fields().find(|field| !known.contains(&field.key)) {
            None => Ok(()),
            Some(field) => Err(field
                .bad_key(format!("unknown key `{}`", field.key))
                .help(suggest(field.key, known))),
        }
    }
}

impl<'a> Field<'a> {
    pub fn origin(self) -> Origin {
        self.value.origin
    }

    pub fn bad_key(self, message: impl Into<String>) -> Mistake {
        Mistake::new(self.key_origin, message)
    }

    pub fn bad_value(self, message: impl Into<String>) -> Mistake {
        Mistake::new(self.origin(), message)
    }

    fn wrong_type(self, wanted: &str) -> Mistake {
        let found = self.value.type_name();
        self.bad_value(format!("`{}` needs {wanted}, not this {found}", self.key))
    }

    pub fn is_table(self) -> bool {
        matches!(self.value.data, Data::Table(_))
    }

    pub fn is_array(self) -> bool {
        matches!(self.value.data, Data::Array(_))
    }

    pub fn string(self) -> Parsed<&'a str> {
        match &self.value.data {
            Data::String(text) => Ok(text),
            _ => Err(self.wrong_type("a string in quotes")),
        }
    }

    pub fn nonblank_string(self) -> Parsed<&'a str> {
        match self.string()? {
            text if text.trim().is_empty() => {
                Err(self.bad_value(format!("`{}` is empty", self.key)))
            }
            text => Ok(text),
        }
    }

    pub fn boolean(self) -> Parsed<bool> {
        match self.value.data {
            Data::Boolean(is_true) => Ok(is_true),
            _ => Err(self.wrong_type("true or false")),
        }
    }

    pub fn integer<T>(self, range: RangeInclusive<T>) -> Parsed<T>
    where
        T: TryFrom<i64> + PartialOrd + Display,
    {
        let number = match self.value.data {
            Data::Integer(number) => T::try_from(number).ok(),
            Data::HugeInteger => None,
            _ => return Err(self.wrong_type("a whole number")),
        };
        number
            .filter(|number| range.contains(number))
            .ok_or_else(|| {
                let (low, high) = (range.start(), range.end());
                self.bad_value(format!("`{}` must be from {low} to {high}", self.key))
            })
    }

    pub fn duration(self) -> Parsed<Duration> {
        let example = r#"write a number and a unit, in quotes: "500ms", "6s", "2m 30s""#;
        let text = self.string().map_err(|mistake| mistake.help(example))?;
        let duration = humantime::parse_duration(text).map_err(|cause| {
            self.bad_value(format!("`{}` is not a duration: {cause}", self.key))
                .help(example)
        })?;
        if duration.is_zero() || duration > limits::DURATION {
            let hours = limits::DURATION.as_secs() / 3600;
            return Err(self.bad_value(format!(
                "`{}` must be more than zero and at most {hours}h",
                self.key
            )));
        }
        Ok(duration)
    }

    /// Returns the choice whose name is this string.
    pub fn choice<T: Copy>(self, choices: &[T], name: fn(T) -> &'static str) -> Parsed<T> {
        let word = self.string()?;
        let found = choices.iter().copied().find(|&choice| name(choice) == word);
        found.ok_or_else(|| {
            let names: Vec<_> = choices.iter().copied().map(name).collect();
            self.bad_value(format!("`{}` cannot be `{word}`", self.key))
                .help(suggest(word, &names))
        })
    }

    pub fn table(self) -> Parsed<Table<'a>> {
        match &self.value.data {
            Data::Table(document) => Ok(Table::new(document, self.origin())),
            _ => Err(self.wrong_type("a table")),
        }
    }

    pub fn items(self, limit: usize) -> Parsed<impl Iterator<Item = Field<'a>>> {
        let Data::Array(items) = &self.value.data else {
            return Err(self.wrong_type("an array"));
        };
        if items.len() > limit {
            return Err(self.bad_key(format!(
                "`{}` has {} items, and the limit is {limit}",
                self.key,
                items.len()
            )));
        }
        Ok(items.iter().map(move |value| Field { value, ..self }))
    }

    /// Like [`Field::list`], but also accepts a single value in place of an array.
    pub fn one_or_list<T>(self, mut read: impl FnMut(Field<'a>) -> Parsed<T>) -> Parsed<Vec<T>> {
        match self.is_array() {
            true => self.list(read),
            false => Ok(vec![read(self)?]),
        }
    }

    /// Reads every item of an array.
    pub fn list<T>(self, read: impl FnMut(Field<'a>) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.items(usize::MAX)?.map(read).collect()
    }
}
