//! The owners of the kernel's memory.

use std::collections::BTreeSet;

use linger_introspection::CpuState;
use linger_records::{Holder, Owner, Region, State};

use super::{describe, first_holders, hex, marked, marks};
use crate::machines::{IN_PROGRAM, IN_SYSTEM_CALL, account_file, account_text, fact};

#[test]
fn buffers_are_traced_to_their_pipes_sockets_terminals_and_threads() {
    let pipe = |name| format!("pipe:[{}]", fact(&format!("{name} inode")));
    let thread = format!("thread {}: x87 and vector", fact("thread"));
    for (name, parts) in [
        ("pipe", ["pipe live", &format!("{}: unread", pipe("pipe"))]),
        ("drained-pipe", ["pipe freed", &pipe("drained-pipe")]),
        ("unix", ["socket live", "UNIX: receive queue"]),
        ("udp", ["socket live", "UDP: receive queue"]),
        ("tcp", ["socket live", "TCP: receive queue"]),
        ("pty", ["tty live", "pts0: read buffer"]),
        ("pty", ["tty freed", "ptm0: write buffer"]),
        ("saved-vector", ["saved-registers live", &thread]),
    ] {
        let (_, holder) = marked(name, &parts);
        let expected = (Some(Owner::Kernel), Some(fact("pid") as u32));
        assert_eq!((holder.owner, holder.pid), expected, "{name}");
    }
}

#[test]
fn static_data_has_its_symbol_and_a_slab_object_its_offset() {
    // The domain name is the sixth field of 65 bytes in `struct new_utsname`.
    marked("domain", &["kernel data live init_uts_ns+0x145"]);
    // The text is 100 bytes into a message, which follows the 48 bytes of `struct msg_msg`.
    marked("message", &["kernel slab:", "1k live object", "+0x94"]);
}

#[test]
fn a_large_kmalloc_is_live() {
    marked("large", &["kernel pages live large kmalloc", "32768 bytes"]);
}

#[test]
fn a_freed_object_is_freed_wherever_the_allocator_keeps_it() {
    let survey = IN_PROGRAM.survey();
    let holders =
        marks("freed-message").map(|at| first_holders(survey.holders(at..at + 1)).remove(0));
    let in_slabs = holders.filter(|it| matches!(it.region, Some(Region::Slab(_))));
    let states = Vec::from_iter(in_slabs.map(|it| it.state));
    assert!(states.len() >= 30, "{states:?}");
    assert_eq!(states, vec![Some(State::Freed); states.len()]);
}

#[test]
fn a_kernel_stack_is_live_only_above_its_pointer() {
    let machine = &*IN_SYSTEM_CALL;
    let (survey, pointer) = (machine.survey(), machine.cpu.registers[CpuState::RSP]);
    for (vaddr, state) in [(pointer, "live"), (pointer - 1, "dead-stack")] {
        let address = machine.inspector().translate(vaddr).unwrap().0;
        let holder = &first_holders(survey.holders(address..address + 1))[0];
        assert_eq!(describe(holder), format!("kernel kernel-stack {state}"));
        assert_eq!(
            (holder.pid, holder.vaddr),
            (Some(fact("pid") as u32), Some(vaddr))
        );
    }
}

