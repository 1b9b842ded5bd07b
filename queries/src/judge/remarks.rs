//! Says what a check left out, so that its pass is not taken for more than it is.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use linger_records::TwinFinding;

use super::items::{Item, Unknown, bytes_in};
use super::message::{Remark, Stretch};
use crate::store::read::bytes::Coverage;

const STRETCHES_SHOWN: usize = 3;

/// Names the copies outside the program, so that its pass is not mistaken for a clean machine.
pub fn on_outside(items: &[Item]) -> Option<Remark> {
    // Sorting puts paths first, and copies in files matter most.
    let holders = BTreeSet::from_iter(items.iter().map(|it| it.holder_name.clone()));
    let (bytes, holders) = (bytes_in(items), Vec::from_iter(holders));
    (bytes > 0).then_some(Remark::OutsideProgram { bytes, holders })
}

pub fn on_agent_pipe(items: &[Item]) -> Option<Remark> {
    (!items.is_empty()).then(|| Remark::InAgentPipe(bytes_in(items)))
}

/// Counts the key material and the keys that a check leaves out because it has `forms`.
pub fn on_keys(items: &[Item]) -> Option<Remark> {
    (!items.is_empty()).then(|| Remark::KeysNotCounted(bytes_in(items)))
}

/// Counts the bytes that might have failed the check if more were known about their holder.
pub fn on_unknown<'a>(items: impl Iterator<Item = &'a Item>) -> impl Iterator<Item = Remark> {
    let (of_state, of_owner): (Vec<_>, Vec<_>) =
        items.partition(|it| it.unknown == Some(Unknown::State));
    let counts = [("owner", bytes_in(of_owner)), ("state", bytes_in(of_state))];
    let counts = counts.into_iter().filter(|&(_, bytes)| bytes > 0);
    counts.map(|(what, bytes)| Remark::Unknown { what, bytes })
}

/// Names the longest stretch that each writer left in each holder, for the longest few. Stretches
/// that do not depend on the secret come last.
pub fn on_uncounted(items: &[Item], keys: &Coverage) -> Option<Remark> {
    let lengths = items.iter().map(|it| (it, it.bytes_outside(keys)));
    let mut items = Vec::from_iter(lengths.filter(|&(_, length)| length > 0));
    items
        .sort_by_key(|&(it, length)| (it.twins == Some(TwinFinding::Same), Reverse(length), it.id));
    let mut named = HashSet::new();
    items.retain(|(it, _)| named.insert((&it.holder_name, &it.caller)));
    let stretches = items.iter().filter_map(|&(it, length)| {
        Some(Stretch {
            length,
            form: *it.forms.first()?,
            twins: it.twins,
            holder: it.holder_name.clone(),
            writer: it.writer.clone(),
            caller: it.caller.clone(),
        })
    });
    let stretches = Vec::from_iter(stretches.take(STRETCHES_SHOWN));
    (!stretches.is_empty()).then_some(Remark::Uncounted(stretches))
}
