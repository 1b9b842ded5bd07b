//! Groups what the runs found by the line to change, and sorts the groups by importance.

mod reader;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::ids::RowIds;
use crate::store::StoredFrame;
use crate::wording::{count, first_few};

const NAMES_SHOWN: usize = 4;

/// Why a finding is listed. The most important comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rank {
    Fails,
    Untracked,
    /// It gives a secret away at the last snapshot, or when the program gives its memory back.
    Unforbidden,
    Accepted,
}

impl Rank {
    pub fn label(self) -> &'static str {
        match self {
            Self::Fails => "Fails a check",
            Self::Untracked => "Missed by tracking",
            Self::Unforbidden => "Fails no check",
            Self::Accepted => "Accepted by the baseline",
        }
    }

    pub fn tone(self) -> &'static str {
        match self {
            Self::Fails => "bad",
            Self::Untracked => "unsure",
            Self::Unforbidden => "warn",
            Self::Accepted => "plain",
        }
    }
}

/// The code to change, or the device that wrote a copy.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    pub line: Option<String>,
    pub function: String,
    pub object: String,
}

impl Site {
    fn is(&self, frame: &StoredFrame) -> bool {
        (&self.line, &self.function, &self.object)
            == (&frame.source_line, &frame.function, &frame.object)
    }
}

impl From<&StoredFrame> for Site {
    fn from(frame: &StoredFrame) -> Self {
        Self {
            line: frame.source_line.clone(),
            function: frame.function.clone(),
            object: frame.object.clone(),
        }
    }
}

pub struct Stack {
    pub title: &'static str,
    /// Each frame, and whether it is the one to change.
    pub frames: Vec<(StoredFrame, bool)>,
    pub left_out: usize,
}

/// What is said of the first copy of a finding, which exposes most.
#[derive(Default)]
pub struct Example {
    pub stacks: Vec<Stack>,
    pub route: Option<String>,
    pub cures: Vec<String>,
    pub command: Option<String>,
}

#[derive(Default)]
pub struct Tally {
    pub rows: RowIds,
    releases: u64,
    faults: u64,
    copies: u64,
    /// The positions that the copies expose between them, and the secret's length.
    exposed: BTreeMap<String, (BTreeSet<u32>, usize)>,
    /// Key material, data that only depends on a secret, and faults, in words.
    others: Vec<String>,
    has_material: bool,
    holders: BTreeSet<String>,
    runs: BTreeSet<String>,
    checks: BTreeSet<String>,
    /// The number of copies that came by each series of calls, since a line may be in a helper.
    callers: BTreeMap<String, u64>,
    pub baseline: BTreeSet<BaselineEntry>,
}

/// How the copies of one identity compare with the baseline. One line may have many identities.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct BaselineEntry {
    pub standing: &'static str,
    pub identity: String,
    pub words: String,
    pub reason: Option<String>,
}

pub struct Finding {
    pub rank: Rank,
    pub site: Site,
    pub example: Example,
    pub tally: Tally,
}

impl Tally {
    pub fn holds(&self) -> String {
        let of_secret =
            |(name, (positions, length)): (&String, &(BTreeSet<u32>, usize))| match positions.len()
            {
                all if all == *length => format!("all {} of {name}", count(all as u64, "byte")),
                some => format!("{some} of the {length} bytes of {name}"),
            };
        let secrets = self.exposed.iter().map(of_secret);
        first_few(secrets.chain(self.others.iter().cloned()), NAMES_SHOWN)
    }

    pub fn holders(&self) -> String {
        first_few(&self.holders, NAMES_SHOWN)
    }

    pub fn runs(&self) -> String {
        first_few(&self.runs, 3 * NAMES_SHOWN)
    }

    pub fn checks(&self) -> String {
        first_few(&self.checks, NAMES_SHOWN)
    }

    /// This is empty if all the copies came by the calls that the example shows.
    pub fn callers(&self) -> String {
        let mut all = Vec::from_iter(self.callers.iter().filter(|_| self.callers.len() > 1));
        all.sort_by_key(|it| Reverse(it.1));
        let with_count = |(calls, copies)| format!("{calls} ({copies})");
        first_few(all.into_iter().map(with_count), NAMES_SHOWN)
    }

    /// Counts what is not a row.
    pub fn events(&self) -> String {
        let events = [(self.releases, "release"), (self.faults, "fault")].into_iter();
        let events = events.filter(|it| it.0 > 0).map(|it| count(it.0, it.1));
        Vec::from_iter(events).join(" and ")
    }

    /// The largest share of a secret that is exposed, in thousandths. Material gives a key away.
    fn share(&self) -> usize {
        let shares = self.exposed.values();
        let shares = shares.map(|(positions, length)| 1000 * positions.len() / length.max(&1));
        let of_material = self.has_material.then_some(1000);
        shares.chain(of_material).max().unwrap_or(0)
    }

    fn note(&mut self, words: String) {
        if !self.others.contains(&words) {
            self.others.push(words);
        }
    }
}

/// What a run leaves, for its verdict.
#[derive(Default)]
pub struct Remains {
    /// The secrets in what failed a check.
    pub failed_secrets: BTreeSet<String>,
    /// The secrets in the recoverable rows of the last snapshot, and the size of those rows.
    pub secrets: BTreeSet<String>,
    pub bytes: u64,
    /// The number of the program's releases.
    pub releases: u64,
    /// The identities that the baseline accepts.
    pub accepted: BTreeSet<String>,
}

#[derive(Default)]
pub struct Findings(BTreeMap<(Site, Rank), (Example, Tally)>);

impl Findings {
    pub fn sorted(self) -> Vec<Finding> {
        let finding = |((site, rank), (example, tally))| Finding {
            rank,
            site,
            example,
            tally,
        };
        let mut all = Vec::from_iter(self.0.into_iter().map(finding));
        all.sort_by_cached_key(|it| (it.rank, Reverse((it.tally.share(), it.tally.copies))));
        all
    }
}
