//! The text that is stored in `checks.message`: a reason for the verdict, followed by remarks.
//!
//! These texts belong to the store's format, so they must not change. People see the translations
//! in `wording/checks.rs`, where each one that is not plain already needs a line.

use std::collections::BTreeSet;
use std::fmt;

use linger_records::{Form, KernelPart, TwinFinding};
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
    /// The parts of the kernel that the check depends on, and that linger cannot read.
    UnreadableKernel(BTreeSet<KernelPart>),
    /// The bytes that the check might count if their owner were known.
    UnknownOwner(u64),
    /// The same for their state.
    UnknownState(u64),
    /// The tainted bytes that a strict check cannot judge, since no twin was compared with them.
    NotCompared(u64),
    /// The name of a watched value.
    NeverSeen(String),
    /// A kind of loss.
    ReleasesMissed(String),
    /// A kind of loss.
    CompressedCopyMissed(String),
    InCompressedSwap,
    FoundReleases {
        releases: usize,
        bytes: u64,
    },
    FoundNoReleases {
        allowed: u64,
    },
    FoundBytes(u64),
    /// The number of findings.
    FoundOnlyAccepted(usize),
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
    Unknown {
        what: &'static str,
        bytes: u64,
    },
    Uncounted(Vec<Stretch>),
    /// The bytes of key material and of keys that the check would count if it had no `forms`.
    KeysNotCounted(u64),
    InAgentPipe(u64),
    /// These count findings.
    AgainstBaseline {
        new: usize,
        grown: usize,
        accepted: usize,
    },
}

/// A row of tainted bytes that a check did not count.
pub struct Stretch {
    pub length: u64,
    pub form: Form,
    pub twins: Option<TwinFinding>,
    pub holder: String,
    pub writer: Option<String>,
    pub caller: Option<String>,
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
            Self::UnreadableKernel(parts) => write!(
                f,
                "the check depends on what linger cannot read in this kernel: {}",
                Vec::from_iter(parts.iter().map(|it| it.name())).join(", ")
            ),
            Self::UnknownOwner(bytes) => write!(
                f,
                "the check might count {} whose owner is unknown; to accept that, allow \
                 `owner = 'unknown'`",
                count(*bytes, "byte")
            ),
            Self::UnknownState(bytes) => write!(
                f,
                "the check might count {} whose state is unknown; to accept that, allow \
                 `state = 'unknown'`",
                count(*bytes, "byte")
            ),
            Self::NotCompared(bytes) => write!(
                f,
                "no twin could be compared with {}, which may depend on the secret",
                count(*bytes, "tainted byte")
            ),
            Self::NeverSeen(name) => write!(
                f,
                "the watched value {name} was never seen, so it may be the wrong value"
            ),
            Self::ReleasesMissed(loss) => write!(f, "some releases may be missing: {loss}"),
            Self::CompressedCopyMissed(loss) => write!(f, "linger cannot follow a {loss}"),
            Self::InCompressedSwap => f.write_str(
                "zram or zswap holds a page that depends on the secret, and it may be the program's",
            ),
            Self::FoundReleases { releases, bytes } => write!(
                f,
                "found {} with {}",
                count(*releases as u64, "release"),
                count(*bytes, "byte")
            ),
            Self::FoundNoReleases { allowed: 0 } => f.write_str("found no release"),
            Self::FoundNoReleases { allowed } => write!(
                f,
                "found only {} that the check allows",
                count(*allowed, "released byte")
            ),
            Self::FoundBytes(bytes) => write!(f, "found {bytes} bytes"),
            Self::FoundOnlyAccepted(findings) => write!(
                f,
                "found only {} that the baseline accepts",
                count(*findings as u64, "finding")
            ),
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
            Self::Unknown { what, bytes } => write!(
                f,
                "left out {} whose {what} is unknown",
                count(*bytes, "byte")
            ),
            Self::KeysNotCounted(bytes) => write!(
                f,
                "left out {} of key material, which a check without `forms` counts",
                count(*bytes, "byte")
            ),
            Self::InAgentPipe(bytes) => write!(
                f,
                "left out {} in the pipe through which linger's agent sent a step's input",
                count(*bytes, "byte")
            ),
            Self::AgainstBaseline {
                new,
                grown,
                accepted,
            } => write!(
                f,
                "findings against the baseline: {new} new, {grown} grown, {accepted} accepted"
            ),
            Self::Uncounted(stretches) => {
                let stretches = Vec::from_iter(stretches.iter().map(Stretch::to_string));
                write!(f, "largest stretches not counted: {}", stretches.join(", "))
            }
        }
    }
}

impl fmt::Display for Stretch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let bytes = count(self.length, &format!("{} byte", self.form.name()));
        write!(f, "{bytes} in {}", self.holder)?;
        if let Some(writer) = &self.writer {
            write!(f, " written by {writer}")?;
        }
        if let Some(caller) = self.caller.as_ref().filter(|_| self.caller != self.writer) {
            write!(f, " under {caller}")?;
        }
        f.write_str(match self.twins {
            None => "",
            Some(TwinFinding::Same) => " (the same in a twin)",
            Some(TwinFinding::Chance) => " (a match by chance)",
            Some(TwinFinding::Differs) => " (different in a twin)",
            Some(TwinFinding::Public) => " (public)",
        })
    }
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn first_few(names: &[String]) -> String {
    let mut shown = Vec::from_iter(names.iter().take(NAMES_SHOWN).map(String::as_str));
    shown.extend((names.len() > NAMES_SHOWN).then_some("…"));
    shown.join(", ")
}
