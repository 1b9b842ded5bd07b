//! `linger cache`.

use std::sync::Arc;

use indicatif::HumanBytes;
use linger_build_cache::{Entry, Prune};
use linger_queries::{ResultSet, Value};

use crate::arguments::CacheAction;
use crate::failure::Result;
use crate::output::{Format, note, print_rows};
use crate::progress::Stages;
use crate::setup;

pub fn execute(action: CacheAction, format: Format) -> Result {
    let stages = Arc::new(Stages::default());
    let cache = setup::open_cache(&stages)?;
    let root = cache.root().display();
    let (entries, summary) = match action {
        CacheAction::List => {
            let entries = cache.entries()?;
            let summary = format!("{} in {root}", size(&entries));
            (entries, summary)
        }
        CacheAction::Export { folder } => {
            let exported = linger_pipeline::export_for_bundle(&cache, &folder, &setup::AskUser);
            stages.close();
            return Ok(exported?);
        }
        CacheAction::Prune {
            unused_for,
            all,
            outdated,
        } => {
            let pruned = cache.prune(match (all, outdated) {
                (true, _) => Prune::All,
                (_, true) => Prune::Outdated,
                _ => Prune::UnusedFor(unused_for),
            });
            stages.close();
            let pruned = pruned?;
            let mut summary = format!("Removed {} from {root}", size(&pruned.removed));
            if !pruned.in_use.is_empty() {
                summary += &format!(
                    "; kept {} that another linger process is using",
                    size(&pruned.in_use)
                );
            }
            (pruned.removed, summary)
        }
    };
    let size_column = if format == Format::Table {
        "size"
    } else {
        "bytes"
    };
    let rows = entries
        .into_iter()
        .map(|entry| row(entry, format))
        .collect();
    let columns = ["id", "kind", "name", size_column, "last_use"];
    print_rows(&ResultSet::new(&columns, rows), format)?;
    note(&summary);
    Ok(())
}

fn row(entry: Entry, format: Format) -> Vec<Value> {
    let size = match format {
        Format::Table => HumanBytes(entry.bytes).to_string().into(),
        _ => Value::Integer(entry.bytes as i64),
    };
    let last_use = humantime::format_rfc3339_seconds(entry.last_use).to_string();
    vec![
        entry.id.into(),
        entry.kind.into(),
        entry.name.into(),
        size,
        last_use.into(),
    ]
}

fn size(entries: &[Entry]) -> HumanBytes {
    HumanBytes(entries.iter().map(|entry| entry.bytes).sum())
}
