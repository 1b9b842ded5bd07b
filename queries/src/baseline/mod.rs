//! A baseline: the findings that someone has reviewed and accepted, kept in a TOML file.
//!
//! | Module | Job |
//! |---|---|
//! | `parse` | Reads the file's entries, and refuses what it does not understand. |
//! | `review` | Compares the entries with what a run has found, and tells which it had no chance to find. |
//! | `update` | Rewrites the entries, and keeps the user's reasons and comments. |

mod parse;
mod review;
mod update;

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::Path;

use linger_scenario_format::Scenario;

use crate::findings::{Amount, Description};
use crate::store::Standing;
pub use parse::MAX_FILE_BYTES;
pub use review::Review;
pub use update::Changes;

const FORMAT: i64 = 1;
/// The name of the array of entries.
const ACCEPTED: &str = "accepted";
/// Cargo ends the name of a test's binary with a `-` and a hash of this many hex digits.
const CARGO_HASH_DIGITS: usize = 16;

pub struct Baseline {
    /// The file's text, without a byte order mark or carriage returns.
    text: String,
    /// The entries, in the order of the file.
    pub entries: Vec<Entry>,
}

/// The runs that an entry applies to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope {
    /// The scenario's name, which for `exec` is the program's.
    pub scenario: String,
    /// Libraries pick other code on another CPU model, so this names that too.
    pub kernel: String,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub scope: Scope,
    /// The snapshot of the checks that the entry applies to.
    pub at: String,
    /// Only its `identity` is compared with a finding.
    pub description: Description,
    pub bytes: u64,
    /// The offsets in the secret that the finding may reveal, in ascending order and without overlaps.
    offsets: Vec<RangeInclusive<u32>>,
    pub reason: String,
}

/// What a baseline accepts in one run.
#[derive(Clone, Debug)]
pub struct Acceptance {
    entries: HashMap<(String, String), Entry>,
    accepts_all: bool,
}

impl Scope {
    pub fn of(scenario: &Scenario) -> Self {
        let is_hash =
            |it: &str| it.len() == CARGO_HASH_DIGITS && it.bytes().all(|it| it.is_ascii_hexdigit());
        let (name, kernel) = (&scenario.name, scenario.guest.kernel.name());
        Self {
            scenario: match name.rsplit_once('-') {
                Some((stem, hash)) if is_hash(hash) => stem.to_owned(),
                _ => name.clone(),
            },
            // The folder of a user's own kernel differs from host to host.
            kernel: scenario.guest.machine.cpu.qualify(
                &(Path::new(&kernel).file_name()).map_or("tree".into(), |it| it.to_string_lossy()),
            ),
        }
    }
}

impl Entry {
    fn key(&self) -> (&Scope, &str, &str) {
        (&self.scope, &self.at, &self.description.identity)
    }

    fn covers(&self, amount: &Amount) -> bool {
        let has = |position: &u32| {
            let next = self.offsets.partition_point(|it| it.end() < position);
            self.offsets
                .get(next)
                .is_some_and(|it| it.contains(position))
        };
        amount.bytes <= self.bytes && amount.positions.iter().all(has)
    }

    /// Whether the entry accepts this amount and no more.
    fn fits(&self, amount: &Amount) -> bool {
        let offsets = self.offsets.iter().cloned().flatten();
        amount.bytes == self.bytes && offsets.eq(amount.positions.iter().copied())
    }
}

impl Baseline {
    /// With `accepts_all`, no finding fails a check. That is for a run which is to update the baseline.
    pub fn acceptance(&self, scope: &Scope, accepts_all: bool) -> Acceptance {
        let own = self.entries.iter().filter(|it| it.scope == *scope);
        let keyed = own.map(|it| ((it.at.clone(), it.description.identity.clone()), it.clone()));
        Acceptance {
            entries: keyed.collect(),
            accepts_all,
        }
    }
}

impl Acceptance {
    pub(crate) fn entry(&self, at: &str, identity: &str) -> Option<&Entry> {
        self.entries.get(&(at.to_owned(), identity.to_owned()))
    }

    pub(crate) fn standing(&self, entry: Option<&Entry>, amount: &Amount) -> Standing {
        match entry {
            _ if self.accepts_all => Standing::Accepted,
            Some(entry) if entry.covers(amount) => Standing::Accepted,
            Some(_) => Standing::Grown,
            None => Standing::New,
        }
    }

    pub(crate) fn reasons(&self) -> impl Iterator<Item = &str> {
        self.entries.values().map(|it| &*it.reason)
    }
}
