//! Describes the faults that Kefence, the kernel's guard pages, reported.

use linger_queries::wording::{author, task_name};
use linger_queries::{FaultOutcome, Masks, Run, Store, StoredFault};

use crate::failure::Result;
use crate::output::{count, line, screen_width, wrap};

const FAULTS_SHOWN: usize = 8;
const FRAMES_SHOWN: usize = 12;

/// Lists the first few faults, one to a line, and counts the rest.
pub fn list(store: &Store, ids: &[i64], masks: &Masks, indent: &str) -> Result<String> {
    let mut text = String::new();
    for &id in ids.iter().take(FAULTS_SHOWN) {
        let fault = store.fault(id, masks)?;
        let by = author(fault.frames.first().map(|it| &*it.function), None);
        let what = format!("{}, by {by}", headline(&fault));
        text += &wrap(&format!("{indent}fault {id}: "), &what, screen_width());
    }
    if ids.len() > FAULTS_SHOWN {
        let rest = count((ids.len() - FAULTS_SHOWN) as u64, "more fault");
        text += &format!("{indent}and {rest}; the SQL view `faults` lists them all\n");
    }
    Ok(text)
}

/// Lists a run's faults under a heading. The text is empty if there are none.
pub fn of_run(store: &Store, run: &Run, reveal: bool) -> Result<String> {
    let faults = list(
        store,
        &store.fault_ids(run)?,
        &store.masks(run, reveal)?,
        "",
    )?;
    Ok(match faults.is_empty() {
        true => faults,
        false => format!(
            "\nKefence reported these faults, which `linger why --fault ID` explains:\n{faults}"
        ),
    })
}

pub fn explain(fault: &StoredFault, run: &Run, is_whole: bool) -> String {
    let shown = if is_whole { usize::MAX } else { FRAMES_SHOWN };
    let frames = fault.frames.iter().take(shown);
    let caller = (fault.frames.iter()).find(|it| Some(&it.function) == fault.caller.as_ref());
    let functions = frames.map(|frame| match &frame.source_line {
        Some(at) if is_whole || Some(frame) == caller => format!("{} ({at})", frame.function),
        _ => frame.function.clone(),
    });
    let outcome = match &fault.outcome {
        FaultOutcome::Stopped => "was stopped".into(),
        FaultOutcome::FoundByFree => "continued".into(),
        FaultOutcome::PageMapped(protection) => format!("continued with a {protection} page"),
    };
    let task = task_name(fault.task.as_deref(), fault.task_pid).unwrap_or("the kernel".into());
    let fields = [
        (
            "allocated",
            fault.allocator.as_ref().map(ToString::to_string),
        ),
        ("freed", fault.freer.as_ref().map(ToString::to_string)),
        ("task", Some(format!("{task}, which {outcome}"))),
        (
            "code",
            (fault.outcome != FaultOutcome::FoundByFree).then(|| fault.instruction.clone()),
        ),
        ("stack", Some(Vec::from_iter(functions).join(" < "))),
        ("secret", Some(reach(fault, run))),
    ];
    let fields = fields
        .into_iter()
        .filter_map(|(name, text)| Some(wrap(&format!("     {name:<10}"), &text?, screen_width())));
    let title = format!(
        "Fault {} of run {}: {}",
        fault.id,
        run.name,
        headline(fault)
    );
    line(title) + &String::from_iter(fields)
}

fn headline(fault: &StoredFault) -> String {
    let (size, offset) = (count(fault.size, "byte"), fault.offset);
    format!(
        "{} {} at offset {offset} of {size}",
        fault.kind, fault.access
    )
}

/// Says whether the faulting access touched a secret's bytes.
fn reach(fault: &StoredFault, run: &Run) -> String {
    let bytes = count(fault.tainted_bytes, "byte");
    let when = if fault.is_use_after_free() {
        " when it was freed"
    } else {
        ""
    };
    match &fault.secret {
        Some(secret) if fault.reached_secret => {
            format!("reached: the buffer held {bytes} from {secret}{when}, and this is one of them")
        }
        Some(secret) => {
            format!("at risk: the buffer held {bytes} from {secret}{when}, but not at this offset")
        }
        None if run.failure.is_some() => "unknown, because the run has no verdict".into(),
        None => format!("none: the buffer held no taint{when}"),
    }
}
