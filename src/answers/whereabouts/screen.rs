//! The terminal output of `where`, which is cut down to fit on one screen.

use std::collections::{BTreeSet, HashMap, HashSet};

use linger_queries::{Group, GroupKey, ReleaseGroup, ResultSet, Run, Summary};

use super::{Whereabouts, keys};
use crate::answers::{losses, releases};
use crate::failure::Result;
use crate::output::{count, fitted_table, line, screen_width, shorten, table};
use linger_queries::wording::{AGENT_PIPE, author, number, ranges, spelling};

const GROUPS_SHOWN: usize = 14;
const MISSED_COPIES_SHOWN: usize = 5;
/// The longest secret that is drawn byte by byte.
const DRAWN_BYTES: usize = 64;
const CONTENT_BYTES: usize = 48;
/// When `writer under caller` is longer than this, only the caller is shown, as it says more.
const AUTHOR_WIDTH: usize = 40;

impl Whereabouts<'_> {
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
        let keys = self.keys();
        let named = self.summaries.iter().filter(|it| it.origin.is_none());
        for summary in named.chain(keys.shown.iter().copied()) {
            paragraphs.push(
                self.exposure(summary)?
                    + &self.characters(summary)?
                    + &keys::history(summary)
                    + &self.recoverable(summary)?
                    + &keys::descriptions(summary)
                    + &other_taint(summary)
                    + &excused(summary)
                    + &releases::table(&self.releases_of(summary), summary.total_bytes),
            );
        }
        paragraphs.extend([
            keys.others(self.run.failure.is_none()),
            self.missed_copies()?,
            self.run.remark_on_releases().map(line).unwrap_or_default(),
            losses(&self.store.losses(self.run)?) + &self.next_step(),
        ]);
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        Ok(paragraphs.join("\n"))
    }

    fn exposure(&self, summary: &Summary) -> Result<String> {
        let snapshot = self.snapshot.as_deref().unwrap_or_default();
        let (exposed, total) = (summary.exposed.len(), summary.total_bytes);
        let keys_left = self.keys_left(summary);
        let finding = if exposed == 0 && summary.material_bytes > 0 {
            let bytes = count(summary.material_bytes, "byte");
            format!("none of its own bytes is exposed, but key material is left ({bytes})")
        } else if exposed > 0 || summary.recoverable_bytes > 0 {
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
        } else if let Some(keys) = &keys_left {
            format!("no copy remains, but {keys}")
        } else if self.run.failure.is_some() {
            "unknown; no readable copy was recorded, but the run has no verdict".to_owned()
        } else if self
            .store
            .is_yet_to_enter(self.run, snapshot, &summary.secret)?
        {
            "has not entered the machine yet".to_owned()
        } else if summary.other_bytes > 0 {
            "no readable copy remains, only other tainted bytes".to_owned()
        } else {
            "clean".to_owned()
        };
        Ok(line(format!("{}: {finding}", summary.secret)))
    }

    /// With `--reveal`, prints the exposed characters under the drawing. A `?` stands for a character
    /// that is only in encoded rows or in key material.
    fn characters(&self, summary: &Summary) -> Result<String> {
        let (exposed, total) = (&summary.exposed, summary.total_bytes);
        let is_shown = self.reveal && total <= DRAWN_BYTES && !exposed.is_empty();
        let Some(snapshot) = self.snapshot.as_ref().filter(|_| is_shown) else {
            return Ok(String::new());
        };
        let known = self.store.characters(self.run, snapshot, &summary.secret)?;
        let character = |at: usize| match exposed.contains(&(at as u32)) {
            true => known.get(&at).map_or('?', |&byte| byte.into()),
            false => ' ',
        };
        let text = format!(
            "they read [{}]",
            String::from_iter((0..total).map(character))
        );
        let width = self.exposure(summary)?.trim_end().chars().count();
        Ok(line(format!("{text:>width$}")))
    }

    fn recoverable(&self, summary: &Summary) -> Result<String> {
        let (shown, hidden) = choose_groups(summary);
        if shown.is_empty() {
            return Ok(String::new());
        }
        let mut rows = Vec::new();
        for owned in shown.chunk_by(|a, b| a.key.holder.who() == b.key.holder.who()) {
            for (index, group) in owned.iter().enumerate() {
                rows.push(self.row(group, index == 0, summary.total_bytes)?);
            }
        }
        let header = [
            "holder",
            "region",
            "state",
            "form",
            "rows",
            "exposes",
            "written by",
            "id",
            "content",
        ];
        let mut text = fitted_table(header, &rows, screen_width());
        if !hidden.is_empty() {
            let bytes = hidden.iter().map(|group| group.bytes).sum();
            text += &line(format!(
                "... and {} in {}; --format csv lists them all",
                count(bytes, "byte"),
                count(hidden.len() as u64, "more group"),
            ));
        }
        Ok(text)
    }

    fn row(&self, group: &Group, names_holder: bool, total_bytes: usize) -> Result<[String; 9]> {
        let key = &group.key;
        let spelling = spelling(
            key.form,
            key.material.as_deref().or(key.encoding.as_deref()),
        );
        let content = self.content(group)?.unwrap_or_default();
        let content = content[..content.len().min(CONTENT_BYTES)].escape_ascii();
        let mut author = author(group.writer.as_deref(), key.caller.as_deref());
        if author.len() > AUTHOR_WIDTH {
            author = key.caller.clone().unwrap_or(author);
        }
        let frames = group
            .writer_flow_id
            .map(|id| self.store.frames(id, &self.masks));
        if let Some(frame) = frames
            .transpose()?
            .iter()
            .flatten()
            .find(|it| it.is_own_script_line())
            && let Some(place) = frame
                .source_line
                .as_ref()
                .and_then(|it| it.rsplit('/').next())
        {
            author = format!("{} at {place}", frame.function);
        }
        Ok([
            if names_holder {
                key.holder.who()
            } else {
                String::new()
            },
            match key.agent_pipe {
                true => AGENT_PIPE.to_owned(),
                false => key.holder.what(),
            },
            key.state.map_or("", |it| it.name()).to_owned(),
            spelling.to_owned(),
            group.rows.to_string(),
            match (group.whole_copies, group.positions.len() == total_bytes) {
                (1.., _) => "whole".to_owned(),
                _ if group.positions.is_empty() => String::new(),
                _ if key.material.is_some() => count(group.positions.len() as u64, "byte"),
                (0, true) => "pieces".to_owned(),
                (0, false) => format!("at {}", shorten(&ranges(&group.positions), 12)),
            },
            if key.tracked {
                author
            } else {
                "UNTRACKED".to_owned()
            },
            group.example_id.to_string(),
            content.to_string(),
        ])
    }

    fn next_step(&self) -> String {
        let mut groups = self.summaries.iter().flat_map(|summary| &summary.groups);
        match groups.find(|group| group.key.recoverable && group.key.tracked) {
            Some(group) => format!(
                "`linger why ID` shows how a copy got there; try `linger why {}`.\n",
                group.example_id
            ),
            None => {
                let groups = self.summaries.iter().flat_map(|it| self.releases_of(it));
                let flow = groups.filter_map(|it| it.example.held.flow_id).next();
                let hint =
                    |id| format!("`linger why --flow {id}` shows how that release came about.\n");
                flow.map(hint).unwrap_or_default()
            }
        }
    }

    pub(super) fn releases_of(&self, summary: &Summary) -> Vec<&ReleaseGroup> {
        let is_of_secret = |it: &&ReleaseGroup| it.example.held.secret == summary.secret;
        self.releases.iter().filter(is_of_secret).collect()
    }

    /// Lists the copies that tracking missed in any snapshot, since each casts doubt on the whole run.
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
                copy.place.name().to_owned().into(),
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
}

