//! The text that is stored in `checks.message`: a reason for the verdict, followed by remarks.
//!
//! These texts belong to the store's format, so they must not change. People see the translations
//! in `wording/checks.rs`, where each new reason or remark needs a line.

use std::fmt;

use linger_scenario_format::Layer;

const NAMES_SHOWN: usize = 4;

pub enum Reason {
    OtherKernel(String),
    MissingLayer(Layer),
    NoSnapshot {
        taken: Vec<String>,
    },
    BadSql(String),
    RunHasNoVerdict,
    NoSecretYet,
    /// The check's `where` matches no row in any snapshot, so the check could never have failed.
    MatchesNothing,
    MatchesNothingInProgram,
    NothingGuarded,
    FoundBytes(u64),
    FoundNoBytes {
        other: u64,
        allowed: u64,
    },
    FoundFaults {
        faults: usize,
        guarded: u64,
    },
}

pub enum Remark {
    SecretNotEntered(String),
    UnusedAllowance(String),
    AllowanceExceeded {
        bytes: u64,
        limit: u64,
        reason: String,
    },
    FaultsAllowed {
        faults: usize,
        reason: String,
    },
    OutsideProgram {
        bytes: u64,
        holders: Vec<String>,
    },
}

pub fn message(reason: &Reason, remarks: &[Remark]) -> String {
    let remarks = remarks.iter().map(|remark| format!("; {remark}"));
    reason.to_string() + &String::from_iter(remarks)
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::OtherKernel(kernel) => write!(f, "only for the kernel `{kernel}`"),
            Self::MissingLayer(layer) => write!(f, "only with the layer `{}`", layer.name()),
            Self::NoSnapshot { taken } if taken.is_empty() => {
                f.write_str("the snapshot was never taken")
            }
            Self::NoSnapshot { taken } => {
                write!(
                    f,
                    "the snapshot was never taken; the run has {}",
                    first_few(taken)
                )
            }
            Self::BadSql(cause) => write!(f, "cannot run this SQL: {cause}"),
            Self::RunHasNoVerdict => f.write_str("the run has no verdict"),
            Self::NoSecretYet => f.write_str("no secret had entered the machine yet"),
            Self::MatchesNothing => f.write_str(
                "its `where` matches nothing in the whole run; if that is right, add \
                 `may_be_empty = true`",
            ),
            Self::MatchesNothingInProgram => f.write_str(
                "its `where` matches nothing of the program's own in the whole run, and it sees no \
                 file and no buffer of the kernel's; if that is right, add `--may-be-empty`, or \
                 `may_be_empty = true` in a scenario",
            ),
            Self::NothingGuarded => f.write_str(
                "no allocation was guarded; that takes the kernel `secure`, and code that is built \
                 with -DKEFENCE",
            ),
            Self::FoundBytes(bytes) => write!(f, "found {bytes} bytes"),
            Self::FoundNoBytes { other, allowed: 0 } => {
                write!(f, "let by {other} bytes of other forms")
            }
            Self::FoundNoBytes { other, allowed } => {
                write!(
                    f,
                    "let by {other} bytes of other forms and {allowed} allowed bytes"
                )
            }
            Self::FoundFaults { faults, guarded } => {
                let plural = |is_one: bool| if is_one { "" } else { "s" };
                write!(
                    f,
                    "found {faults} fault{} in {guarded} guarded allocation{}",
                    plural(*faults == 1),
                    plural(*guarded == 1)
                )
            }
        }
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::SecretNotEntered(secret) => write!(f, "{secret} had not entered yet"),
            Self::UnusedAllowance(reason) => write!(f, "unused allowance: {reason}"),
            Self::AllowanceExceeded {
                bytes,
                limit,
                reason,
            } => {
                write!(f, "allowance exceeded, {bytes} bytes of {limit}: {reason}")
            }
            Self::FaultsAllowed { faults, reason } => write!(f, "{faults} allowed: {reason}"),
            Self::OutsideProgram { bytes, holders } => write!(
                f,
                "{bytes} bytes outside the program were not checked, in {}",
                first_few(holders)
            ),
        }
    }
}

fn first_few(names: &[String]) -> String {
    let mut shown = Vec::from_iter(names.iter().take(NAMES_SHOWN).map(String::as_str));
    shown.extend((names.len() > NAMES_SHOWN).then_some("…"));
    shown.join(", ")
}
