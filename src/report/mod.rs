//! The answer of `where` and `run`: where each secret still lives.

mod records;
mod screen;

use std::collections::BTreeSet;

use linger_queries::{Group, Run, Store, Summary, Value};
use linger_records::Form;
use linger_scenario_format::mask_secrets;
use linger_scenario_format::script::Secret;

pub use screen::{checks, timeline};

use crate::failure::{Failure, Result};
use crate::output::{Format, print, print_rows};

pub struct Report<'a> {
    store: &'a Store,
    run: &'a Run,
    /// `None` if the run failed before its first.
    snapshot: Option<String>,
    summaries: Vec<Summary>,
    reveal: bool,
}

impl<'a> Report<'a> {
    pub fn new(
        store: &'a Store,
        run: &'a Run,
        snapshot: Option<&str>,
        secret: Option<&str>,
        reveal: bool,
    ) -> Result<Self> {
        let snapshot = store.snapshot(run, snapshot)?;
        let mut summaries = store.summaries(run, snapshot.as_deref(), secret)?;
        if !reveal {
            for summary in &mut summaries {
                mask_names(store, summary)?;
            }
        }
        Ok(Self {
            store,
            run,
            snapshot,
            summaries,
            reveal,
        })
    }

    pub fn print(&self, format: Format) -> Result {
        match format {
            Format::Table => print(self.screen()?),
            _ => print_rows(&self.records()?, format),
        }
    }

    fn content(&self, group: &Group) -> Result<Option<Vec<u8>>> {
        let content = self.reveal.then(|| self.store.content(group.example_id));
        Ok(content.transpose()?)
    }
}

/// Fails if the run has no verdict.
pub fn verdict(run: &Run) -> Result {
    match &run.failure {
        None => Ok(()),
        Some(reason) => Err(Failure::no_verdict(format!("no verdict: {reason}"))),
    }
}

/// A process or a file may be named after the secret. The store does not know its value, so the
/// best plain copy stands in for it.
fn mask_names(store: &Store, summary: &mut Summary) -> Result {
    const LONGEST_NAME: usize = 4096;
    // A copy of a letter or two would only mask those letters in every name.
    let enough = summary.total_bytes.min(6);
    let plain = summary
        .groups
        .iter()
        .filter(|group| group.key.form == Form::Plain.name());
    let Some(best) = plain.max_by_key(|group| (group.whole_copies, group.positions.len())) else {
        return Ok(());
    };
    let mut value = store.content(best.example_id)?;
    if value.len() < enough {
        return Ok(());
    }
    value.truncate(LONGEST_NAME);
    let secrets = [Secret {
        name: summary.secret.clone(),
        value,
    }];
    for group in &mut summary.groups {
        for name in [&mut group.key.process, &mut group.key.path]
            .into_iter()
            .flatten()
        {
            *name = mask_secrets(name, &secrets);
        }
    }
    Ok(())
}

/// As in `0-3 7 9-15`.
fn ranges(positions: &BTreeSet<u32>) -> String {
    let positions: Vec<_> = positions.iter().copied().collect();
    let spell = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let runs: Vec<_> = positions.chunk_by(|a, b| a + 1 == *b).map(spell).collect();
    runs.join(" ")
}

fn number(count: u64) -> Value {
    Value::Integer(count as i64)
}
