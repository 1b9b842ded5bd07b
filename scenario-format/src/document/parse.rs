//! Reads TOML into a document.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Data, Document, Entry, Value};
use crate::error::{Mistake, Parsed};

impl Document {
    pub(crate) fn parse(text: &str) -> Parsed<Self> {
        let root = DeTable::parse(text).map_err(|cause| {
            let message = format!("this is not TOML: {}", cause.message());
            Mistake::new(cause.span().unwrap_or(0..0).into(), message)
        })?;
        Ok(table(root.get_ref()))
    }
}

fn table(parsed: &DeTable) -> Document {
    let entries = parsed.iter().map(|(key, parsed)| Entry {
        key: key.get_ref().to_string(),
        key_origin: key.span().into(),
        value: value(parsed),
    });
    Document {
        entries: entries.collect(),
    }
}

fn value(parsed: &Spanned<DeValue>) -> Value {
    let data = match parsed.get_ref() {
        DeValue::String(text) => Data::String(text.to_string()),
        DeValue::Integer(digits) => i64::from_str_radix(digits.as_str(), digits.radix())
            .map_or(Data::HugeInteger, Data::Integer),
        DeValue::Boolean(is_true) => Data::Boolean(*is_true),
        DeValue::Array(items) => Data::Array(items.iter().map(value).collect()),
        DeValue::Table(entries) => Data::Table(table(entries)),
        other => Data::Unsupported(other.type_str()),
    };
    Value {
        data,
        origin: parsed.span().into(),
    }
}
