//! The releases of the kernel.

use linger_support::{PASSWORD, ROOT, Site, compile, without_secure_deallocation};

use super::{cases, releases};

const SOURCE: &str = include_str!("releaser/releaser.c");
const DEADLINE_NS: i64 = 5_000_000_000;
const ALL: [&str; 12] = [
    "by_cache: slab slab:releaser 16",
    "by_call_rcu: slab slab:kmalloc-128 16",
    "by_free_pages: pages pages 16",
    "by_kfree: slab slab:kmalloc-128 16",
    "by_kfree_rcu: slab slab:kmalloc-64 16",
    "by_large_kfree: pages pages 16",
    "by_vfree: vfree vmalloc 16",
    "in_bulk: slab slab:kmalloc-128 16",
    "in_bulk: slab slab:kmalloc-128 16",
    "irqentry_exit: kernel-stack kernel-stack 16",
    "syscall_exit_to_user_mode: kernel-stack kernel-stack 16",
    "under_link: slab slab:kmalloc-8 8",
];
const OF_STACKS: [&str; 2] = [
    "irqentry_exit: kernel-stack kernel-stack 16",
    "syscall_exit_to_user_mode: kernel-stack kernel-stack 16",
];
/// Where `syscall_exit_to_user_mode` is inline, a system call ends in one of these.
const OTHER_ENDS: [&str; 2] = ["syscall_return_via_sysret", "exit_to_user_mode_loop"];

/// Has the module free the secret in every way, and returns the releases of its copies.
fn play_module(site: &Site, kernel: &str, more: &[&str]) -> Vec<String> {
    let scenario = format!(
        "secrets.pw = '{PASSWORD}'
         steps = [
           {{ run = 'cat >/sys/module/releaser/parameters/release', stdin = '{{{{pw}}}}' }},
           {{ sleep = '12s' }},
           {{ snapshot = 'later' }},
         ]"
    );
    let module = format!("{ROOT}/tests/system/releases/releaser");
    let options = [&["--kernel", kernel, "--module", &module], more].concat();
    site.play(&scenario, &options).expect(0);
    assert_eq!(site.losses(), [""; 0]);
    let functions =
        cases(SOURCE) + " irqentry_exit syscall_exit_to_user_mode " + &OTHER_ENDS.join(" ");
    let mut found = releases(site, &functions, "stack LIKE 'filled%'");
    for end in OTHER_ENDS {
        (found.iter_mut()).for_each(|it| *it = it.replace(end, "syscall_exit_to_user_mode"));
    }
    found.sort();
    found
}

#[test]
fn each_way_to_free_is_one_release_and_the_series_clears_pages_and_stacks_in_time() {
    let site = Site::new();
    // The series has no pool for so large a block, and so zeroes it as it is freed.
    let pooled = ALL
        .into_iter()
        .filter(|it| !it.starts_with("by_large_kfree"));
    assert_eq!(play_module(&site, "secure", &[]), Vec::from_iter(pooled));
    let delays =
        "SELECT cleared_ns - guest_ns FROM releases WHERE stack LIKE 'filled%' AND kind != 'slab'";
    for delay in site.column::<i64>(delays) {
        assert!((0..DEADLINE_NS).contains(&delay), "{delay}");
    }
    let of_interrupt =
        "SELECT detail FROM releases WHERE stack LIKE '%on_interrupt_stack%' AND pid IS NULL";
    assert_eq!(site.column::<String>(of_interrupt), ["for interrupts"]);
    let row = "SELECT freed_by FROM residue WHERE region = 'slab:releaser'";
    assert!(
        site.value::<String>(row)
            .starts_with("kmem_cache_free < by_cache")
    );
}

#[test]
fn a_kernel_that_zeroes_at_the_free_leaves_only_its_stacks() {
    let append = without_secure_deallocation() + " init_on_free=1";
    assert_eq!(
        play_module(&Site::new(), "secure", &["--append", &append]),
        OF_STACKS
    );
}

#[test]
fn debians_kernel_releases_a_message_a_stack_and_the_pages_of_a_process() {
    let site = Site::in_both_modes();
    compile("leave_to_the_kernel", &site.path("program"));
    let secret = format!("pw={PASSWORD}");
    site.linger(&[
        "exec",
        "--secret",
        &secret,
        "--stdin",
        "{{pw}}",
        "./program",
    ])
    .expect(1);
    let found = releases(&site, "free_msg exit_mmap send_name", "NOT in_program");
    // Older kernels have no caches for messages alone.
    let found = Vec::from_iter(found.iter().map(|it| it.replace("kmalloc-cg", "msg_msg")));
    for expected in [
        "free_msg: slab slab:msg_msg-64 16",
        "send_name: kernel-stack kernel-stack 16",
        "exit_mmap: pages data 16",
    ] {
        assert!(found.iter().any(|it| it == expected), "{found:#?}");
    }
    assert_eq!(releases(&site, "", "in_program"), [""; 0]);
    assert_eq!(site.losses(), [""; 0]);
}

/// The archive has no headers for 6.18, so the module cannot be built for it.
mod other_kernels {
    use super::*;

    fn assert_each_free_is_seen_unless_it_zeroes(kernel: &str, also_left: &[&str]) {
        assert_eq!(play_module(&Site::new(), kernel, &[]), ALL);
        let zeroing = ["--append", "init_on_free=1"];
        assert_eq!(
            play_module(&Site::new(), kernel, &zeroing),
            [also_left, &OF_STACKS].concat()
        );
    }

    #[test]
    #[ignore = "it fetches the kernel's headers; the tests on `secure` are its short form"]
    fn each_way_to_free_is_one_release_on_debian() {
        assert_each_free_is_seen_unless_it_zeroes("debian", &[]);
    }

    #[test]
    #[ignore = "it fetches the kernel's headers; the tests on `secure` are its short form"]
    fn each_way_to_free_is_one_release_on_newest() {
        // The object waits in a sheaf, and is not wiped until that is full.
        assert_each_free_is_seen_unless_it_zeroes(
            "newest",
            &["by_kfree_rcu: slab slab:kmalloc-64 16"],
        );
    }

    #[test]
    #[ignore = "it fetches the kernel's headers; the tests on `secure` are its short form"]
    fn each_way_to_free_is_one_release_on_linux_6_1() {
        assert_each_free_is_seen_unless_it_zeroes("debian-6.1", &[]);
    }
}
