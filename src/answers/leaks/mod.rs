//! Reports the rows and releases that failed the checks of `linger exec` as leaks, each with its usual cure.

mod cures;
mod diagnostic;
mod keys;
mod leak;
mod location;
mod sources;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use annotate_snippets::Level;
use linger_queries::wording::KeyKind;
use linger_queries::{
    CheckResult, Leftover, Masks, Run, Store, StoredFrame, StoredRelease, Verdict,
};
use linger_scenario_format::View;

use crate::failure::Result;
use crate::output::count;
use leak::Leak;
pub use sources::Sources;

const LEAKS_SHOWN: usize = 10;
/// Rows beyond this number are only counted.
const ROWS_READ: usize = 20_000;

/// Prints an error for each leak that failed a check. If no check looks at the program's releases,
/// a pass gets a warning for each of those.
pub fn leaks(store: &Store, run: &Run, masks: &Masks, sources: &Sources) -> Result<String> {
    let checks = store.checks(run, masks)?;
    let (mut rows, mut releases) = (Vec::new(), Vec::new());
    for check in checks.iter().filter(|it| it.verdict == Verdict::Fail) {
        rows.extend(store.found_by(run, check, masks)?);
        releases.extend(store.releases_found_by(run, check, masks)?);
    }
    let has_failed = !rows.is_empty() || !releases.is_empty();
    rows.sort_by_key(|row| {
        let exposes = std::cmp::Reverse(row.positions.len());
        (!row.recoverable, row.made_from.is_some(), exposes)
    });
    releases.sort_by_key(|it| (!it.held.recoverable, it.held.made_from.is_some()));
    let failed = HashSet::<i64>::from_iter(releases.iter().map(|it| it.held.id));
    let of_release = |release: StoredRelease| Leak::of_release(store, release, masks);

    let (mut text, unshown) = diagnostics(releases, of_release, Level::ERROR, sources)?;
    text += &remainder("check_releases", unshown, "more release");
    let (more, unshown) = diagnostics(
        rows,
        |row| Leak::of(store, row, masks),
        Level::ERROR,
        sources,
    )?;
    text += &(more + &remainder("check_rows", unshown, "more row"));

    let sees_all = |it: &CheckResult| it.view == View::Releases && !it.is_of_file_copies();
    let mut unchecked = match checks.iter().any(sees_all) {
        true => Vec::new(),
        false => store.releases_of_program(run, masks)?,
    };
    unchecked.retain(|it| !failed.contains(&it.held.id));
    if !unchecked.is_empty() {
        let times = count(unchecked.len() as u64, "release");
        if !has_failed {
            text += &diagnostics(unchecked, of_release, Level::WARNING, sources)?.0;
        }
        text += &format!(
            "The program made {times} of memory that still held a secret. `--check releases` fails on \
             these,\nand the SQL view `releases` lists them.\n\n"
        );
    }
    Ok(text)
}

/// The usual cure for one copy, for the report.
pub fn cure(store: &Store, leftover: Leftover, masks: &Masks) -> Option<&'static str> {
    let leak = match leftover {
        Leftover::Row(row) => Leak::of(store, row.clone(), masks),
        Leftover::Release(release) => Leak::of_release(store, release.clone(), masks),
    };
    leak.ok().map(|it| cures::of(&it).advice)
}

/// Groups rows or releases into leaks, and prints the first few. Also returns how many rows or
/// releases are in none of those.
fn diagnostics<T>(
    found: Vec<T>,
    read: impl Fn(T) -> Result<Leak>,
    level: Level,
    sources: &Sources,
) -> Result<(String, usize)> {
    let (mut leaks, mut unshown) = (Vec::<Leak>::new(), found.len().saturating_sub(ROWS_READ));
    for leak in found.into_iter().take(ROWS_READ).map(read) {
        let leak = leak?;
        match leaks
            .iter()
            .position(|known| is_same_leak(known, &leak, sources))
        {
            Some(known) => leaks[known].absorb(leak, sources),
            None if leaks.len() < LEAKS_SHOWN => leaks.push(leak),
            None => unshown += 1,
        }
    }
    let render = |leak: &Leak| leak.render(level.clone(), sources) + "\n\n";
    Ok((leaks.iter().map(render).collect(), unshown))
}

fn remainder(view: &str, unshown: usize, noun: &str) -> String {
    match unshown {
        0 => String::new(),
        _ => format!(
            "The SQL view `{view}` lists {} that failed a check.\n\n",
            count(unshown as u64, noun)
        ),
    }
}

/// Rows are grouped by source line rather than by instruction, because one call of `memcpy` writes
/// with many instructions and fills many registers.
fn is_same_leak(a: &Leak, b: &Leak, sources: &Sources) -> bool {
    if a.row().is_of_key() || b.row().is_of_key() {
        let kind = |leak: &Leak| (KeyKind::of(leak.row()), leak.location());
        let release = |leak: &Leak| leak.release.as_ref().map(|it| it.kind);
        let (row, other) = (a.row(), b.row());
        return (row.named_secret(), &row.made_from, kind(a), release(a))
            == (other.named_secret(), &other.made_from, kind(b), release(b))
            && (a.release.is_none() || sources.own_line(&a.freed) == sources.own_line(&b.freed))
            && mechanism(a) == mechanism(b);
    }
    let key = |leak: &Leak| {
        let line = |frames: &[StoredFrame]| sources.own_line(frames).map(str::to_owned);
        let row = leak.row();
        (
            row.secret.clone(),
            row.holder.pid,
            leak.location(),
            line(&leak.written).or(row.caller.clone()),
            line(&leak.freed),
            leak.release.as_ref().map(|it| (it.kind, it.freer.clone())),
            mechanism(leak),
        )
    };
    key(a) == key(b)
}

fn mechanism(leak: &Leak) -> Option<cures::LeakKind> {
    cures::by_mechanism(leak).map(|cure| cure.kind)
}
