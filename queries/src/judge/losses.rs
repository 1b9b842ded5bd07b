//! The losses that keep a check from passing, because the run did not look at all that it covers.

use linger_records::{Loss, ReleaseKind};
use linger_scenario_format::{Check, View};

use super::message::Reason;

/// A kind of loss has the name of a watched value before this text.
pub const NEVER_SEEN: &str = " was in no snapshot, as a wrong value would not be";

/// The beginnings of the kinds of loss after which a release may be missing.
const OF_RELEASES: &[&str] = &[ReleaseKind::USER_LOSS, ReleaseKind::KERNEL_LOSS];
/// A release by the kernel is never a program's.
const OF_PROGRAMS_RELEASES: &[&str] = &[ReleaseKind::USER_LOSS];

/// The beginnings of the kinds of loss after which a byte that depends on the secret may be missing.
const OF_TWINS: &[&str] = &[];

pub fn reason_to_doubt(check: &Check, losses: &[Loss]) -> Option<Reason> {
    let of_releases = match check.is_of_program {
        true => OF_PROGRAMS_RELEASES,
        false => OF_RELEASES,
    };
    losses.iter().find_map(|Loss { kind, .. }| {
        let is_among = |kinds: &[&str]| kinds.iter().any(|start| kind.starts_with(start));
        match kind.strip_suffix(NEVER_SEEN) {
            Some(name) if check.is_strict => Some(Reason::NeverSeen(name.to_owned())),
            _ if check.view == View::Releases && is_among(of_releases) => {
                Some(Reason::ReleasesMissed(kind.clone()))
            }
            _ if check.is_strict && is_among(OF_TWINS) => Some(Reason::TwinsFailed(kind.clone())),
            _ => None,
        }
    })
}
