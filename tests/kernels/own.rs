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
    linger_guest_images::build(
        &cache(),
        &GuestSpec {
            packages,
            kernel,
            ..GuestSpec::default()
        },
    )
    .unwrap()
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

#[test]
fn a_kernel_that_is_split_into_packages_is_joined_from_their_folder() {
    let (site, secure) = (Site::new(), built(KernelSource::Secure(Linux::Stable)));
    let (release, folder) = (&secure.kernel_version, secure.kernel.parent().unwrap());
    // `stale` is a part of another build, and would hide the modules if it were unpacked.
    for (file, part, version) in [
        ("binary", "binary", 2),
        ("image", "image", 2),
        ("modules", "modules", 2),
        ("stale", "modules", 1),
    ] {
        let control = format!(
            "Package: linux-{part}-{release}\nVersion: {version}\nArchitecture: amd64\nMaintainer: linger\nDescription: a part\n"
        );
        site.write(format!("{file}/DEBIAN/control"), control);
    }
    let modules = format!("usr/lib/modules/{release}");
    site.write(
        format!("binary/{modules}/vmlinuz"),
        fs::read(&secure.kernel).unwrap(),
    );
    site.write(format!("stale/{modules}/kernel/drivers/block/loop.ko"), "");
    shell(
        &site,
        &format!(
            "mkdir -p modules/usr/lib/modules alone && cp -a '{}/modules' modules/{modules}
             for part in binary image modules stale; do dpkg-deb -Znone --build $part $part.deb; done
             cp image.deb alone",
            folder.display()
        ),
    );
    let scenario = format!(
        "steps = [{{ run = 'modprobe loop && cat', stdin = '{{{{pw}}}}' }}, {{ snapshot = 'a' }}]
         secrets.pw = '{PASSWORD}'"
    );
    site.play(&scenario, &["--kernel", "image.deb"]).expect(0);
    assert_refused(
        site.play(&scenario, &["--kernel", "alone/image.deb"]),
        &["holds no vmlinuz", "linux-binary and linux-modules"],
    );
}

#[test]
#[ignore = "configures another kernel; the first test is its short form"]
fn a_whole_configuration_is_kept_but_for_what_linger_needs() {
    let (site, secure) = (Site::new(), built(KernelSource::Secure(Linux::Stable)));
    let config = fs::read_to_string(secure.kernel.with_file_name("headers/.config")).unwrap();
    // With its faults mended, this is nearly the configuration of `secure`, so little is compiled.
    let lines = config.lines().filter(|it| !it.contains("SECURE_DEALLOC"));
    let mut mine = Vec::from_iter(lines).join("\r\n");
    for (old, new) in [
        ("CONFIG_NE2K_PCI=y", "# CONFIG_NE2K_PCI is not set"),
        ("CONFIG_KALLSYMS_ALL=y", "# CONFIG_KALLSYMS_ALL is not set"),
        (
            "CONFIG_BLK_DEV_LOOP_MIN_COUNT=8",
            "CONFIG_BLK_DEV_LOOP_MIN_COUNT=3",
        ),
    ] {
        assert!(mine.contains(old), "{old}");
        mine = mine.replace(old, new);
    }
    site.write("mine.config", mine);
    let scenario = format!(
        "steps = [{{ run = 'modprobe loop && test -e /dev/loop2 -a ! -e /dev/loop3 -a -d /sys/module/secure_dealloc && cat', stdin = '{{{{pw}}}}' }},
                  {{ snapshot = 'a' }}]
         secrets.pw = '{PASSWORD}'"
    );
    let play = |kernel, config| {
        site.play(
            &scenario,
            &["--kernel", kernel, "--kernel-dotconfig", config],
        )
    };
    let stderr = play("secure", "mine.config").expect(0).stderr;
    assert!(stderr.contains("KALLSYMS_ALL=y NE2K_PCI=y"), "{stderr}");
    assert_eq!(
        site.value::<String>("SELECT versions ->> 'kernel-dotconfig-changes' FROM runs"),
        "KALLSYMS_ALL=y NE2K_PCI=y"
    );

    assert_refused(
        play("debian", "mine.config"),
        &["need a kernel that linger compiles"],
    );
    site.write("fragment.config", "CONFIG_DEBUG_VM=y");
    assert_refused(
        play("secure", "fragment.config"),
        &["not a whole .config", "--kernel-config"],
    );
}
