//! Describes releases for `where`, `diff`, `why` and `check`. Each starts with the line that freed.

use linger_queries::wording::{author, instant, ranges, twin_finding};
use linger_queries::{Masks, ReleaseChange, ReleaseGroup, Store, StoredRelease};

use crate::failure::Result;
use crate::output::{count, fitted_table, line, screen_width, shorten, wrap};

const GROUPS_SHOWN: usize = 6;
const CHANGES_SHOWN: usize = 20;
const FRAMES_SHOWN: usize = 12;

/// A table of one secret's releases. The text is empty if there are none.
pub fn table(groups: &[&ReleaseGroup], total_bytes: usize) -> String {
    if groups.is_empty() {
        return String::new();
    }
    let cells = |group: &&ReleaseGroup| {
        let StoredRelease { freeing, held } = &group.example;
        [
            freeing.site(),
            freeing.kind.name().to_owned(),
            held.holder.label(),
            group.count.to_string(),
            match held.positions.len() {
                0 => held.spelling().to_owned(),
                all if all == total_bytes => "whole".to_owned(),
                _ => format!("at {}", shorten(&ranges(&held.positions), 12)),
            },
            group.cleared(),
            held.flow_id.map(|id| id.to_string()).unwrap_or_default(),
        ]
    };
    let header = [
        "freed by", "kind", "holder", "times", "exposes", "cleared", "flow",
    ];
    let rows = Vec::from_iter(groups.iter().take(GROUPS_SHOWN).map(cells));
    let releases = count(groups.iter().map(|it| it.count).sum(), "release");
    line(format!(
        "{releases} gave memory back with the secret still in it:"
    )) + &fitted_table(header, &rows, screen_width())
        + &rest(groups.len() - rows.len())
}

/// A table of the releases of two runs. The text is empty if there are none.
pub fn changes(changes: &[ReleaseChange]) -> String {
    if changes.is_empty() {
        return String::new();
    }
    let cells = |it: &ReleaseChange| {
        let StoredRelease { freeing, held } = &it.example;
        [
            it.change.name().to_owned(),
            freeing.site(),
            freeing.kind.name().to_owned(),
            held.holder.label(),
            held.secret.clone(),
            format!("{} -> {}", it.counts[0], it.counts[1]),
            held.flow_id.map(|id| id.to_string()).unwrap_or_default(),
        ]
    };
    let header = [
        "change", "freed by", "kind", "holder", "secret", "times", "flow",
    ];
    let rows = Vec::from_iter(changes.iter().take(CHANGES_SHOWN).map(cells));
    "\nReleases of memory with a secret still in it:\n".to_owned()
        + &fitted_table(header, &rows, screen_width())
        + &rest(changes.len() - rows.len())
}

fn rest(groups: usize) -> String {
    match groups {
        0 => String::new(),
        _ => line(format!(
            "... and {}; the SQL view `releases` lists them all",
            count(groups as u64, "more group")
        )),
    }
}

/// Describes one release, with each line after `indent`.
pub fn paragraph(
    store: &Store,
    release: &StoredRelease,
    masks: &Masks,
    indent: &str,
) -> Result<String> {
    let StoredRelease { freeing, held } = release;
    let frames = store.release_frames(release, masks)?;
    let functions = Vec::from_iter(frames.iter().take(FRAMES_SHOWN).map(|it| &*it.function));
    let bytes = match held.positions.is_empty() {
        true => format!("{} from", count(held.length, "byte")),
        false => format!("bytes {} of", ranges(&held.positions)),
    };
    let writer = author(held.writer.as_deref(), held.caller.as_deref());
    let fields = [
        ("stack", Some(functions.join(" < "))),
        (
            "held",
            Some(format!(
                "{bytes} {}, {}, in {}",
                held.secret,
                held.spelling(),
                held.holder.label()
            )),
        ),
        ("twins", held.twins.map(|it| twin_finding(it).to_owned())),
        (
            "writer",
            held.flow_id.map(|id| format!("{writer} (flow {id})")),
        ),
        (
            "time",
            Some(format!("{}; {}", instant(freeing.guest_ns), freeing.fate())),
        ),
    ];
    let lead = format!("{indent}Release {} ({}): ", held.id, freeing.kind.name());
    let mut text = wrap(
        &lead,
        &format!("freed by {}", freeing.site()),
        screen_width(),
    );
    for (name, value) in fields {
        let lead = format!("{indent}     {name:<8}");
        text.extend(value.map(|value| wrap(&lead, &value, screen_width())));
    }
    Ok(text)
}
