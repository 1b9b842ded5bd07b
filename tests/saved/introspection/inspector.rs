//! What a probe can learn about the running task.

use linger_introspection::{CpuState, PhysAddr};

use crate::machines::{IN_PROGRAM, IN_SYSTEM_CALL, fact};

#[test]
fn the_running_task_is_known_in_both_modes() {
    for (machine, in_user_mode) in [(&IN_PROGRAM, true), (&IN_SYSTEM_CALL, false)] {
        let (task, pid) = (machine.inspector().task().unwrap(), fact("pid") as u32);
        assert_eq!(machine.cpu.in_user_mode(), in_user_mode);
        assert_eq!((task.pid, task.tid, task.in_interrupt), (pid, pid, false));
        assert!(task.name.is("objects") && !task.name.is("object"));
    }
}

#[test]
fn addresses_translate_as_proc_pagemap_says() {
    let inspector = IN_PROGRAM.inspector();
    let in_child = inspector.translator_of(fact("child") as u32);
    for name in ["allocated", "stack", "file", "shared"] {
        let physical = PhysAddr(fact(&format!("{name} physical")));
        assert_eq!(inspector.translate(fact(name)), Some(physical), "{name}");
        assert_eq!(
            in_child(fact(name)) == Some(physical),
            name == "shared",
            "{name}"
        );
    }
    assert_eq!(inspector.translate(fact("swapped")), None);
    assert_eq!(inspector.translate(fact("unmapped")), None);
}

#[test]
fn block_sizes_are_those_of_malloc_usable_size() {
    let inspector = IN_PROGRAM.inspector();
    assert_eq!(inspector.cpu.registers[CpuState::RDI], fact("allocated"));
    for name in ["allocated", "mmapped"] {
        assert_eq!(
            inspector.block_size(fact(name)),
            Some(fact(&format!("{name} size")))
        );
    }
    assert_eq!(inspector.block_size(0), None);
}

#[test]
fn files_and_the_main_stack_cannot_be_heap() {
    let names = ["allocated", "mmapped", "stack", "file", "unmapped"];
    let answers = names.map(|name| IN_PROGRAM.inspector().may_be_heap(fact(name)));
    assert_eq!(
        answers,
        [Some(true), Some(true), Some(false), Some(false), None]
    );
}

#[test]
fn a_process_with_a_second_thread_is_not_ending() {
    assert_eq!(IN_PROGRAM.inspector().process_is_ending(), Some(false));
}
