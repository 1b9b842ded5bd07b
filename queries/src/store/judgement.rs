//! The result of judging one check, as the store keeps it.

use std::rc::Rc;

use linger_records::TwinFinding;

use crate::findings::{Amount, Description, Example, Total};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    Fail,
    /// The run gives too little evidence for a pass or a failure.
    Undecided,
    /// The check applies to another kernel or layer.
    Skipped,
}

impl Verdict {
    pub const ALL: [Self; 4] = [Self::Pass, Self::Fail, Self::Undecided, Self::Skipped];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Undecided => "no-verdict",
            Self::Skipped => "skipped",
        }
    }
}

/// How a finding compares with a baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    New,
    /// The finding has more bytes than its entry allows, or reveals other parts of the secret.
    Grown,
    Accepted,
}

impl Standing {
    pub const ALL: [Self; 3] = [Self::New, Self::Grown, Self::Accepted];

    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Grown => "grown",
            Self::Accepted => "accepted",
        }
    }
}

#[derive(Clone)]
pub(crate) struct CountedFinding {
    pub snapshot: Option<String>,
    pub description: Rc<Description>,
    pub amount: Amount,
    pub example: Example,
    pub standing: Option<Standing>,
    /// These two come from the finding's entry in the baseline.
    pub accepted_bytes: Option<u64>,
    pub reason: Option<String>,
}

impl CountedFinding {
    pub fn of(snapshot: Option<&str>, total: &Total) -> Self {
        Self {
            snapshot: snapshot.map(str::to_owned),
            description: total.description.clone(),
            amount: total.amount.clone(),
            example: total.example.clone(),
            standing: None,
            accepted_bytes: None,
            reason: None,
        }
    }
}

/// What a check saw. Its ids count from 1, as in a store that holds only this run.
#[derive(Default)]
pub(crate) struct Evidence {
    pub found_bytes: u64,
    pub allowed_bytes: u64,
    /// Tainted bytes that the check does not count.
    pub other_bytes: u64,
    /// The rows that make up `found_bytes`.
    pub found_rows: Vec<i64>,
    pub found_releases: Vec<i64>,
    pub found_faults: Vec<i64>,
    /// The findings in those rows and releases, and in those that the baseline has excused.
    pub findings: Vec<CountedFinding>,
}

pub(crate) struct Judgement {
    pub verdict: Verdict,
    pub evidence: Evidence,
    pub message: String,
}

/// Whether twins show that bytes depend on the secret and are not public, which fails a strict check.
pub(crate) fn is_secret_dependent(twins: Option<TwinFinding>) -> bool {
    matches!(twins, Some(TwinFinding::Differs | TwinFinding::Chance))
}
