//! The owners of a process's memory.

use linger_introspection::RegisterBank;
use linger_records::{Holder, Owner, State};

use super::{describe, first_holders, hex};
use crate::machines::{IN_PROGRAM, IN_SYSTEM_CALL, account_text, fact};

/// The program's own holder of an object, after checking its process and virtual address.
#[track_caller]
fn holder(name: &str) -> Holder {
    let address = fact(&format!("{name} physical"));
    let holders = first_holders(IN_PROGRAM.survey().holders(address..address + 1));
    let own = holders.iter().find(|it| it.pid == Some(fact("pid") as u32));
    let own = own.unwrap_or_else(|| panic!("{name}: {holders:?}"));
    assert_eq!(own.process.as_deref(), Some("objects"), "{name}");
    assert_eq!(own.vaddr, Some(fact(name)), "{name}");
    own.clone()
}

#[test]
fn heap_chunks_have_the_kind_and_address_that_the_program_gave_them() {
    let sized = |kind, name| format!("live {kind} of {} bytes", fact(&format!("{name} size")));
    for (name, expected) in [
        ("allocated", &*sized("chunk", "allocated")),
        ("mmapped", &sized("mmapped chunk", "mmapped")),
        ("tcache", "freed tcache chunk"),
        ("fast-bin", "freed fast-bin chunk"),
        ("binned", "freed binned chunk"),
        ("top", "freed top chunk"),
        ("arena-allocated", "live chunk"),
        ("arena-tcache", "freed tcache chunk"),
        ("arena-binned", "freed binned chunk"),
    ] {
        let found = describe(&holder(name));
        assert!(
            found.starts_with(&format!("process heap {expected}")),
            "{name}: {found}"
        );
        assert!(
            found.ends_with(&format!(" at {:#x}", fact(name))),
            "{name}: {found}"
        );
    }
}

#[test]
fn stacks_data_and_mappings_are_told_apart() {
    let thread = fact("thread");
    for (name, expected) in [
        ("stack", "stack live"),
        ("dead-stack", "stack dead-stack"),
        ("argument", "stack live arguments"),
        ("environment", "stack live environment"),
        ("thread-stack", &format!("stack live thread {thread}")),
        (
            "thread-dead-stack",
            &format!("stack dead-stack thread {thread}"),
        ),
        (
            "ended-thread-stack",
            "stack dead-stack of a thread that has ended",
        ),
        ("data", "data live /usr/bin/objects"),
        ("file", "data live /root/mapped"),
        ("anon", "anon live"),
        ("bss", "data live /usr/bin/objects"),
    ] {
        assert_eq!(
            describe(&holder(name)),
            format!("process {expected}"),
            "{name}"
        );
    }
}

#[test]
fn a_page_that_a_fork_shares_has_a_holder_for_each_process() {
    let pids = |name| {
        let address = fact(name);
        let holders = first_holders(IN_PROGRAM.survey().holders(address..address + 1));
        Vec::from_iter(holders.iter().map(|it| u64::from(it.pid.unwrap())))
    };
    assert_eq!(pids("shared physical"), [fact("pid"), fact("child")]);
    assert_eq!(pids("anon physical"), [fact("pid")]);
}

#[test]
fn every_resident_page_of_a_named_mapping_agrees_with_proc_maps() {
    let (survey, inspector) = (IN_PROGRAM.survey(), IN_PROGRAM.inspector());
    let mut compared = 0;
    for line in account_text("maps").lines() {
        let [range, _, _, _, _, name] = Vec::from_iter(line.split_whitespace())[..] else {
            continue;
        };
        if name.starts_with("[v") {
            // The vDSO and its data are the kernel's pages.
            continue;
        }
        let (start, end) = range.split_once('-').unwrap();
        for vaddr in (hex(start)..hex(end)).step_by(4096) {
            let Some(page) = inspector.translate(vaddr) else {
                continue;
            };
            let holders = first_holders(survey.holders(page.0..page.0 + 1));
            let holder = holders.iter().find(|it| it.vaddr == Some(vaddr)).unwrap();
            let region = format!("[{}]", holder.region.as_ref().unwrap());
            assert_eq!(holder.path.as_ref().unwrap_or(&region), name, "{vaddr:#x}");
            compared += 1;
        }
    }
    assert!(compared > 50, "{compared}");
}

#[test]
fn a_range_is_cut_where_a_chunk_ends() {
    let (start, size) = (fact("allocated physical"), fact("allocated size"));
    assert!(start % 4096 + size < 4096, "the chunk must lie in one page");
    let pieces = IN_PROGRAM.survey().holders(start..start + size + 1);
    let ranges = Vec::from_iter(pieces.into_iter().map(|(range, _)| range));
    assert_eq!(
        ranges,
        [start..start + size, start + size..start + size + 1]
    );
}

#[test]
fn a_swap_slot_belongs_to_the_page_that_was_written_to_it() {
    let survey = IN_PROGRAM.survey();
    let offset = fact("swapped slot") * 4096 + 100;
    let holders = first_holders(survey.swap_holders(offset..offset + 1));
    assert_eq!(describe(&holders[0]), "process swap live from the anon");
    assert_eq!(holders[0].vaddr, Some(fact("swapped") + 100));

    let all = survey.swap_holders(4096..16 << 20);
    let all = Vec::from_iter(all.iter().map(|(_, holders)| describe(&holders[0])));
    for expected in [
        // The process still maps this file, though the page is in none of its page tables.
        "process swap live /dev/shm/swapped from the data",
        "free swap freed",
    ] {
        assert!(all.iter().any(|it| it == expected), "{expected}: {all:?}");
    }
}

#[test]
fn general_registers_are_the_kernels_during_a_system_call_but_vector_registers_are_not() {
    for (machine, bank, owner) in [
        (&IN_PROGRAM, RegisterBank::General, Owner::Process),
        (&IN_SYSTEM_CALL, RegisterBank::General, Owner::Kernel),
        (&IN_SYSTEM_CALL, RegisterBank::Vector, Owner::Process),
    ] {
        let holder = machine.survey().register_holder(0, bank);
        let expected = (Some(owner), Some(fact("pid") as u32), Some(State::Live));
        assert_eq!((holder.owner, holder.pid, holder.state), expected);
    }
}
