//! Says how the runs of one command compare with the baseline, and what an update has changed.

use std::collections::BTreeSet;
use std::path::Path;

use linger_queries::baseline::{Baseline, Changes, Entry};
use linger_queries::wording::first_few;

use super::outcome::Outcome;
use crate::answers::findings::{Paragraph, distinct, failing, list};
use crate::output::{count, line, screen_width, wrap};

const SCOPES_SHOWN: usize = 4;

/// The entries that the run shows to be no longer needed, and those that are larger than needed.
pub fn surplus<'a>(
    baseline: &'a Baseline,
    outcome: &'a Outcome,
) -> impl Iterator<Item = Paragraph<'a>> {
    let pairs = outcome
        .review
        .iter()
        .flat_map(|review| baseline.entries.iter().map(move |it| (review, it)));
    pairs.filter_map(|(review, entry)| match review.finding(entry) {
        Some(finding) => review.is_loose(entry).then(|| Paragraph {
            size: format!(
                "{} accepted, and now {}",
                count(entry.bytes, "byte"),
                finding.amount.words()
            ),
            ..Paragraph::of_entry("shrunk", entry)
        }),
        None => (review.is_stale(entry)).then(|| Paragraph::of_entry("no longer needed", entry)),
    })
}

pub fn against_baseline(path: &Path, baseline: &Baseline, outcomes: &[Outcome]) -> String {
    let (mut text, mut has_surplus) = (String::new(), false);
    for outcome in outcomes {
        let unneeded = list(surplus(baseline, outcome), "  ");
        has_surplus |= !unneeded.is_empty();
        let own = failing(distinct(&outcome.findings), "  ") + &unneeded;
        if !own.is_empty() {
            text += &line(format!(
                "{}, against the baseline {}:",
                outcome.title,
                path.display()
            ));
            text += &own;
        }
    }
    if has_surplus {
        text += "A surplus in the baseline leaves room for a leak to come back. `--update-baseline` removes it.\n";
    }
    text + &unchecked(baseline, outcomes)
}

/// Counts the entries about which these runs say nothing.
fn unchecked(baseline: &Baseline, outcomes: &[Outcome]) -> String {
    let is_unchecked = |entry: &&Entry| {
        let mut reviews = outcomes.iter().flat_map(|it| &it.review);
        !reviews.any(|it| it.finding(entry).is_some() || it.is_stale(entry))
    };
    let entries = Vec::from_iter(baseline.entries.iter().filter(is_unchecked));
    let scopes = BTreeSet::from_iter(entries.iter().map(|it| &it.scope));
    let scopes = scopes
        .iter()
        .map(|it| format!("{} on {}", it.scenario, it.kernel));
    let sentence = format!(
        "This command did not check {} of the baseline, for: {}.",
        entry_count(entries.len()),
        first_few(scopes, SCOPES_SHOWN)
    );
    match entries.is_empty() {
        true => String::new(),
        false => wrap("", &sentence, screen_width()),
    }
}

pub fn of_update(path: &Path, changes: Option<&Changes>, outcomes: &[Outcome]) -> String {
    let mut text = String::new();
    if let Some(changes) = changes {
        let added = changes
            .added
            .iter()
            .map(|it| Paragraph::of_entry("added", it));
        let resized = changes.resized.iter().map(|(entry, bytes)| Paragraph {
            size: format!("{} -> {bytes} bytes", entry.bytes),
            ..Paragraph::of_entry("changed", entry)
        });
        let removed = changes
            .removed
            .iter()
            .map(|it| Paragraph::of_entry("removed", it));
        text += &line(format!(
            "The baseline {} has {}, {} without a reason: {} added, {} changed, {} removed.",
            path.display(),
            entry_count(changes.entries),
            changes.unexplained,
            added.len(),
            resized.len(),
            removed.len()
        ));
        text += &(list(added, "  ") + &list(resized, "  ") + &list(removed, "  "));
    }
    for outcome in outcomes.iter().filter(|it| it.passing_review().is_none()) {
        text += &line(format!(
            "The baseline was not updated for {}, which did not pass.",
            outcome.title
        ));
    }
    text
}

fn entry_count(number: usize) -> String {
    format!("{number} {}", if number == 1 { "entry" } else { "entries" })
}
