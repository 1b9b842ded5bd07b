//! Reports the rows that failed the checks of `linger exec` as leaks, each with its usual cure.

mod cures;
mod diagnostic;
mod leak;
mod location;
mod sources;

use linger_queries::{Masks, Run, Store, StoredFrame, Verdict};

use crate::failure::Result;
use crate::output::count;
use leak::Leak;
pub use sources::Sources;

const LEAKS_SHOWN: usize = 10;
/// Rows beyond this number are only counted.
const ROWS_READ: usize = 20_000;

pub fn leaks(store: &Store, run: &Run, masks: &Masks, sources: &Sources) -> Result<String> {
    let mut rows = Vec::new();
    for check in store
        .checks(run, masks)?
        .iter()
        .filter(|it| it.verdict == Verdict::Fail)
    {
        rows.extend(store.found_by(run, check, masks)?);
    }
    rows.sort_by_key(|row| std::cmp::Reverse(row.positions.len()));
    let (mut leaks, mut unshown) = (Vec::<Leak>::new(), rows.len().saturating_sub(ROWS_READ));
    for row in rows.into_iter().take(ROWS_READ) {
        let leak = Leak::of(store, row, masks)?;
        match leaks
            .iter()
            .position(|known| is_same_leak(known, &leak, sources))
        {
            Some(known) => leaks[known].rows.extend(leak.rows),
            None if leaks.len() < LEAKS_SHOWN => leaks.push(leak),
            None => unshown += 1,
        }
    }
    let mut text = String::from_iter(leaks.iter().map(|leak| leak.render(sources) + "\n\n"));
    if unshown > 0 {
        let rest = count(unshown as u64, "more row");
        text += &format!("The SQL view `check_rows` lists {rest} that failed a check.\n\n");
    }
    Ok(text)
}

/// Rows are grouped by source line rather than by instruction, because one call of `memcpy` writes
/// with many instructions and fills many registers.
fn is_same_leak(a: &Leak, b: &Leak, sources: &Sources) -> bool {
    let key = |leak: &Leak| {
        let line = |frames: &[StoredFrame]| sources.own_line(frames).map(str::to_owned);
        let row = leak.row();
        (
            row.secret.clone(),
            row.holder.pid,
            leak.location(),
            line(&leak.written).or(row.caller.clone()),
            line(&leak.freed),
            cures::by_mechanism(leak).map(|cure| cure.kind),
        )
    };
    key(a) == key(b)
}
