//! Call stacks and their names.

use linger_introspection::{Contexts, CpuState, Namer, SavedMachine};
use linger_records::Frame;

use crate::machines::{IN_PROGRAM, IN_SYSTEM_CALL, fact, guest_source, pipe_write};

fn frames(machine: &SavedMachine) -> Vec<Frame> {
    let mut contexts = Contexts::new(machine.kernel.clone());
    let id = contexts.take(&machine.ram, &machine.root_disk, &machine.cpu);
    let mut namer = Namer::new(machine.kernel.clone());
    let stack = contexts.get(id).stack.iter();
    (stack.flat_map(|&address| namer.frames(contexts.objects(), address))).collect()
}

fn functions(frames: &[Frame]) -> Vec<&str> {
    frames.iter().map(|frame| &*frame.function).collect()
}

#[test]
fn a_programs_stack_is_unwound_to_its_start_with_source_lines() {
    let frames = frames(&IN_PROGRAM);
    let functions = functions(&frames);
    assert_eq!(functions[..3], ["checkpoint", "finish", "main"]);
    assert_eq!(functions.last(), Some(&"_start"));
    assert!(
        frames
            .iter()
            .all(|frame| frame.object == "/usr/bin/objects")
    );

    let (file, line) = frames[1].source.clone().unwrap();
    let source = guest_source("objects.c");
    let text = source.lines().nth(line as usize - 1);
    assert_eq!(
        (&*file, text),
        ("objects.c", Some("    checkpoint(block);"))
    );
}

#[test]
fn a_kernel_stack_is_unwound_through_the_system_call_into_the_program() {
    let frames = frames(&IN_SYSTEM_CALL);
    let (kernel, user) = frames.split_at(frames.partition_point(|it| it.object == "vmlinux"));
    let (kernel, user) = (functions(kernel), functions(user));
    assert_eq!(kernel[..3], [pipe_write(), "vfs_write", "ksys_write"]);
    assert!(
        kernel.last().unwrap().starts_with("entry_SYSCALL_64"),
        "{kernel:?}"
    );
    assert_eq!(user[..4], ["write", "mark", "finish", "main"]);
}

#[test]
fn a_remembered_stack_is_used_only_while_its_return_addresses_are_unchanged() {
    let machine = &*IN_PROGRAM;
    let mut contexts = Contexts::new(machine.kernel.clone());
    let mut take = |ram: &Vec<u8>| contexts.take(ram, &machine.root_disk, &machine.cpu);
    let return_address = machine
        .inspector()
        .translate(machine.cpu.registers[CpuState::RSP]);
    let mut changed = machine.ram.clone();
    changed[return_address.unwrap().0 as usize..][..8]
        .copy_from_slice(&(machine.cpu.rip + 1).to_le_bytes());
    assert_eq!(
        [&machine.ram, &machine.ram, &changed, &machine.ram].map(&mut take),
        [0, 0, 1, 0]
    );
    assert_eq!(contexts.get(1).stack[1].offset(), machine.cpu.rip);
}

#[test]
fn a_function_is_found_by_name_in_the_files_of_a_process() {
    let machine = &*IN_PROGRAM;
    let mut contexts = Contexts::new(machine.kernel.clone());
    let file = machine.inspector().code_files_of("objects")[0];
    let mut entries = |name| contexts.entries(&machine.ram, &machine.root_disk, file, name);
    assert!(entries("check").is_empty());
    let address = entries("checkpoint")[0].address;
    assert_eq!(address.offset(), fact("checkpoint"));
    let at_pc = contexts.code_at((&machine.ram, 0), &machine.root_disk, machine.cpu.rip);
    assert_eq!(at_pc, Some(address));
    assert!(machine.inspector().code_files_of("nobody").is_empty());
}
