//! The report for people, which fits a screen.

use std::collections::BTreeSet;

use linger_queries::{Group, GroupKey, ResultSet, Run, Store, Summary, Value};

use super::{Report, number, ranges};
use crate::failure::Result;
use crate::output::{count, escape_controls, table};

const GROUPS_SHOWN: usize = 16;
const MISSED_COPIES_SHOWN: usize = 5;
const LOSSES_SHOWN: usize = 5;
/// The longest secret that is drawn byte by byte.
const DRAWN_BYTES: usize = 64;
const CONTENT_BYTES: usize = 48;

impl Report<'_> {
    pub(super) fn screen(&self) -> Result<String> {
        let Run {
            name,
            scenario,
            kernel,
            ..
        } = self.run;
        let at = match &self.snapshot {
            Some(snapshot) => format!("at snapshot {snapshot}"),
            None => "took no snapshot".to_owned(),
        };
        let doubt = match self.run.failure {
            Some(_) => ": NO VERDICT",
            None => "",
        };
        let mut paragraphs = vec![line(format!(
            "Run {name} ({scenario}, kernel {kernel}) {at}{doubt}"
        ))];
        for summary in &self.summaries {
            paragraphs
                .push(self.exposure(summary) + &self.readable(summary)? + &other_taint(summary));
        }
        paragraphs.extend([self.missed_copies()?, self.losses()?]);
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        Ok(paragraphs.join("\n"))
    }

    fn exposure(&self, summary: &Summary) -> String {
        let (exposed, total) = (summary.exposed.len(), summary.total_bytes);
        let finding = if exposed > 0 || summary.readable_bytes > 0 {
            let drawing: String = match total {
                ..=DRAWN_BYTES => (0..total as u32)
                    .map(|at| {
                        if summary.exposed.contains(&at) {
                            '#'
                        } else {
                            '.'
                        }
                    })
                    .collect(),
                _ => shorten(&ranges(&summary.exposed), DRAWN_BYTES),
            };
            format!("{exposed} of {total} bytes are exposed [{drawing}]")
        } else if self.run.failure.is_some() {
            "unknown; nothing readable was recorded, but the run has no verdict".to_owned()
        } else if summary.other_bytes > 0 {
            "no readable byte".to_owned()
        } else {
            "clean".to_owned()
        };
        line(format!("{}: {finding}", summary.secret))
    }

    fn readable(&self, summary: &Summary) -> Result<String> {
        let groups = summary.groups.iter().filter(|group| group.key.readable);
        let groups: Vec<_> = groups.collect();
        if groups.is_empty() {
            return Ok(String::new());
        }
        let (shown, hidden) = groups.split_at(groups.len().min(GROUPS_SHOWN));
        let columns = [
            "place",
            "holder",
            "region",
            "state",
            "form",
            "rows",
            "whole",
            "bytes",
            "positions",
            "content",
        ];
        let rows = shown.iter().map(|group| self.row(group));
        let rows = ResultSet::new(&columns, rows.collect::<Result<_>>()?);
        let mut text = table(&without_empty_columns(rows));
        if !hidden.is_empty() {
            let bytes = hidden.iter().map(|group| group.bytes).sum();
            text += &line(format!(
                "... and {} in {}; --format csv lists them all",
                count(bytes, "readable byte"),
                count(hidden.len() as u64, "more group"),
            ));
        }
        Ok(text)
    }

    fn row(&self, group: &Group) -> Result<Vec<Value>> {
        let key = group.key.clone();
        let holder = holder(&key);
        let spelling = key.encoding.unwrap_or(key.form);
        let content = self.content(group)?.map(|mut bytes| {
            if bytes.len() > CONTENT_BYTES {
                bytes.splice(CONTENT_BYTES.., *b"...");
            }
            bytes
        });
        Ok(vec![
            key.place.into(),
            holder.into(),
            key.region.into(),
            key.state.into(),
            match key.tracked {
                true => spelling.into(),
                false => format!("{spelling}, UNTRACKED").into(),
            },
            number(group.rows),
            number(group.whole_copies),
            number(group.bytes),
            shorten(&ranges(&group.positions), 20).into(),
            content.into(),
        ])
    }

    /// At any snapshot, as each of them casts doubt on the one that is shown.
    fn missed_copies(&self) -> Result<String> {
        let copies = self.store.untracked_copies(self.run)?;
        if copies.is_empty() {
            return Ok(String::new());
        }
        let rows = copies.iter().take(MISSED_COPIES_SHOWN).map(|copy| {
            vec![
                copy.id.into(),
                copy.snapshot.clone().into(),
                copy.secret.clone().into(),
                copy.place.clone().into(),
                format!("{:#x}", copy.address).into(),
                number(copy.length),
            ]
        });
        let columns = ["id", "snapshot", "secret", "place", "address", "length"];
        let heading = format!(
            "Tracking missed {} that the search found (in SQL: residue WHERE NOT tracked):",
            count(copies.len() as u64, "row")
        );
        Ok(line(heading) + &table(&ResultSet::new(&columns, rows.collect())))
    }

    fn losses(&self) -> Result<String> {
        let losses = self.store.losses(self.run)?;
        if losses.is_empty() {
            return Ok(String::new());
        }
        let shown = losses.iter().take(LOSSES_SHOWN);
        let mut parts: Vec<_> = shown
            .map(|loss| format!("{} ({})", loss.kind, loss.count))
            .collect();
        if losses.len() > LOSSES_SHOWN {
            parts.push(format!(
                "and {} more in the view `losses`",
                losses.len() - LOSSES_SHOWN
            ));
        }
        Ok(line(format!("Losses: {}", parts.join(", "))))
    }
}

