//! Small packages are installed in the booted machine.

use linger_support::{PASSWORD, Site};

fn scenario(packages: &str) -> String {
    format!(
        "steps = [
           {{ run = 'dpkg --audit; ! test -e /var/tmp/linger-packages && dpkg -s bc && bc --version', expect = 'Free Software' }},
           {{ exec = ['argon2', 'a-public-salt', '-k', '64'], package = ['argon2'], stdin = '{{{{pw}}}}' }},
         ]
         guest.packages = {packages}
         secrets.pw = '{PASSWORD}'"
    )
}

#[test]
fn a_small_package_needs_no_new_disk_and_no_new_boot() {
    let site = Site::new();
    site.linger(&["check", "pipe", "--name", "bare"]).expect(0);
    // `bc` has a script that runs as it is installed, needs a library, and replaces a command of busybox.
    let first = site
        .play(&scenario("['bc', 'argon2']"), &["--name", "first"])
        .expect(0);
    for stage in ["Installing Debian", "root disk", "Booting", "Checking how"] {
        assert!(!first.stderr.contains(stage), "{}", first.stderr);
    }
    let package = "SELECT package FROM _code_files WHERE path = '/usr/bin/argon2'";
    assert_eq!(site.value::<String>(package), "argon2");
    let inputs = |run: &str| -> String {
        site.value(&format!(
            "SELECT versions ->> 'root-disk-inputs' FROM runs WHERE name = '{run}'"
        ))
    };
    assert!(inputs("first").contains(" bc=") && !inputs("bare").contains(" bc="));
    assert!(
        inputs("bare")
            .split(' ')
            .all(|it| inputs("first").contains(it))
    );

    let text = "steps = [{ run = 'cat', stdin = '{{pw}}' }, { snapshot = 'end' }]
                guest.packages = ['argon2', 'busybox', 'bc', 'bc']
                secrets.pw.random_bytes = 16";
    let again = site.play(text, &[]).expect(0);
    assert!(!again.stderr.contains("packages"), "{}", again.stderr);
}

#[test]
fn packages_that_cannot_be_had_are_bad_input() {
    let site = Site::new();
    for (packages, cause) in [
        ("['awk']", "gawk, mawk"),
        ("['busybox-static']", "Conflicts: busybox"),
        ("['no-such-thing']", "has no package named"),
    ] {
        let said = site.play(&scenario(packages), &[]).expect(2).stderr;
        assert!(said.contains(cause), "{said}");
    }
}
