//! Withholds the verdict of a check that depends on a part of the kernel that linger cannot read.
//!
//! What is misread may look like any other value, so no row shows it. What counts is which columns
//! the check reads, and SQLite says that as it compiles the check's conditions.

use std::collections::BTreeSet;

use linger_records::KernelPart::{self, *};
use linger_scenario_format::{Check, View};

use super::conditions::columns_read;
use super::message::Reason;
use super::run::JudgedRun;
use crate::error::Result;

/// The parts that decide who holds some bytes.
const HOLDERS: &[KernelPart] = &[
    Tasks,
    ProcessMemory,
    FreePages,
    CompoundPages,
    Swap,
    SlabObjects,
    StaticData,
    Stacks,
    SavedRegisters,
    Pipes,
    Sockets,
    Terminals,
    Files,
    Modules,
];
/// The parts that decide whether some bytes are a program's. A copy that the kernel makes for a
/// program is known by its call stack.
const PROGRAM: &[KernelPart] = &[
    Programs,
    Tasks,
    ProcessMemory,
    FreePages,
    CompoundPages,
    Swap,
    SavedRegisters,
    Files,
    CallStacks,
];
/// The parts that decide whether a release is seen.
const RELEASES: &[KernelPart] = &[
    Releases,
    Tasks,
    ProcessMemory,
    CompoundPages,
    SlabObjects,
    Stacks,
];
const FUNCTIONS: &[KernelPart] = &[CallStacks, Modules];

fn parts_behind_column(column: &str) -> &'static [KernelPart] {
    match column {
        "owner" | "pid" | "process" | "vaddr" | "path" | "region" | "state" | "detail"
        | "process_strings" | "file_copy" | "agent_pipe" | "cpu" => HOLDERS,
        "in_program" => PROGRAM,
        "writer" | "caller" | "stack" | "source_line" | "caller_line" | "function" | "module"
        | "allocator" | "allocator_line" | "freer" | "freer_line" | "freer_module"
        | "writer_flow_id" | "relocation" | "first_used_by" | "born_in" => FUNCTIONS,
        "freed_by" => &[CallStacks, Modules, Releases],
        "task" | "task_pid" => &[Tasks],
        "in_interrupt" => &[Interrupts],
        _ => &[],
    }
}

/// The parts that decide which rows a view has.
fn parts_behind_view(view: &str) -> &'static [KernelPart] {
    match view {
        "releases" | "strict_releases" => RELEASES,
        "frames" => FUNCTIONS,
        _ => &[],
    }
}

/// Tells what has excused some of a check's items. What has excused nothing does not matter.
pub struct Excuses {
    pub by_allowances: bool,
    pub by_baseline: bool,
}

pub fn reason_to_doubt(check: &Check, run: &JudgedRun, excuses: Excuses) -> Result<Option<Reason>> {
    let unreadable = run.source.losses().filter_map(|it| it.unreadable_part());
    let mut unreadable = BTreeSet::from_iter(unreadable.map(|(part, _)| part));
    if unreadable.is_empty() {
        return Ok(None);
    }
    let mut needed = Vec::<KernelPart>::new();
    needed.extend(PROGRAM.iter().filter(|_| check.is_of_program));
    needed.extend(RELEASES.iter().filter(|_| check.view == View::Releases));
    needed.extend(
        HOLDERS
            .iter()
            .chain(FUNCTIONS)
            .filter(|_| excuses.by_baseline),
    );
    let allowances = check.allowances.iter().filter(|_| excuses.by_allowances);
    for condition in (check.condition.iter()).chain(allowances.map(|it| &it.condition)) {
        for (view, column) in columns_read(check.view, condition)? {
            needed.extend(parts_behind_view(&view));
            needed.extend(parts_behind_column(&column));
        }
    }
    // What a name is needed for may not be known, and it may be Kefence's.
    if !needed.is_empty() || check.view == View::Faults {
        needed.push(Other);
    }
    unreadable.retain(|part| needed.contains(part));
    Ok((!unreadable.is_empty()).then_some(Reason::UnreadableKernel(unreadable)))
}