/// One line for each snapshot and secret.
pub fn timeline(store: &Store, run: &Run) -> Result<String> {
    let mut rows = Vec::new();
    for snapshot in store.snapshot_names(run)? {
        for summary in store.summaries(run, Some(&snapshot), None)? {
            let exposed = format!("{} of {}", summary.exposed.len(), summary.total_bytes);
            rows.push(vec![
                snapshot.clone().into(),
                summary.secret.into(),
                exposed.into(),
                number(summary.readable_bytes),
                number(summary.other_bytes),
            ]);
        }
    }
    let columns = [
        "snapshot",
        "secret",
        "exposed",
        "readable bytes",
        "other taint",
    ];
    Ok(table(&ResultSet::new(&columns, rows)))
}

/// One line for each check.
pub fn checks(store: &Store, run: &Run) -> Result<String> {
    let lines = store.checks(run)?.into_iter().map(|check| {
        let condition = check
            .condition
            .map(|sql| format!(" where {}", shorten(&sql, 60)));
        line(format!(
            "{}: expect {} at {}{}: {}",
            check.verdict,
            check.expect,
            check.snapshot,
            condition.unwrap_or_default(),
            check.message
        ))
    });
    Ok(lines.collect())
}

fn other_taint(summary: &Summary) -> String {
    let groups = || summary.groups.iter().filter(|group| !group.key.readable);
    let distinct = |field: fn(&GroupKey) -> &str| {
        let names: BTreeSet<_> = groups().map(|group| field(&group.key)).collect();
        Vec::from_iter(names).join(", ")
    };
    match groups().map(|group| group.rows).sum() {
        0 => String::new(),
        rows => line(format!(
            "Other taint: {} in {} ({}; in {})",
            count(summary.other_bytes, "byte"),
            count(rows, "row"),
            distinct(|key| &key.form),
            distinct(|key| &key.place),
        )),
    }
}

fn holder(key: &GroupKey) -> Option<String> {
    let process = key.process.as_ref().map(|name| match key.pid {
        Some(pid) => format!("{name}[{pid}]"),
        None => name.clone(),
    });
    let path = key.path.as_ref().map(|path| shorten(path, 32));
    // A process's name says that much by itself.
    let owner = key
        .owner
        .clone()
        .filter(|owner| owner != "process" || process.is_none());
    let parts: Vec<_> = [owner, process, path].into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(" "))
}

fn without_empty_columns(mut set: ResultSet) -> ResultSet {
    for index in (0..set.columns.len()).rev() {
        if set.rows.iter().all(|row| row[index] == Value::Null) {
            set.columns.remove(index);
            for row in &mut set.rows {
                row.remove(index);
            }
        }
    }
    set
}

fn shorten(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

fn line(text: String) -> String {
    escape_controls(&text) + "\n"
}
