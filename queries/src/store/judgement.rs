//! The result of judging one check, as the store keeps it.

use linger_records::TwinFinding;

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
