//! Code that linger's tests and benchmarks share.
//!
//! A test that boots a guest makes a [`Site`], runs the `linger` command in it, and then queries
//! the store. To check the exact tags that a guest's program leaves, it uses a [`rig::Rig`]. A test
//! that needs a store but no guest takes its runs from [`made_up`].

mod answer;
pub mod bench;
mod gdb;
mod host;
pub mod images;
pub mod jdk;
pub mod made_up;
mod modes;
mod other_kernels;
pub mod rig;
mod rows;
pub mod shred_examples;
mod site;

use std::sync::LazyLock;

pub use answer::Answer;
pub use host::{ROOT, ask, cache, compile, linger_path, need_host_packages, scratch_folder};
pub use other_kernels::{assert_tests_pass_on, kernel_under_test};
pub use site::Site;

/// The secret of most tests, and of the built-in scenarios.
pub const PASSWORD: &str = "Zq7vK2xW9pLm4RtY";

/// The guest packages of the scenarios in `examples/debian`. Each distinct list of packages costs a
/// cold cache another installation of Debian, so a test that needs one of these asks for them all.
pub const COMMON_TOOLS: &str = "['curl', 'gpg', 'gpg-agent', 'openssh-client', 'openssl', 'sudo']";

/// The built-in scenarios about the paths that a secret takes through the kernel.
pub const KERNEL_PATHS: [&str; 16] = [
    "argv-env",
    "core-dump",
    "dead-stack",
    "keyboard",
    "message-queue",
    "pipe",
    "random-seed",
    "serial-login",
    "shred",
    "sigkill",
    "swap",
    "tcp",
    "tmpfs",
    "udp",
    "unix-socket",
    "warm-reboot",
];

/// The options for the machine that differs most from the default one.
pub const LARGEST_MACHINE: [&str; 8] = [
    "--cpus", "8", "--cpu", "max", "--disk", "virtio", "--nic", "virtio",
];

/// The kernel on which the defences are tested. It is `secure`, unless `LINGER_TEST_SECURE_KERNEL`
/// names another, as `.ci/full` does with `secure-newest`.
pub fn secure_kernel() -> &'static str {
    static NAME: LazyLock<Option<String>> =
        LazyLock::new(|| std::env::var("LINGER_TEST_SECURE_KERNEL").ok());
    NAME.as_deref().unwrap_or("secure")
}

/// Kernel arguments that switch off each part of the secure deallocation series. With them, `secure`
/// is a kernel that linger has compiled, for a test that needs one, and that still leaves residue.
pub fn without_secure_deallocation() -> String {
    let patches = linger_guest_images::series();
    let texts = patches.iter().map(|it| String::from_utf8_lossy(&it.text));
    let switches = texts.filter_map(|text| {
        let part = text.split_once("+PART_SWITCH(")?.1.split_once(',')?.0;
        Some(format!("secure_dealloc.{part}=0"))
    });
    Vec::from_iter(switches).join(" ")
}
