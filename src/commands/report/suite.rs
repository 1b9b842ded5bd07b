//! Finds the runs that `check` stored, and those that it should have stored but did not.

use std::collections::{HashMap, HashSet};

use linger_queries::{MissingRun, Run, Store};

use crate::arguments::{Invocation, PlaceInSuite};
use crate::failure::{Failure, Result};

const NOT_STORED: &str = "the store does not have this run\n\
    Its build failed, or `check` was interrupted, or its shard has not been merged.";

type Placed = (Run, Option<PlaceInSuite>);

pub fn of_store(store: &Store) -> Result<(Vec<Run>, Vec<MissingRun>)> {
    store.run(None)?;
    Ok(with_missing(placed_runs(store)?))
}

/// If the last `check` was a shard, this also gives the last `check` of each of the other shards.
pub fn of_last_check(store: &Store) -> Result<(Vec<Run>, Vec<MissingRun>)> {
    let mut runs = placed_runs(store)?;
    let places = || runs.iter().filter_map(|it| it.1.as_ref());
    let Some(last) = places().next_back() else {
        return Err(Failure::bad_input(
            "the store has no run that `linger check` recorded as part of a suite; name the runs, or use --all",
        ));
    };
    let alike = places().filter(|it| (&it.titles, it.shards) == (&last.titles, last.shards));
    let latest = HashMap::<_, _>::from_iter(alike.map(|it| (it.shard(), it.command.clone())));
    let commands = HashSet::<_>::from_iter(latest.into_values());
    runs.retain(|(_, place)| (place.as_ref()).is_some_and(|it| commands.contains(&it.command)));
    Ok(with_missing(runs))
}

fn placed_runs(store: &Store) -> Result<Vec<Placed>> {
    let place = |run: Run| {
        let recipe = store.recipe(&run)?;
        let invocation = recipe.and_then(|it| serde_json::from_str(&it.invocation).ok());
        Ok((run, invocation.and_then(|it: Invocation| it.suite)))
    };
    store.runs()?.into_iter().map(place).collect()
}

/// A run of a command's own shard must come from that command. Any command may supply the others.
fn with_missing(runs: Vec<Placed>) -> (Vec<Run>, Vec<MissingRun>) {
    let (runs, places): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
    let places = Vec::from_iter(places.iter().flatten());
    let (mut commands, mut titles) = (HashSet::new(), Vec::new());
    for own in places.iter().filter(|it| commands.insert(&it.command)) {
        let stands_in = |it: &&&PlaceInSuite| {
            it.command == own.command
                || it.titles == own.titles && it.index % own.shards != own.shard()
        };
        let stored = HashSet::<_>::from_iter(places.iter().filter(stands_in).map(|it| it.index));
        for (index, title) in own.titles.iter().enumerate() {
            if !stored.contains(&index) && !titles.contains(&title) {
                titles.push(title);
            }
        }
    }
    let missing = titles.into_iter().map(|title| MissingRun {
        title: title.clone(),
        reason: NOT_STORED.into(),
    });
    (runs, missing.collect())
}
