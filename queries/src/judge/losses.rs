//! The losses that keep a check from passing, because the run did not look at all that it covers.

use linger_records::Loss;
use linger_scenario_format::{Check, View};

use super::message::Reason;

/// A kind of loss has the name of a watched value before this text.
pub const NEVER_SEEN: &str = " was in no snapshot, as a wrong value would not be";

/// The beginnings of the kinds of loss after which a release may be missing.
const OF_RELEASES: &[&str] = &["release that ", "kernel release that "];

/// The beginnings of the kinds of loss after which a byte that depends on the secret may be missing.
const OF_TWINS: &[&str] = &[];

pub fn reason_to_doubt(check: &Check, losses: &[Loss]) -> Option<Reason> {
    losses.iter().find_map(|Loss { kind, .. }| {
        let is_among = |kinds: &[&str]| kinds.iter().any(|start| kind.starts_with(start));
        match kind.strip_suffix(NEVER_SEEN) {
            Some(name) if check.is_strict => Some(Reason::NeverSeen(name.to_owned())),
            _ if check.view == View::Releases && is_among(OF_RELEASES) => {
                Some(Reason::ReleasesMissed(kind.clone()))
            }
            _ if check.is_strict && is_among(OF_TWINS) => Some(Reason::TwinsFailed(kind.clone())),
            _ => None,
        }
    })
}
