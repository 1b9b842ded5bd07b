//! Machines other than the default one. Most tests share the largest, since each machine needs a boot.

mod compression;
mod cpus;
mod models;
mod sleep;
mod virtio;

use linger_support::{KERNEL_PATHS, LARGEST_MACHINE, Site};

use crate::replay::while_the_host_is_busy;

/// The rest of a rig's `[guest]` table.
const LARGEST: &str = "cpus = 8\ncpu = 'max'\ndisk = 'virtio'\nnic = 'virtio'\nswap_mib = 256";

#[test]
#[ignore = "slow; the other tests on this machine are its short form"]
fn the_kernel_paths_pass_on_the_largest_machine_and_a_busy_host_changes_no_row() {
    let arguments = [&["check"][..], &KERNEL_PATHS, &LARGEST_MACHINE].concat();
    let (calm, busy) = (Site::in_both_modes(), Site::new());
    calm.linger(&arguments).expect(0);
    while_the_host_is_busy(|| busy.linger(&arguments)).expect(0);
    let rows = "SELECT concat_ws(' ', run, snapshot, place, address, hex(tags), written_ns, writer_cpu) FROM residue";
    assert_eq!(calm.column::<String>(rows), busy.column::<String>(rows));
    assert_eq!(calm.bytes("readable AND owner = 'unknown'"), 0);
    let mut losses = calm.losses();
    losses.retain(|it| !it.contains("derived bytes were sampled"));
    assert_eq!(losses, [""; 0]);
}

#[test]
fn a_combination_that_cannot_work_is_refused_by_name() {
    let site = Site::new();
    for (options, refusal) in [
        (&["--cpus", "9"][..], "9 is not in 1..=8"),
        (&["--cpu", "sse3"], "unknown CPU model `sse3`"),
        (
            &["--cpu", "max", "--cpu", "sse2"],
            "only `linger check` takes more than one --cpu",
        ),
        (
            &["--cpu", "sse2", "--layer", "shreds"],
            "needs protection keys",
        ),
    ] {
        site.linger(&[&["run", "pipe"], options].concat())
            .expect(2)
            .says(refusal);
    }
    let without_swap = "steps = [{ suspend = 'disk', asleep = 'off' }]\nsecrets.a = 'Zq7vK2xW'";
    site.play(without_swap, &[])
        .expect(2)
        .says("writes its image to swap, and this guest has none");
}