/// The program copied the flags just before the snapshot, and that itself took some free pages.
#[test]
fn the_owners_of_pages_agree_with_proc_kpageflags() {
    const SLAB: u64 = 1 << 7;
    const BUDDY: u64 = 1 << 10;
    const MAPPED: u64 = 1 << 11;
    const ANONYMOUS: u64 = 1 << 12;
    const NO_PAGE: u64 = 1 << 20;
    const PAGE_TABLE: u64 = 1 << 26;
    const RESERVED: u64 = 1 << 32;

    let (survey, flags) = (IN_PROGRAM.survey(), account_file("kpageflags"));
    let flags = flags.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it));
    let pages = (0..)
        .step_by(4096)
        .zip(flags)
        .filter(|(_, flags)| flags & NO_PAGE == 0);
    let pages = Vec::from_iter(pages.map(|(address, flags)| {
        (
            flags,
            first_holders(survey.holders(address..address + 1)).remove(0),
        )
    }));
    let agree = |flag: u64, is_right: fn(&Holder) -> bool| {
        let flagged = Vec::from_iter(pages.iter().filter(|(flags, _)| flags & flag == flag));
        let right = flagged
            .iter()
            .filter(|(_, holder)| is_right(holder))
            .count();
        let all = flagged.len();
        assert!(
            all > 20 && right * 100 >= all * 95,
            "{flag:#x}: {right} of {all}"
        );
    };
    agree(SLAB, |it| {
        it.owner == Some(Owner::Kernel) && it.region != Some(Region::Pages)
    });
    agree(BUDDY, |it| it.owner == Some(Owner::Free));
    agree(ANONYMOUS | MAPPED, |it| it.owner == Some(Owner::Process));
    agree(PAGE_TABLE, |it| it.region == Some(Region::PageTable));
    // Only two kinds of page may be unknown: the firmware's, above the kernel's last page of RAM,
    // and the later pages of an allocation that is not a compound, which have no flags.
    let is_unknown = |(flags, holder): &(u64, Holder)| {
        holder.owner == Some(Owner::Unknown) && *flags != RESERVED
    };
    for block in pages
        .chunk_by(|_, next| is_unknown(next))
        .filter(|it| it.len() > 1)
    {
        let ((_, first), later) = block.split_first().unwrap();
        assert!(
            block.len().is_power_of_two()
                && first.owner == Some(Owner::Kernel)
                && later.iter().all(|(flags, _)| *flags == 0),
            "{} pages after {first:?}",
            later.len()
        );
    }
    assert!(pages.iter().filter(|it| is_unknown(it)).count() * 20 < pages.len());

    let slabinfo = account_text("slabinfo");
    let caches = BTreeSet::from_iter(pages.iter().filter_map(|(_, it)| match &it.region {
        Some(Region::Slab(cache)) => Some(cache.name()),
        _ => None,
    }));
    assert!(caches.len() > 30, "{caches:?}");
    for cache in caches {
        assert!(slabinfo.contains(&format!("\n{cache} ")), "{cache}");
    }
}

#[test]
fn vmalloc_areas_have_the_callers_that_proc_vmallocinfo_names() {
    let machine = &*IN_SYSTEM_CALL;
    let (survey, inspector) = (machine.survey(), machine.inspector());
    let mut compared = 0;
    for line in account_text("vmallocinfo").lines() {
        let words = Vec::from_iter(line.split_whitespace());
        let start = hex(words[0].split_once('-').unwrap().0);
        let Some(page) = inspector
            .translate(start)
            .filter(|_| line.contains(" pages="))
        else {
            continue;
        };
        let holder = first_holders(survey.holders(page.0..page.0 + 1)).remove(0);
        if holder.region == Some(Region::Vmalloc) {
            let caller = match words[3].strip_prefix('[') {
                Some(module) => format!("module {}", module.trim_end_matches(']')),
                None => words[2].split('+').next().unwrap().to_owned(),
            };
            assert_eq!(
                holder.detail,
                Some(format!("allocated by {caller}")),
                "{line}"
            );
            assert_eq!(holder.vaddr, Some(start), "{line}");
            compared += 1;
        }
    }
    assert!(compared >= 3, "{compared}");
}

#[test]
fn symbols_have_the_addresses_in_proc_kallsyms() {
    let inspector = IN_PROGRAM.inspector();
    let (mut in_image, mut in_modules, mut namesakes) = (0, 0, Vec::new());
    let kallsyms = account_text("kallsyms");
    for line in kallsyms.lines() {
        let (address, found, count) = match Vec::from_iter(line.split_whitespace())[..] {
            [address, _, name] => (address, IN_PROGRAM.kernel.symbol(name), &mut in_image),
            [address, "t" | "T", name, _] => {
                (address, inspector.module_symbol(name), &mut in_modules)
            }
            _ => continue,
        };
        match found.unwrap_or_else(|| panic!("{line}")).start == hex(address) {
            true => *count += 1,
            // Static symbols in different files may share a name.
            false => namesakes.push(line),
        }
    }
    assert!(in_image > 400 && in_modules > 5, "{in_image}, {in_modules}");
    assert!(namesakes.len() * 5 < in_image, "{namesakes:#?}");
    assert_eq!(inspector.module_symbol("no_such_symbol"), None);
}
