//! Compares what introspection reads from a saved machine with what the guest itself reported.

mod corruption;
mod files;
mod history;
mod inspector;
mod kernel_owners;
mod proc_files;
mod process_owners;
mod writers;

use std::sync::LazyLock;

use linger_introspection::Pieces;
use linger_records::Holder;

use crate::machines::IN_PROGRAM;

/// The holders of the first byte of a range.
fn first_holders(pieces: Pieces) -> Vec<Holder> {
    pieces.into_iter().next().unwrap().1
}

/// Puts a holder on one line: its owner, region, state, path and detail.
fn describe(holder: &Holder) -> String {
    let parts = [
        holder.owner.map(|owner| owner.name()),
        holder.region.as_ref().map(|region| region.name()),
        holder.state.map(|state| state.name()),
        holder.path.as_deref(),
        holder.detail.as_deref(),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(" ")
}

/// The physical addresses at which [`IN_PROGRAM`] has the text `<<NAME>>`.
fn marks(name: &str) -> impl Iterator<Item = u64> {
    static STARTS: LazyLock<Vec<usize>> =
        LazyLock::new(|| memchr::memmem::find_iter(&IN_PROGRAM.ram, "<<").collect());
    let text = format!("<<{name}>>");
    let is_it = move |&&at: &&usize| IN_PROGRAM.ram[at..].starts_with(text.as_bytes());
    STARTS.iter().filter(is_it).map(|&at| at as u64)
}

/// Finds the copy of a mark whose holder's description has all of `parts`.
#[track_caller]
fn marked(name: &str, parts: &[&str]) -> (u64, Holder) {
    let (survey, mut others) = (IN_PROGRAM.survey(), Vec::new());
    for address in marks(name) {
        for holder in first_holders(survey.holders(address..address + 1)) {
            let description = describe(&holder);
            if parts.iter().all(|part| description.contains(part)) {
                return (address, holder);
            }
            others.push(description);
        }
    }
    panic!("no copy of <<{name}>> is held by {parts:?}, but there are {others:#?}");
}

fn hex(digits: &str) -> u64 {
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).unwrap()
}
