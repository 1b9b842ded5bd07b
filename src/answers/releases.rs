//! Describes releases for `where`, `diff`, `why` and `check`. Each starts with the line that freed.

use linger_queries::wording::{
    author, instant, number, ranges, stack_down_to_program, twin_finding,
};
use linger_queries::{
    Masks, ReleaseChange, ReleaseGroup, ResultSet, Run, Store, StoredRelease, Value,
};

use crate::failure::{Failure, Result};
use crate::output::{count, fitted_table, line, screen_width, shorten, wrap};

const GROUPS_SHOWN: usize = 6;
const CHANGES_SHOWN: usize = 20;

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
            held.holder_label(),
            group.count.to_string(),
            match held.positions.len() {
                _ if held.material.is_some() => held.spelling().to_owned(),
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
            held.holder_label(),
            match &held.material {
                Some(material) => format!("{} ({material})", held.secret),
                None => held.secret.clone(),
            },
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
    let writer = author(held.writer.as_deref(), held.caller.as_deref());
    let fields = [
        ("stack", Some(stack_down_to_program(&frames))),
        (
            "held",
            Some(format!("{}, in {}", held.contents(), held.holder_label())),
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

/// An empty list would look clean, so `--releases` gives no answer for a run that did not look for any.
pub fn require_record(run: &Run) -> Result {
    match run.records_releases {
        true => Ok(()),
        false => Err(Failure::no_verdict(format!(
            "the run `{}` did not look for releases, as an earlier linger stored it; play it again",
            run.name
        ))),
    }
}

const COLUMNS: &str = "id run secret made_from guest_ns kind freer source_line cleared_ns owner process pid \
                       path region form encoding material holds length secret_bytes positions \
                       flow_id writer caller";

/// The records of `--releases`. Each release comes with its values for the columns in `more`.
pub fn records<'a>(
    more: &[&str],
    releases: impl Iterator<Item = (&'a StoredRelease, Vec<Value>)>,
) -> ResultSet {
    let record = |(StoredRelease { freeing, held }, more): (&StoredRelease, Vec<Value>)| {
        let holder = held.holder.clone();
        let own = vec![
            held.id.into(),
            held.run.clone().into(),
            held.secret.clone().into(),
            held.made_from.clone().into(),
            number(freeing.guest_ns),
            freeing.kind.name().to_owned().into(),
            freeing.freer.clone().into(),
            freeing.source_line.clone().into(),
            freeing.cleared_ns.map_or(Value::Null, number),
            holder.owner.map(|it| it.name().to_owned()).into(),
            holder.process.into(),
            holder.pid.into(),
            holder.path.into(),
            holder.region.map(|it| it.to_string()).into(),
            held.form.name().to_owned().into(),
            held.encoding.clone().into(),
            held.material.clone().into(),
            held.description.clone().into(),
            number(held.length),
            number(held.positions.len() as u64),
            ranges(&held.positions).into(),
            held.flow_id.into(),
            held.writer.clone().into(),
            held.caller.clone().into(),
        ];
        [own, more].concat()
    };
    let columns = Vec::from_iter(COLUMNS.split(' ').chain(more.iter().copied()));
    ResultSet::new(&columns, releases.map(record).collect())
}
