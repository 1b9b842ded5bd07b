//! Plays the built-in scenarios about the kernel's paths, and checks who holds and who wrote each copy.
//!
//! `other_kernels` runs these tests on more kernels, so they name only what all of them have.

use linger_support::{Site, kernel_under_test};

/// A scenario, one of its snapshots, the start of a copy's "owner region state path detail", and some
/// functions on the stack that wrote it. `%` stands for any text.
type Copy = (&'static str, &'static str, &'static str, &'static str);

/// A scenario, the start of a release's "kind region", and some functions on the stack that freed it.
type Release = (&'static str, &'static str, &'static str);

const FROM_PROGRAM: &str = "do_syscall_64 < entry_SYSCALL_64_after_hwframe < %write";

#[rustfmt::skip]
const IN_BUFFERS: [Copy; 18] = [
    ("pipe", "held", "kernel pipe live pipe:[%]: unread", "pipe_write%vfs_write"),
    ("pipe", "held", "free pipe freed pipe:[", FROM_PROGRAM),
    ("pipe", "after", "kernel pipe freed pipe:[%]: cached page", "pipe_write"),
    ("unix-socket", "held", "kernel socket live UNIX-STREAM: receive queue", FROM_PROGRAM),
    ("unix-socket", "after", "kernel slab:% freed object", "unix_stream_sendmsg"),
    ("tcp", "held", "kernel socket live TCP: receive queue", "tcp_sendmsg"),
    ("tcp", "after", "kernel socket freed page fragments for sending", "tcp_sendmsg"),
    ("udp", "held", "kernel socket live UDP: receive queue", "ne2k_pci_block_input%asm_common_interrupt"),
    ("udp", "after", "kernel slab:% freed object", "ne2k_pci_block_input"),
    ("message-queue", "held", "kernel slab:%-64 live object%+0x30", "load_msg < do_msgsnd"),
    ("message-queue", "after", "kernel slab:%-64 freed object%+0x30", "load_msg < do_msgsnd"),
    ("tmpfs", "held", "file page-cache live /dev/shm/secret offset 0; tmpfs", FROM_PROGRAM),
    ("tmpfs", "after", "free page-cache freed /dev/shm/secret offset 0", "generic_perform_write"),
    ("swap", "held", "process swap %from the heap", "pipe_read"),
    ("swap", "after", "free swap freed", "pipe_read"),
    ("serial-login", "held", "kernel tty live ttyS0: read buffer", "flush_to_ldisc%ret_from_fork"),
    ("serial-login", "after", "kernel tty freed ttyS0: echo buffer", "echo_char"),
    ("serial-login", "after", "kernel tty freed ttyS0: transmit buffer", "uart_put_char"),
];

const FROM_BUFFERS: [Release; 5] = [
    ("pipe", "pages pipe", "free_pipe_info"),
    ("unix-socket", "slab slab:", "unix_stream_recvmsg"),
    ("message-queue", "slab slab:%-64", "kfree < free_msg"),
    ("tmpfs", "pages page-cache", "shmem_evict_inode"),
    ("swap", "pages heap", "exit_mmap"),
];

#[rustfmt::skip]
const IN_PROCESSES_AND_FILES: [Copy; 14] = [
    ("keyboard", "held", "kernel tty live tty1: read buffer", "n_tty_receive"),
    ("argv-env", "held", "process stack live arguments", "copy_strings"),
    ("argv-env", "held", "process stack live environment", "copy_strings"),
    ("dead-stack", "held", "process stack dead-stack", ""),
    ("sigkill", "held", "process heap live chunk", "pipe_read"),
    ("sigkill", "held", "kernel saved-registers live pt_regs", "entry_SYSCALL_64"),
    ("sigkill", "held", "kernel saved-registers live x87 and vector", "__switch_to"),
    ("sigkill", "after", "kernel slab:task_struct freed", "__switch_to"),
    ("sigkill", "after", "free heap freed", "pipe_read"),
    ("random-seed", "held", "kernel data live input_pool+", FROM_PROGRAM),
    ("core-dump", "after", "file file live /root/core", ""),
    ("shred", "held", "file page-cache live /root/secret offset 0", FROM_PROGRAM),
    ("shred", "after", "kernel journal", ""),
    ("warm-reboot", "held", "process heap live", "pipe_read"),
];

fn assert_found(copies: &[Copy], releases: &[Release]) {
    let mut scenarios = Vec::from_iter(copies.iter().map(|it| it.0));
    scenarios.dedup();
    let site = Site::new();
    let kernel = kernel_under_test().unwrap_or("debian".into());
    site.linger(
        &[
            &["check", "--jobs", "1", "--kernel", &kernel],
            &scenarios[..],
        ]
        .concat(),
    )
    .expect(0);

    let mut missing = Vec::new();
    let mut expect = |all: String, start: &str, functions: &str| {
        let wanted =
            format!("SELECT count(*) FROM ({all}) WHERE line LIKE '{start}% by %{functions}%'");
        if site.value::<i64>(&wanted) == 0 {
            let lines = site.column::<String>(&all).join("\n");
            missing.push(format!("no `{start}` by `{functions}` in\n{lines}"));
        }
    };
    let of = |scenario| format!("run IN (SELECT name FROM runs WHERE scenario = '{scenario}')");
    for (scenario, snapshot, holder, functions) in copies {
        let all = format!(
            "SELECT concat_ws(' ', owner, region, state, path, detail, 'by ', stack) AS line
             FROM residue WHERE {} AND snapshot = '{snapshot}' AND secret_bytes = 16",
            of(scenario)
        );
        expect(all, holder, functions);
    }
    for (scenario, kind, functions) in releases {
        let line = "concat_ws(' ', kind, region, 'by', freed_by) AS line";
        expect(
            format!("SELECT {line} FROM releases WHERE {}", of(scenario)),
            kind,
            functions,
        );
    }
    assert!(missing.is_empty(), "{}", missing.join("\n\n"));

    let unknown = "SELECT run || ' ' || snapshot FROM residue WHERE readable AND owner = 'unknown'";
    assert_eq!(site.column::<String>(unknown), [""; 0]);
    // Hashing a password makes the flow log sample its writers.
    let mut losses = site.losses();
    losses.retain(|it| !it.contains("derived bytes were sampled"));
    assert_eq!(losses, [""; 0]);
}

#[test]
fn copies_in_the_kernels_buffers_have_their_owners_writers_and_releases() {
    assert_found(&IN_BUFFERS, &FROM_BUFFERS);
}

#[test]
fn copies_in_processes_and_files_have_their_owners_writers_and_releases() {
    let releases = [("sigkill", "pages heap", "exit_mmap")];
    assert_found(&IN_PROCESSES_AND_FILES, &releases);
}
