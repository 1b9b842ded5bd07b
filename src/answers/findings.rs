//! Describes findings, and how they and a baseline differ.

use std::collections::HashSet;

use linger_queries::baseline::Entry;
use linger_queries::{CheckFinding, Description, Standing};

use crate::output::{count, screen_width, wrap};

const FINDINGS_SHOWN: usize = 20;

pub struct Paragraph<'a> {
    pub label: &'a str,
    pub description: &'a Description,
    pub at: Option<&'a str>,
    pub size: String,
    pub source_line: Option<&'a str>,
    /// The id of a row or of a release.
    pub example: Option<i64>,
}

impl<'a> Paragraph<'a> {
    pub fn of_finding(found: &'a CheckFinding) -> Self {
        let finding = &found.finding;
        Self {
            label: found.standing.map_or("found", Standing::name),
            description: &finding.description,
            at: finding.snapshot.as_deref(),
            size: found.size(),
            source_line: finding.source_line.as_deref(),
            example: finding.residue_id.or(finding.release_id),
        }
    }

    pub fn of_entry(label: &'a str, entry: &'a Entry) -> Self {
        Self {
            label,
            description: &entry.description,
            at: Some(&entry.at),
            size: count(entry.bytes, "byte"),
            source_line: None,
            example: None,
        }
    }

    pub fn text(&self, indent: &str) -> String {
        let it = self.description;
        let noun = if it.release_kind.is_some() {
            "release"
        } else {
            "row"
        };
        let example = self.example.map(|id| format!("; {noun} {id}"));
        let identity = it.identity.clone() + &example.unwrap_or_default();
        let fields = [
            ("written by", it.written_by.as_deref()),
            ("freed by", it.freed_by.as_deref()),
            ("line", self.source_line),
            ("identity", Some(&*identity)),
        ];
        let field = |(name, text): (&str, Option<&str>)| {
            Some(wrap(
                &format!("{indent}  {name:<11}"),
                text?,
                screen_width(),
            ))
        };
        let title = format!("{}: {}", it.summary(self.at), self.size);
        wrap(&format!("{indent}{}: ", self.label), &title, screen_width())
            + &String::from_iter(fields.into_iter().filter_map(field))
    }
}

/// Several checks may count the same finding. This gives each only once.
pub fn distinct(findings: &[CheckFinding]) -> impl Iterator<Item = &CheckFinding> {
    let mut seen = HashSet::new();
    (findings.iter())
        .filter(move |it| seen.insert((&it.finding.snapshot, &it.finding.description.identity)))
}

/// Prints the first few paragraphs, and counts the others.
pub fn list<'a>(paragraphs: impl IntoIterator<Item = Paragraph<'a>>, indent: &str) -> String {
    let mut paragraphs = paragraphs.into_iter();
    let shown = paragraphs.by_ref().take(FINDINGS_SHOWN);
    let text = String::from_iter(shown.map(|it| it.text(indent)));
    match paragraphs.count() {
        0 => text,
        more => format!("{text}{indent}and {more} more\n"),
    }
}

/// Lists the findings that are new or have grown. The text is empty if the run had no baseline.
pub fn failing<'a>(findings: impl IntoIterator<Item = &'a CheckFinding>, indent: &str) -> String {
    let failing = (findings.into_iter())
        .filter(|it| matches!(it.standing, Some(Standing::New | Standing::Grown)));
    list(failing.map(Paragraph::of_finding), indent)
}
