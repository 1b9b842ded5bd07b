//! The parts of `where` that are about key material, and about keys that were found by their use.

use std::cmp::Reverse;
use std::collections::HashSet;

use linger_queries::Summary;
use linger_queries::wording::{first_few, key_history};

use super::Whereabouts;
use crate::output::{count, line, screen_width, shorten, wrap};

const KEYS_SHOWN: usize = 3;
const NAMES_SHOWN: usize = 2;
const DESCRIPTIONS_SHOWN: usize = 8;

/// Keys that were found by their use, sorted by what they left.
#[derive(Default)]
pub struct Keys<'a> {
    /// These get a paragraph each.
    pub shown: Vec<&'a Summary>,
    unshown: Vec<&'a Summary>,
    clean: Vec<&'a Summary>,
}

impl Whereabouts<'_> {
    pub(super) fn keys(&self) -> Keys<'_> {
        let keys = Vec::from_iter(self.summaries.iter().filter(|it| it.origin.is_some()));
        // A key that was asked for by its name is shown even if it left nothing.
        if keys.len() == self.summaries.len() {
            return Keys {
                shown: keys,
                ..Keys::default()
            };
        }
        let released = self.releases.iter().map(|it| &it.example.held.secret);
        let released = HashSet::<&String>::from_iter(released);
        let (mut shown, clean): (Vec<_>, Vec<_>) = (keys.into_iter())
            .partition(|it| it.recoverable_bytes > 0 || released.contains(&it.secret));
        shown.sort_by_key(|it| Reverse(it.recoverable_bytes));
        Keys {
            unshown: shown.split_off(shown.len().min(KEYS_SHOWN)),
            shown,
            clean,
        }
    }

    /// Ends the line about a secret, so that it is not taken for clean while one of its keys is left.
    pub(super) fn keys_left(&self, summary: &Summary) -> Option<String> {
        let keys = self
            .summaries
            .iter()
            .filter(|it| it.is_key_from(&summary.secret));
        match keys.filter(|it| it.recoverable_bytes > 0).count() {
            0 => None,
            1 => Some("a key that was made from it is left".to_owned()),
            keys => Some(format!("{keys} keys that were made from it are left")),
        }
    }
}

impl Keys<'_> {
    /// A line for the keys that left something but get no paragraph, and one for those that left nothing.
    pub fn others(&self, has_verdict: bool) -> String {
        let mut text = String::new();
        if !self.unshown.is_empty() {
            text += &line(format!(
                "... and {} that left a copy or a release; `linger query --named keys` lists every key",
                count(self.unshown.len() as u64, "more key")
            ));
        }
        if !self.clean.is_empty() && has_verdict {
            let names = first_few(self.clean.iter().map(|it| &it.secret), NAMES_SHOWN);
            let keys = count(self.clean.len() as u64, "key");
            let all = format!("{keys} that the guest made left nothing: {names}");
            text += &line(shorten(&all, screen_width()));
        }
        text
    }
}

pub fn history(summary: &Summary) -> String {
    let paragraph = |it| wrap("", &format!("It was {}.", key_history(it)), screen_width());
    summary.origin.as_ref().map(paragraph).unwrap_or_default()
}

/// Says in words what the rows hold. The group that exposes most stands for each material.
pub fn descriptions(summary: &Summary) -> String {
    let mut seen = HashSet::new();
    // The table says all that there is to say about a key's own bytes.
    let groups = (summary.groups.iter())
        .filter(|it| it.key.recoverable && (it.key.material.is_some() || summary.origin.is_none()));
    let described = groups.filter_map(|it| Some((it, it.description.as_ref()?)));
    let distinct = Vec::from_iter(
        described.filter(|&(it, words)| seen.insert(it.key.material.as_ref().unwrap_or(words))),
    );
    let mut text = String::new();
    for (group, words) in distinct.iter().take(DESCRIPTIONS_SHOWN) {
        let lead = format!("Row {} holds ", group.example_id);
        text += &wrap(&lead, &format!("{words}."), screen_width());
    }
    if distinct.len() > DESCRIPTIONS_SHOWN {
        let rest = distinct.len() - DESCRIPTIONS_SHOWN;
        text += &line(format!(
            "... and {rest} more; --format csv describes every group"
        ));
    }
    text
}
