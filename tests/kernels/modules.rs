//! A binary kernel's own modules, and the user's modules on it.

use linger_support::{PASSWORD, ROOT, Site};

fn assert_modules_load(kernel: &str) {
    let scenario = format!(
        "steps = [
           {{ run = '! grep -E \"^(loop|vfat|dm_crypt) \" /proc/modules' }},
           {{ run = 'modprobe dm-crypt && lsmod', expect = 'dm_mod' }},
           # A device's node and a file system's name each load their module.
           {{ run = 'losetup -f; mount -t vfat /dev/loop0 /mnt; grep ^loop /proc/modules && grep ^vfat /proc/modules' }},
           # So does a kind of socket, but one that no module has does not even start modprobe.
           {{ run = 'perl -e \"socket S, 38, 5, 0 or die\" && grep ^af_alg /proc/modules' }},
           {{ run = 'cd /sbin; mv modprobe real; printf \"#!/bin/sh\\n>/run/asked\" >modprobe; chmod +x modprobe' }},
           {{ run = 'perl -e \"socket S, 16, 3, 9\"; test ! -e /run/asked' }},
           {{ run = 'mount -t nosuchfs none /mnt; mv /sbin/real /sbin/modprobe; test -e /run/asked' }},
           {{ run = 'modprobe no_such_module', stdin = '{{{{pw}}}}', status = 1, expect = 'not found' }},
           {{ snapshot = 'a' }},
         ]
         secrets.pw = '{PASSWORD}'"
    );
    Site::new().play(&scenario, &["--kernel", kernel]).expect(0);
}

fn assert_the_users_module_has_lines(kernel: &str) {
    let scenario = format!(
        "steps = [{{ run = 'cat >/sys/module/keeper/parameters/keep', stdin = '{{{{pw}}}}' }}, {{ snapshot = 'a' }}]
         secrets.pw = '{PASSWORD}'"
    );
    let (site, module) = (Site::new(), format!("{ROOT}/tests/kernels/keeper"));
    site.play(&scenario, &["--kernel", kernel, "--module", &module])
        .expect(0);

    let source = (1..).zip(include_str!("keeper/keeper.c").lines());
    let copies = source.filter(|(_, line)| line.contains("memcpy("));
    let copies = Vec::from_iter(copies.map(|(number, _)| format!("keeper.c:{number}")));
    let lines = site.column::<String>(
        "SELECT DISTINCT file || ':' || line FROM residue JOIN frames USING (flow_id)
         WHERE frames.function = 'keep' ORDER BY 1",
    );
    assert_eq!(lines, copies);
}

#[test]
fn on_debians_kernel_modules_load_on_demand_and_the_users_has_lines() {
    assert_modules_load("debian");
    assert_the_users_module_has_lines("debian");
}

#[test]
fn a_snapshot_can_wait_for_a_function_of_any_module_but_not_for_a_misspelt_one() {
    let scenario = |function: &str| {
        format!(
            "steps = [{{ run = 'modprobe loop' }}, {{ snapshot = 'a', on_call = '{function}' }},
                      {{ run = 'losetup -f; cat >/dev/null', stdin = '{{{{pw}}}}' }}]
             secrets.pw = '{PASSWORD}'"
        )
    };
    let site = Site::new();
    site.play(&scenario("loop_control_ioctl"), &[]).expect(0);
    site.play(&scenario("loop_control_icotl"), &[]).expect(2);
}

#[test]
fn a_version_that_debian_lacks_is_refused_with_those_that_it_has() {
    let answer = Site::new().linger(&["run", "pipe", "--kernel", "debian-6.120"]);
    let stderr = answer.expect(2).stderr;
    assert!(
        stderr.contains("has no Linux 6.120") && stderr.contains(" 6.12."),
        "{stderr}"
    );
}

mod other_kernels {
    #[test]
    #[ignore = "boots three more kernels; the test on Debian's own kernel is its short form"]
    fn modules_load_on_demand() {
        for kernel in ["debian-6.1", "debian-6.18", "newest"] {
            super::assert_modules_load(kernel);
        }
    }

    /// The archive has no headers for 6.18.
    #[test]
    #[ignore = "fetches two more compilers; the test on Debian's own kernel is its short form"]
    fn the_users_module_has_lines() {
        for kernel in ["debian-6.1", "newest"] {
            super::assert_the_users_module_has_lines(kernel);
        }
    }
}
