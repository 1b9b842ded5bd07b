//! Tests a user's own kernel: its patches, options, modules and binary images.

use std::fs;
use std::path::PathBuf;

use linger_guest_images::{GuestSpec, KernelSource, KernelSpec, Linux};
use linger_support::{Answer, PASSWORD, Site, without_secure_deallocation};

use crate::{ROOT, cache, shell};

#[track_caller]
fn assert_refused(answer: Answer, words: &[&str]) {
    let stderr = answer.expect(2).stderr;
    assert!(words.iter().all(|it| stderr.contains(it)), "{stderr}");
}

#[test]
fn a_patch_or_an_option_that_cannot_work_is_named() {
    let site = Site::new();
    let on_secure =
        |option, file| site.linger(&["run", "pipe", "--kernel", "secure", option, file]);
    site.write(
        "stale.patch",
        "--- a/fs/pipe.c\n+++ b/fs/pipe.c\n@@ -7,1 +7,1 @@\n-no such line\n+other\n",
    );
    assert_refused(
        on_secure("--patch", "stale.patch"),
        &[
            "stale.patch does not apply",
            "fs/pipe.c",
            "Hunk #1 FAILED",
            "-no such line",
        ],
    );
    for (fragment, words) in [
        (
            "CONFIG_NE2K_PCI=n\nCONFIG_DEBUG_INFO_BTF=n",
            "CONFIG_NE2K_PCI=y, CONFIG_DEBUG_INFO_BTF=y",
        ),
        ("CONFIG_DEBUG_MV=y", "CONFIG_DEBUG_MV=y came out as n"),
    ] {
        site.write("my.config", fragment);
        assert_refused(on_secure("--kernel-config", "my.config"), &[words]);
    }
    assert!(!site.path("linger.db").exists());
}

#[test]
fn a_module_is_built_and_loaded_and_loops_in_the_kernel_give_unknown() {
    let scenario = format!(
        "steps = [
           {{ run = 'cat >/sys/module/keeper/parameters/keep', stdin = '{{{{pw}}}}' }},
           {{ snapshot = 'whole' }},
           {{ run = 'busybox mkfifo /run/p; cat >/run/x; perl -e \"open F, q(/run/x); <F>; sleep\" >/dev/null 2>&1 & sleep 1', stdin = '{{{{pw}}}}' }},
           {{ snapshot = 'corrupt', on_call = 'si_meminfo' }},
           {{ run = 'echo 1 >/sys/module/keeper/parameters/corrupt' }},
           {{ snapshot = 'mended' }},
         ]
         secrets.pw = '{PASSWORD}'"
    );
    let (site, module) = (Site::new(), format!("{ROOT}/tests/kernels/keeper"));
    let leaky = without_secure_deallocation();
    site.play(
        &scenario,
        &[
            "--kernel", "secure", "--append", &leaky, "--module", &module,
        ],
    )
    .expect(0);

    let states = |snapshot| {
        site.column::<String>(&format!(
            "SELECT state FROM residue WHERE snapshot = '{snapshot}' AND region = 'slab:keeper'
             AND caller = 'keep' ORDER BY 1"
        ))
    };
    assert_eq!(states("whole"), ["freed", "live"]);
    assert_eq!(states("corrupt"), ["unknown", "unknown"]);
    assert_eq!(
        site.bytes("snapshot = 'whole' AND detail = 'kept_in_data+0x0; module keeper'"),
        16
    );

    // While the kernel's lists are corrupt, Perl's copies may lose their process but not get another.
    let perls = "SELECT address FROM residue WHERE snapshot = 'mended' AND process = 'perl' AND owner = 'process'";
    let names: Vec<Option<String>> = site.column(&format!(
        "SELECT DISTINCT process FROM residue WHERE snapshot = 'corrupt' AND address IN ({perls})"
    ));
    assert!(
        names == [None] || names == [Some("perl".to_owned())],
        "{names:?}"
    );
}

fn built(source: KernelSource) -> linger_guest_images::Guest {
    let kernel = KernelSpec {
        source,
        ..KernelSpec::default()
    };
    let packages = Vec::new();
    linger_guest_images::build(&cache(), &GuestSpec { packages, kernel }).unwrap()
}

#[test]
fn a_bzimage_and_a_package_run_and_another_kernels_vmlinux_is_refused() {
    let (site, secure) = (Site::new(), built(KernelSource::Secure(Linux::Stable)));
    let text = |path: PathBuf| path.into_os_string().into_string().unwrap();
    let (image, vmlinux) = (text(secure.kernel), text(secure.vmlinux));
    site.linger(&[
        "check",
        "pipe",
        "--kernel",
        &image,
        "--vmlinux",
        &vmlinux,
        "--name",
        "image",
    ])
    .expect(0);

    site.write("package/boot/vmlinuz-1", fs::read(&image).unwrap());
    let control = "Package: linux-image-1\nVersion: 1\nArchitecture: amd64\nMaintainer: linger\nDescription: a kernel\n";
    site.write("package/DEBIAN/control", control);
    shell(&site, "dpkg-deb -Znone --build package kernel.deb");
    site.linger(&[
        "check",
        "pipe",
        "--kernel",
        "kernel.deb",
        "--name",
        "package",
    ])
    .expect(0);

    // Both have the series, and so answer to the checks for `secure`. Only one has DWARF.
    assert_eq!(
        site.value::<i64>("SELECT count(*) FROM checks WHERE verdict = 'pass'"),
        4
    );
    let with_lines = "SELECT DISTINCT run FROM residue WHERE source_line IS NOT NULL";
    assert_eq!(site.column::<String>(with_lines), ["image"]);

    let stranger = text(built(KernelSource::default()).vmlinux);
    let answer = site.linger(&["run", "pipe", "--kernel", &image, "--vmlinux", &stranger]);
    assert_refused(answer, &["is not the vmlinux"]);
    assert_refused(
        site.linger(&["run", "pipe", "--kernel", &vmlinux]),
        &["goes to --vmlinux"],
    );
}
