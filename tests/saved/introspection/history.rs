//! Tenancies are taken in the earlier machine, as they would be during a store, and are compared
//! with the holders in the later one. A tenancy that is applied to another page than its own
//! stands for a page that has changed hands.

use linger_introspection::{LastWrite, PhysAddr, Tenancies, VirtAddr};
use linger_records::{Holder, State};

use super::{describe, first_holders, marked};
use crate::machines::{IN_PROGRAM, IN_SYSTEM_CALL, fact};

struct Store {
    tenancies: Tenancies,
    write: LastWrite,
    physical: u64,
}

impl Store {
    fn new(physical: u64, vaddr: u64) -> Self {
        let machine = &*IN_SYSTEM_CALL;
        let mut tenancies = Tenancies::new(machine.kernel.clone());
        let write = LastWrite {
            tenancy: tenancies.take(
                &machine.ram,
                &machine.cpu,
                PhysAddr(physical),
                VirtAddr(vaddr),
            ),
            task: machine.inspector().task(),
            start: Some(PhysAddr(physical)),
        };
        Self {
            tenancies,
            write,
            physical,
        }
    }

    fn to_object(name: &str) -> Self {
        Self::new(fact(&format!("{name} physical")), fact(name))
    }

    fn to_mark(name: &str, region: &str) -> Self {
        let (physical, holder) = marked(name, &[region]);
        Self::new(physical, holder.vaddr.unwrap())
    }

    fn holder_then(&self) -> String {
        let (survey, address) = (IN_PROGRAM.survey(), PhysAddr(self.physical));
        describe(&survey.holder_then(address, &self.write, &self.tenancies))
    }

    fn holder_now(&self, at: u64) -> Holder {
        let survey = IN_PROGRAM.survey();
        first_holders(survey.holders_since(at..at + 1, &self.write, &self.tenancies)).remove(0)
    }
}

#[test]
fn a_store_to_a_process_knows_its_region() {
    for (name, expected) in [
        ("allocated", "process heap"),
        ("arena-allocated", "process heap"),
        ("stack", "process stack"),
        ("anon", "process anon"),
        ("bss", "process data /usr/bin/objects"),
        ("file", "process data /root/mapped"),
    ] {
        let store = Store::to_object(name);
        assert_eq!(store.holder_then(), expected, "{name}");
        assert_eq!(store.holder_now(store.physical).state, Some(State::Live));
    }
}

#[test]
fn an_unmapped_page_keeps_its_last_owner() {
    let store = Store::to_object("unmapped");
    let holder = store.holder_now(store.physical);
    assert_eq!(describe(&holder), "free anon freed");
    assert_eq!(holder.pid, Some(fact("pid") as u32));
    assert_eq!(holder.vaddr, Some(fact("unmapped")));
}

#[test]
fn a_page_that_went_from_a_process_to_the_kernel_is_reused() {
    let holder = Store::to_object("allocated").holder_now(marked("pipe", &["kernel pipe"]).0);
    assert_eq!(holder.state, Some(State::Reused));
    let left_by = format!("left by the heap of objects ({})", fact("pid"));
    assert!(describe(&holder).ends_with(&left_by), "{holder:?}");
}

#[test]
fn a_pipes_page_is_reused_only_once_another_pipe_has_it_and_not_as_its_data() {
    let store = Store::to_mark("pipe", "kernel pipe");
    let (inode, pid) = (fact("pipe inode"), fact("pid"));
    let expected = format!("kernel pipe pipe:[{inode}]; written by objects ({pid})");
    assert_eq!(store.holder_then(), expected);
    assert_eq!(store.holder_now(store.physical).state, Some(State::Live));
    // A page gets into the unread data of another pipe, or of a socket, by `splice`.
    for (name, region, state) in [
        ("drained-pipe", "kernel pipe", State::Reused),
        ("other-pipe", "kernel pipe", State::Live),
        ("tcp", "kernel socket", State::Live),
    ] {
        let holder = store.holder_now(marked(name, &[region]).0);
        assert_eq!(holder.state, Some(state), "{name}");
    }
}

#[test]
fn a_slab_page_is_reused_only_once_another_cache_has_it() {
    let store = Store::to_mark("message", "kernel slab:");
    assert_eq!(store.holder_now(store.physical).state, Some(State::Live));
    let in_other_cache = marked("unix", &["in slab:"]).0;
    assert_eq!(store.holder_now(in_other_cache).state, Some(State::Reused));
}

#[test]
fn a_copy_that_began_before_its_chunk_was_left_in_an_earlier_one() {
    let mut store = Store::to_object("allocated");
    assert!(
        store.physical % 4096 >= 16,
        "the chunk must not start its page"
    );
    store.write.start = Some(PhysAddr(store.physical - 16));
    let holder = store.holder_now(store.physical);
    assert_eq!(holder.state, Some(State::Reused));
    assert!(describe(&holder).ends_with("left in an earlier chunk"));
}
