//! A plain search of a machine's RAM and disks for data that its programs have done with.

use std::collections::BTreeSet;
use std::io::Read;

use linger_support::without_secure_deallocation;
use memchr::memmem;

use super::assert_quiet;
use super::qemu::Machine;

/// The places of `leave_markers.c` that every kernel has. Only the first is still in use.
pub const PLACES: &str = "in_use swapped unmapped killed dead_frame tmpfs_file ramfs_file \
    open_pipe open_pty unix_socket tcp_socket message_queue";
const PREFIX: &str = "#marker:";

/// The last CPU goes offline while pages still wait in its pool.
fn markers_left(machine: &Machine, places: &str) -> BTreeSet<String> {
    let mut remains = machine.run(&format!(
        "echo 1000 >/proc/sys/vm/secure_dealloc_deadline_ms
         leave_markers {places}
         echo 0 >/sys/devices/system/cpu/cpu{}/online
         sleep 5",
        machine.cpus - 1
    ));
    assert_quiet(&remains);
    let mut found = BTreeSet::new();
    for memory in &mut remains.memories {
        let mut bytes = Vec::new();
        memory.read_to_end(&mut bytes).unwrap();
        for at in memmem::find_iter(&bytes, PREFIX) {
            let rest = &bytes[at + PREFIX.len()..];
            let is_here = |place: &&str| rest.starts_with(format!("{place}#").as_bytes());
            found.extend(places.split(' ').find(is_here).map(str::to_owned));
        }
    }
    found
}

#[track_caller]
pub fn assert_only_wiping_removes_them(machine: Machine, places: &str) {
    let machine = machine.with_program(&["kernels/real_machine/guest/leave_markers"]);
    assert_eq!(markers_left(&machine, places), ["in_use".into()].into());
    let machine = machine.with_arguments(&without_secure_deallocation());
    assert_eq!(
        markers_left(&machine, places),
        places.split(' ').map(str::to_owned).collect()
    );
}
