//! Measures a row, and divides it among the call paths that wrote it.

use std::collections::BTreeSet;

use linger_records::{Flow, Form, Row};

pub struct Share {
    pub bytes: u64,
    pub positions: Vec<u32>,
}

/// `flows` are the row's, latest first, each with the number of its call path. Returns a share for each
/// number, or one share if there are no flows.
pub fn divide(row: &Row, whole_copies: usize, flows: &[(usize, &Flow)]) -> Vec<Share> {
    let whole = Share {
        bytes: size(row, whole_copies).max(1),
        // Where a hash seems to spell or to follow the secret is chance.
        positions: Vec::from_iter(
            row.positions
                .iter()
                .copied()
                .filter(|_| row.is_recoverable()),
        ),
    };
    let count = flows.iter().map(|it| it.0 + 1).max().unwrap_or(1);
    if count == 1 {
        return vec![whole];
    }
    // A byte that no stored flow covers goes to the latest writer.
    let mut writers = vec![0; row.length as usize];
    let offset = |address: u64| address.saturating_sub(row.address).min(row.length) as usize;
    for &(path, flow) in flows.iter().rev() {
        writers[offset(flow.address)..offset(flow.address + flow.length)].fill(path);
    }
    let mut written = vec![0u64; count];
    writers.into_iter().for_each(|path| written[path] += 1);

    let mut named = vec![BTreeSet::new(); count];
    for &(path, flow) in flows {
        match flow.is_mixed || flow.has_unknown_positions || !row.form.is_readable() {
            true => named[path].extend(&whole.positions),
            false => named[path].extend(flow.positions.iter().cloned().flatten()),
        }
    }
    let share = |path: usize| {
        let is_own = |at: &u32| named[path].contains(at) || named.iter().all(|it| !it.contains(at));
        Share {
            bytes: (whole.bytes * written[path])
                .div_ceil(row.length.max(1))
                .max(1),
            positions: whole.positions.iter().copied().filter(is_own).collect(),
        }
    };
    (0..count).map(share).collect()
}

/// A row's length, without what depends on the secret's value or on the gaps between copies.
fn size(row: &Row, whole_copies: usize) -> u64 {
    let bytes = row.content.iter().zip(&row.tags);
    match (row.form, row.encoding.as_deref()) {
        _ if !row.is_recoverable() => row.length,
        (Form::Plain, _) => {
            let tainted = bytes.filter(|&(&byte, &tag)| byte != 0 && tag != 0).count();
            tainted.max(row.positions.len() * whole_copies.max(1)) as u64
        }
        (_, Some("url")) => {
            let escapes = row.content.iter().filter(|&&it| it == b'%').count();
            row.length.saturating_sub(2 * escapes as u64)
        }
        _ => row.length,
    }
}
