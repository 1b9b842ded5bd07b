//! Reads a baseline's file. A mistake in it is an error, since a guess could accept a leak.

use std::collections::HashSet;
use std::ops::{Range, RangeInclusive};
use std::path::Path;

use linger_scenario_format::limits;
use toml_edit::{Document, Item, Table};

use super::{ACCEPTED, Baseline, Entry, FORMAT, Scope};
use crate::error::{Error, Result};
use crate::findings::{Description, is_identity};

pub const MAX_FILE_BYTES: usize = 16 << 20;
const KEYS: [&str; 14] = [
    "scenario",
    "kernel",
    "at",
    "identity",
    "secret",
    "used_as",
    "form",
    "holder",
    "release_kind",
    "written_by",
    "freed_by",
    "bytes",
    "offsets",
    "reason",
];

/// A problem, and where in the text it is.
struct Mistake(Option<Range<usize>>, String);

type Parsed<T> = std::result::Result<T, Mistake>;

impl Baseline {
    /// `path` is only for messages.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        let error = |before: Option<&[u8]>, problem| {
            let line = before.map(|it| format!(":{}", it.split(|&it| it == b'\n').count()));
            let place = format!("{}{}", path.display(), line.unwrap_or_default());
            Error::BadBaseline { place, problem }
        };
        if bytes.len() > MAX_FILE_BYTES {
            let problem = format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20);
            return Err(error(None, problem));
        }
        let text = str::from_utf8(bytes).map_err(|cause| {
            let problem = "this is not UTF-8; save the file as UTF-8".into();
            error(Some(&bytes[..cause.valid_up_to()]), problem)
        })?;
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let entries = entries(&text).map_err(|Mistake(span, problem)| {
            error(span.and_then(|it| text.as_bytes().get(..it.start)), problem)
        })?;
        Ok(Self { text, entries })
    }
}

fn entries(text: &str) -> Parsed<Vec<Entry>> {
    let document = Document::parse(text).map_err(|it| {
        Mistake(
            it.span(),
            format!("this is not TOML: {}", it.message().trim_end()),
        )
    })?;
    let root = document.as_table();
    allow_only(root, &["format", ACCEPTED])?;
    match root.get("format") {
        None if root.is_empty() => {}
        None => {
            return Err(Mistake(
                None,
                format!("it must start with `format = {FORMAT}`"),
            ));
        }
        Some(format) if format.as_integer() == Some(FORMAT) => {}
        Some(other) => {
            return Err(Mistake(
                other.span(),
                format!("this linger knows only `format = {FORMAT}`"),
            ));
        }
    }
    let Some(accepted) = root.get(ACCEPTED) else {
        return Ok(Vec::new());
    };
    let tables = accepted.as_array_of_tables().ok_or_else(|| {
        Mistake(
            accepted.span(),
            format!("each entry must start with `[[{ACCEPTED}]]`"),
        )
    })?;
    let entries = tables.iter().map(entry).collect::<Parsed<Vec<_>>>()?;
    let mut seen = HashSet::new();
    match entries.iter().zip(tables).find(|it| !seen.insert(it.0.key())) {
        Some((_, table)) => Err(Mistake(
            table.span(),
            "an earlier entry has the same `scenario`, `kernel`, `at` and `identity`; keep only one".into(),
        )),
        None => Ok(entries),
    }
}

fn allow_only(table: &Table, keys: &[&str]) -> Parsed<()> {
    match table.iter().find(|it| !keys.contains(&it.0)) {
        Some((key, _)) => Err(Mistake(
            table.key(key).and_then(|it| it.span()),
            format!("this key is not one of `{}`", keys.join("`, `")),
        )),
        None => Ok(()),
    }
}

fn entry(table: &Table) -> Parsed<Entry> {
    allow_only(table, &KEYS)?;
    let wrong = |key: &str, wanted: &str| match table.get(key) {
        Some(item) => Mistake(item.span(), format!("`{key}` must be {wanted}")),
        None => Mistake(table.span(), format!("this entry has no `{key}`")),
    };
    let text = |key| {
        let found = table.get(key).and_then(Item::as_str);
        found
            .map(str::to_owned)
            .ok_or_else(|| wrong(key, "text in quotes"))
    };
    let optional = |key| table.get(key).map(|_| text(key)).transpose();
    let identity = Some(text("identity")?).filter(|it| is_identity(it));
    let bytes = table.get("bytes").and_then(Item::as_integer);
    Ok(Entry {
        scope: Scope {
            scenario: text("scenario")?,
            kernel: text("kernel")?,
        },
        at: text("at")?,
        description: Description {
            identity: identity.ok_or_else(|| wrong("identity", "16 lower-case hex digits"))?,
            secret: text("secret")?,
            used_as: optional("used_as")?,
            form: text("form")?,
            holder: text("holder")?,
            release_kind: optional("release_kind")?,
            written_by: optional("written_by")?,
            freed_by: optional("freed_by")?,
        },
        bytes: (bytes.and_then(|it| u64::try_from(it).ok()))
            .ok_or_else(|| wrong("bytes", "a whole number that is not negative"))?,
        offsets: offsets(&optional("offsets")?.unwrap_or_default()).ok_or_else(|| {
            wrong(
                "offsets",
                r#"offsets in the secret in ascending order, as in "0-7 12""#,
            )
        })?,
        reason: optional("reason")?.unwrap_or_default(),
    })
}

fn offsets(text: &str) -> Option<Vec<RangeInclusive<u32>>> {
    let range = |word: &str| {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        let range = first.parse::<u32>().ok()?..=last.parse().ok()?;
        (!range.is_empty() && *range.end() < limits::SECRET_BYTES as u32).then_some(range)
    };
    let ranges = text
        .split_whitespace()
        .map(range)
        .collect::<Option<Vec<_>>>()?;
    ranges
        .is_sorted_by(|a, b| a.end() < b.start())
        .then_some(ranges)
}
