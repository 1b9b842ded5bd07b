//! Writes what some runs have found into a baseline's text.

use std::collections::{HashMap, HashSet};

use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, Value, value};

use super::{ACCEPTED, Baseline, Entry, FORMAT, Review};
use crate::error::{Error, Result};
use crate::store::StoredFinding;
use crate::wording::ranges;

const HEADER: &str = "\
# The findings that linger accepts. `--update-baseline` rewrites the entries, and keeps reasons and comments.
# A finding fails if it has no entry, has more `bytes`, or reveals other `offsets` of its secret.
";

/// What an update does to a baseline.
#[derive(Default)]
pub struct Changes {
    /// The file's new contents.
    pub text: String,
    pub added: Vec<Entry>,
    /// Each of these is an entry as it was, with its new `bytes`.
    pub resized: Vec<(Entry, u64)>,
    pub removed: Vec<Entry>,
    /// How many entries the file has now, and how many of them have no reason.
    pub entries: usize,
    pub unexplained: usize,
}

impl Baseline {
    /// Each review must be of another scope.
    pub fn updated(&self, reviews: &[&Review]) -> Result<Changes> {
        let mut document = self.document()?;
        let tables = document
            .remove(ACCEPTED)
            .and_then(|it| it.into_array_of_tables().ok());
        let (mut changes, mut kept) = (Changes::default(), Vec::new());
        for (entry, mut table) in self.entries.iter().zip(tables.unwrap_or_default()) {
            let review = reviews.iter().find(|it| it.scope == entry.scope);
            if review.is_some_and(|it| it.is_stale(entry)) {
                changes.removed.push(entry.clone());
                continue;
            }
            let mut now = entry.clone();
            if let Some(finding) = review.and_then(|it| it.finding(entry)) {
                if !entry.fits(&finding.amount) {
                    changes.resized.push((entry.clone(), finding.amount.bytes));
                }
                now.description = finding.description.clone();
                fill(&mut table, &now, finding);
            }
            kept.push((now, table));
        }

        let known = HashSet::<_>::from_iter(self.entries.iter().map(Entry::key));
        // The same leak at another snapshot or on another kernel most likely has the same reason.
        let explained = self.entries.iter().filter(|it| !it.reason.is_empty());
        let reasons = HashMap::<_, _>::from_iter(
            explained.map(|it| ((&it.scope.scenario, &it.description.identity), &it.reason)),
        );
        for review in reviews {
            for ((at, identity), finding) in &review.found {
                if known.contains(&(&review.scope, at, identity)) {
                    continue;
                }
                let reason = reasons.get(&(&review.scope.scenario, identity));
                let entry = Entry {
                    scope: review.scope.clone(),
                    at: at.clone(),
                    description: finding.description.clone(),
                    bytes: finding.amount.bytes,
                    offsets: Vec::new(),
                    reason: reason.map(|it| it.to_string()).unwrap_or_default(),
                };
                let mut table = Table::new();
                fill(&mut table, &entry, finding);
                changes.added.push(entry.clone());
                kept.push((entry, table));
            }
        }

        kept.sort_by(|a, b| order(&a.0).cmp(&order(&b.0)));
        changes.entries = kept.len();
        changes.unexplained = kept
            .iter()
            .filter(|it| it.0.reason.trim().is_empty())
            .count();
        let placed = (1..).zip(kept).map(|(position, (_, mut table))| {
            table.set_position(Some(position));
            table
        });
        document.insert(
            ACCEPTED,
            Item::ArrayOfTables(ArrayOfTables::from_iter(placed)),
        );
        changes.text = document.to_string();
        Ok(changes)
    }

    /// A file that has no `format` has nothing but comments.
    fn document(&self) -> Result<DocumentMut> {
        let parse = |text: &str| {
            text.parse::<DocumentMut>()
                .map_err(|cause| Error::BadBaseline {
                    place: "as it was read".into(),
                    problem: cause.message().into(),
                })
        };
        let document = parse(&self.text)?;
        match document.is_empty() {
            true => {
                parse(format!("{}\n{HEADER}format = {FORMAT}\n", self.text.trim_end()).trim_start())
            }
            false => Ok(document),
        }
    }
}

/// Similar entries lie together, and an entry stays in its place when its size changes.
fn order(entry: &Entry) -> impl Ord {
    let it = &entry.description;
    let what = (&it.release_kind, &it.secret, &it.holder);
    (
        &entry.scope,
        &entry.at,
        what,
        (&it.written_by, &it.freed_by),
        &it.form,
        &it.identity,
    )
}

fn fill(table: &mut Table, entry: &Entry, finding: &StoredFinding) {
    let it = &finding.description;
    let text = |text: &String| Some(quoted(text));
    let offsets = Some(ranges(&finding.amount.positions)).filter(|it| !it.is_empty());
    for (key, new) in [
        ("scenario", text(&entry.scope.scenario)),
        ("kernel", text(&entry.scope.kernel)),
        ("at", text(&entry.at)),
        ("identity", text(&it.identity)),
        ("secret", text(&it.secret)),
        ("used_as", it.used_as.as_ref().and_then(text)),
        ("form", text(&it.form)),
        ("holder", text(&it.holder)),
        ("release_kind", it.release_kind.as_ref().and_then(text)),
        ("written_by", it.written_by.as_ref().and_then(text)),
        ("freed_by", it.freed_by.as_ref().and_then(text)),
        ("bytes", Some(Value::from(finding.amount.bytes as i64))),
        ("offsets", offsets.as_ref().and_then(text)),
    ] {
        match (table.get_mut(key).and_then(Item::as_value_mut), new) {
            (Some(old), Some(mut new)) => {
                // This has any comment at the end of the line.
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
            (None, Some(new)) => table[key] = value(new),
            (_, None) => drop(table.remove(key)),
        }
    }
    table.entry("reason").or_insert(value(&entry.reason));
}

/// The guest chooses some of these texts. They stay on one line and in ASCII, so that none can pass for
/// another key or reorder what a reviewer sees.
fn quoted(text: &str) -> Value {
    let escaped = text.chars().map(|it| match it {
        '"' | '\\' => format!("\\{it}"),
        ' '..='~' => it.to_string(),
        '\0'..='\u{ffff}' => format!("\\u{:04X}", u32::from(it)),
        _ => format!("\\U{:08X}", u32::from(it)),
    });
    let literal = format!("\"{}\"", String::from_iter(escaped));
    literal.parse().unwrap_or_else(|_| text.into())
}
