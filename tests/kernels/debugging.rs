//! Tests `linger dump` with the real drgn, and `linger debug` with the real gdb, on a kernel with DWARF.

use std::os::unix::fs::MetadataExt;

use linger_support::{PASSWORD, ROOT, Site, need_host_packages, secure_kernel};

/// Plays a scenario in which the module `keeper` keeps the secret, with `check`.
fn run_with_the_module() -> Site {
    let site = Site::new();
    site.write(
        "keep.toml",
        format!(
            "steps = [{{ run = 'cat >/sys/module/keeper/parameters/keep', stdin = '{{{{pw}}}}' }}, {{ snapshot = 'a' }}]
             checks = [{{ at = 'a', expect = 'some' }}]
             secrets.pw = '{PASSWORD}'"
        ),
    );
    let module = format!("{ROOT}/tests/kernels/keeper");
    (site.linger(&[
        "check",
        "keep.toml",
        "--kernel",
        secure_kernel(),
        "--module",
        &module,
    ]))
    .expect(0);
    site
}

#[test]
fn drgn_opens_the_core_of_the_machine() {
    need_host_packages(&["python3-drgn"]);
    let site = run_with_the_module();
    let address: i64 =
        site.value("SELECT min(address) FROM residue WHERE detail LIKE '%kept_in_data%'");
    let script = format!("{ROOT}/tests/kernels/read_core.py {address}");
    (site.dump_and_open(&["--at", "a", "-o", "vmcore"], &script))
        .says("task 2: kthreadd")
        .says("module: keeper")
        .says(&format!("bytes: {PASSWORD}"));
    assert_eq!(
        site.path("vmcore").metadata().unwrap().mode() & 0o777,
        0o600
    );
}

#[test]
#[ignore = "gdb takes long to read a kernel's DWARF"]
fn gdb_has_the_lines_and_the_variables_of_the_kernel_and_of_a_module() {
    let site = run_with_the_module();
    let row: i64 = site.value("SELECT min(id) FROM residue WHERE detail LIKE '%kept_in_data%'");
    site.assert_gdb_says(
        &[&row.to_string()],
        &[
            (
                "bt",
                &[
                    "keep (",
                    "keeper.c:",
                    "vfs_write",
                    "fs/read_write.c:",
                    "do_syscall_64",
                ],
            ),
            ("frame function keep", &["memcpy(kept_in_data"]),
            ("finish", &[]),
            ("print kept_in_data", &[PASSWORD]),
            ("print init_task.comm", &["swapper"]),
        ],
    );
}
