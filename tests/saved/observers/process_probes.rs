//! Calls of kernel functions become events about processes.

use linger_introspection::OpenFile;
use linger_observers::{Effect, Event};

use super::harness::{Harness, exec};
use crate::machines::{IN_SYSTEM_CALL, fact, pipe_write};

fn armed() -> Harness {
    let mut play = Harness::new(&IN_SYSTEM_CALL);
    play.hear(Event::ProgramStarting(&exec())).effects();
    play
}

fn event_at(play: &mut Harness, function: &str, arguments: &[u64]) -> Option<Event<'static>> {
    play.call(function, arguments).assert_silent();
    play.process_event()
}

#[test]
fn the_probes_are_armed_once_when_the_steps_begin() {
    let mut play = Harness::new(&IN_SYSTEM_CALL);
    let functions = [
        "wake_up_new_task",
        "do_exit",
        "begin_new_exec",
        "do_mmap",
        "vma_set_page_prot",
    ]
    .map(|name| play.address_of(name));
    assert_eq!(functions.map(|pc| play.watches_instruction(pc)), [false; 5]);

    // Any process may map an allocator that has to be followed from its first call.
    let effects = play.hear(Event::StepsBegan).effects();
    assert_eq!(effects, functions.map(Effect::ProbeInstruction));
    assert_eq!(functions.map(|pc| play.watches_instruction(pc)), [true; 5]);
    let merges = Effect::ProbeInstruction(play.address_of("memcmp_pages"));
    assert_eq!(
        play.hear(Event::ProgramStarting(&exec())).effects(),
        [merges]
    );
    play.hear(Event::ProgramStarting(&exec())).assert_silent();
    assert!(event_at(&mut play, pipe_write(), &[]).is_none());
}

#[test]
fn a_fork_has_its_parent_and_its_child() {
    let (mut play, pids) = (armed(), [fact("pid") as u32, fact("child") as u32]);
    let pointer = play.task_struct(|task| task.pid == pids[1]);
    let event = event_at(&mut play, "wake_up_new_task", &[pointer]);
    assert!(
        matches!(event, Some(Event::Forked { parent, child }) if [parent.pid, child.pid] == pids)
    );
    assert!(event_at(&mut play, "wake_up_new_task", &[0]).is_none());
}

#[test]
fn an_exit_counts_only_if_the_whole_process_ends() {
    const SIGNAL_GROUP_EXIT: u32 = 4;
    let mut play = armed();
    // The process has a second thread.
    let (running, event) = (play.task(), event_at(&mut play, "do_exit", &[]));
    assert!(matches!(event, Some(Event::ThreadExiting(task)) if task == running));

    let field = play.task_struct(|it| it == running) + play.offset_of("task_struct.signal");
    let flags = play.inspector().word(field).unwrap() + play.offset_of("signal_struct.flags");
    play.write(flags, &SIGNAL_GROUP_EXIT.to_le_bytes());
    let event = event_at(&mut play, "do_exit", &[]);
    assert!(matches!(event, Some(Event::Exiting(task)) if task == running));
}

#[test]
fn an_execve_has_the_running_task() {
    let event = event_at(&mut armed(), "begin_new_exec", &[]);
    assert!(matches!(event, Some(Event::Executing(task)) if task.pid == fact("pid") as u32));
}

#[test]
fn a_mapping_counts_only_if_it_is_executable_and_has_a_file() {
    let (read_write, read_execute) = (3, 5);
    // The first argument of `pipe_write` is a `struct file` too.
    let pointer = IN_SYSTEM_CALL.cpu.registers[linger_introspection::CpuState::RDI];
    let mut play = armed();
    let mut map = |file, protection| event_at(&mut play, "do_mmap", &[file, 0, 4096, protection]);
    assert!(matches!(
        map(pointer, read_execute),
        Some(Event::MappingCode { file, .. }) if Some(file) == OpenFile::at(pointer)
    ));
    assert!(map(pointer, read_write).is_none());
    assert!(map(0, read_execute).is_none());
}
