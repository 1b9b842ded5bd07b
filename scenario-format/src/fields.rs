//! Typed access to TOML that keeps the place of every key and value.

use std::fmt::Display;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::error::{Mistake, Parsed, suggest};
use crate::limits;

pub(crate) struct Table<'a> {
    pub span: Range<usize>,
    entries: &'a DeTable<'a>,
}

/// A key and its value, or one item of the key's array.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub key: &'a str,
    key_span: (usize, usize),
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Table<'a> {
    pub fn root(entries: &'a DeTable<'a>) -> Self {
        Self {
            span: 0..0,
            entries,
        }
    }

    pub fn fields(&self) -> impl Iterator<Item = Field<'a>> + use<'a> {
        self.entries.iter().map(|(key, value)| Field {
            key: key.get_ref(),
            key_span: (key.span().start, key.span().end),
            value,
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
            Mistake::new(self.span.clone(), format!("`{key}` is missing"))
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
    pub fn span(self) -> Range<usize> {
        self.value.span()
    }

    pub fn bad_key(self, message: impl Into<String>) -> Mistake {
        Mistake::new(self.key_span.0..self.key_span.1, message)
    }

    pub fn bad_value(self, message: impl Into<String>) -> Mistake {
        Mistake::new(self.span(), message)
    }

    fn wrong_type(self, wanted: &str) -> Mistake {
        let found = self.value.get_ref().type_str();
        self.bad_value(format!("`{}` needs {wanted}, not this {found}", self.key))
    }

    pub fn is_table(self) -> bool {
        self.value.get_ref().is_table()
    }

    pub fn is_array(self) -> bool {
        self.value.get_ref().is_array()
    }

    pub fn string(self) -> Parsed<&'a str> {
        let text = self.value.get_ref().as_str();
        text.ok_or_else(|| self.wrong_type("a string in quotes"))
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
        let flag = self.value.get_ref().as_bool();
        flag.ok_or_else(|| self.wrong_type("true or false"))
    }

    pub fn integer<T>(self, range: RangeInclusive<T>) -> Parsed<T>
    where
        T: TryFrom<i64> + PartialOrd + Display,
    {
        let digits = self.value.get_ref().as_integer();
        let digits = digits.ok_or_else(|| self.wrong_type("a whole number"))?;
        i64::from_str_radix(digits.as_str(), digits.radix())
            .ok()
            .and_then(|number| T::try_from(number).ok())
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

    /// The one of `choices` that the string names.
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
        let entries = self.value.get_ref().as_table();
        let table = Table {
            span: self.span(),
            entries: entries.ok_or_else(|| self.wrong_type("a table"))?,
        };
        Ok(table)
    }

    pub fn items(self, limit: usize) -> Parsed<impl Iterator<Item = Field<'a>>> {
        let items = self.value.get_ref().as_array();
        let items = items.ok_or_else(|| self.wrong_type("an array"))?;
        if items.len() > limit {
            return Err(self.bad_key(format!(
                "`{}` has {} items, and the limit is {limit}",
                self.key,
                items.len()
            )));
        }
        Ok(items.iter().map(move |value| Field { value, ..self }))
    }

    /// Like [`Field::list`], but one value may stand for an array of it.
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