/// Splits the recoverable groups into those that are shown, sorted by holder, and those that are not.
/// Every holder gets a line for its worst group before any holder gets a second line.
fn choose_groups(summary: &Summary) -> (Vec<&Group>, Vec<&Group>) {
    let groups = summary.groups.iter().filter(|group| group.key.recoverable);
    let (mut holders, mut regions) = (HashMap::new(), HashSet::new());
    let mut ranked = Vec::new();
    for (rank, group) in groups.enumerate() {
        let holder_rank = *holders.entry(group.key.holder.who()).or_insert(rank);
        let is_new_region = regions.insert(&group.key.holder);
        let urgency = (group.key.tracked, holder_rank != rank, !is_new_region, rank);
        ranked.push((urgency, (holder_rank, rank), group));
    }
    ranked.sort_by_key(|&(urgency, ..)| urgency);
    let hidden = ranked.split_off(ranked.len().min(GROUPS_SHOWN));
    ranked.sort_by_key(|&(_, order, _)| order);
    let [shown, hidden] =
        [ranked, hidden].map(|ranked| ranked.iter().map(|entry| entry.2).collect());
    (shown, hidden)
}

fn other_taint(summary: &Summary) -> String {
    let groups = || summary.groups.iter().filter(|group| !group.key.recoverable);
    let distinct = |field: fn(&GroupKey) -> &str| {
        let names: BTreeSet<_> = groups().map(|group| field(&group.key)).collect();
        Vec::from_iter(names).join(", ")
    };
    match groups().map(|group| group.rows).sum() {
        _ if summary.other_bytes == 0 => String::new(),
        rows => line(format!(
            "Other taint: {} in {} ({}; in {})",
            count(summary.other_bytes, "byte"),
            count(rows, "row"),
            distinct(|key| key.form.name()),
            distinct(|key| key.holder.place.name()),
        )),
    }
}

/// Explains why rows that look like the secret are among the other taint.
fn excused(summary: &Summary) -> String {
    let is_excused = |group: &&Group| group.key.readable && !group.key.recoverable;
    match summary
        .groups
        .iter()
        .filter(is_excused)
        .map(|it| it.rows)
        .sum()
    {
        0 => String::new(),
        rows => line(format!(
            "That includes {} that twins excused (in SQL: readable AND NOT recoverable).",
            count(rows, "readable row")
        )),
    }
}
