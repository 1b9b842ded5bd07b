//! `linger why` explains how a row, a flow or a Kefence fault came about.

use linger_queries::{Run, Store, Subject};

use crate::answers::{self, Explanation};
use crate::arguments::{Shared, Why};
use crate::failure::{Failure, Result};
use crate::output::{Format, print, print_rows};

pub fn execute(arguments: &Why, shared: &Shared) -> Result {
    let store = Store::open(&shared.store)?;
    let subject = match arguments.flow {
        true => Subject::Flow(arguments.id),
        false => Subject::Row(arguments.id),
    };
    let run = match arguments.fault {
        true => store.run_of_fault(arguments.id)?,
        false => store.run_of(subject)?,
    };
    if let Some(wanted) = shared.run.as_ref().filter(|&wanted| *wanted != run.name) {
        return Err(Failure::bad_input(format!(
            "the id {} belongs to the run `{}`, not to `{wanted}`",
            arguments.id, run.name
        )));
    }
    if arguments.releases {
        answers::releases::require_record(&run)?;
    }
    match arguments.fault {
        true => show_fault(&store, &run, arguments, shared.format)?,
        false => Explanation::new(&store, &run, subject, arguments)?.print(shared.format)?,
    }
    answers::symbols::hint(&store, &run)?;
    answers::verdict(&run)
}

/// Describes a fault, and then how a secret got into the faulting buffer, if the buffer held one.
fn show_fault(store: &Store, run: &Run, arguments: &Why, format: Format) -> Result {
    let masks = store.masks(run, arguments.reveal)?;
    if format != Format::Table {
        return print_rows(&store.fault_record(arguments.id, &masks)?, format);
    }
    let fault = store.fault(arguments.id, &masks)?;
    print(answers::faults::explain(&fault, run, arguments.all))?;
    let Some(id) = fault.flow_id else {
        return Ok(());
    };
    print("\n")?;
    Explanation::new(store, run, Subject::Flow(id), &Why { id, ..*arguments })?.print(format)
}
