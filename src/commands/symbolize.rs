//! `linger symbolize` adds functions and source lines to a stored run.

use std::sync::Arc;

use linger_pipeline::{DebugFinder, SymbolSources};
use linger_queries::{ResultSet, Store, Value};

use crate::answers::symbols::{advice, warn_of_problems};
use crate::arguments::{Shared, Symbols};
use crate::failure::{Failure, Result};
use crate::output::{count, note, print_rows};
use crate::progress::Stages;
use crate::setup;

pub fn execute(arguments: &Symbols, shared: &Shared) -> Result {
    let sources = SymbolSources {
        asks_again: true,
        ..arguments.sources()
    };
    sources.check()?;
    let store = Store::open(&shared.store)?;
    let run = store.run(shared.run.as_deref())?;
    if !run.records_releases {
        return Err(Failure::bad_input(format!(
            "the run `{}` was stored by an earlier linger, which kept no build IDs; play it again",
            run.name
        )));
    }
    let (files, masks) = (store.code_files(&run)?, store.masks(&run, false)?);
    drop(store);

    let stages = Arc::new(Stages::default());
    let finder = DebugFinder::new(setup::open_cache(&stages)?, sources);
    let (found, renamer) = (finder.find(&files), finder.renamer(&files));
    stages.close();
    let has_problems = warn_of_problems(&finder);
    let changed = match renamer {
        Some(mut it) => linger_queries::rename_stacks(&shared.store, &run, &mut |s| it.rename(s))?,
        None => 0,
    };

    let rows = files.iter().zip(&found).map(|(file, found)| {
        Vec::<Value>::from([
            masks.apply(file.path.clone()).into(),
            file.build_id.clone().into(),
            (found.as_ref().map(|it| it.path.display().to_string())).into(),
            found.is_none().then(|| advice(file)).into(),
        ])
    });
    let columns = ["file", "build_id", "debug_file", "advice"];
    print_rows(&ResultSet::new(&columns, rows.collect()), shared.format)?;
    let stacks = count(changed, "call stack");
    note(&format!(
        "Added names to {stacks} of the run `{}`",
        run.name
    ));
    match has_problems && found.contains(&None) {
        true => Err(Failure::no_verdict("some debug files could not be fetched")),
        false => Ok(()),
    }
}
