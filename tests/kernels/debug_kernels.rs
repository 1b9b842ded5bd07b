//! The defences under lockdep and `DEBUG_VM`. Each test compiles a kernel of its own.

use std::os::unix::fs::symlink;

use linger_support::{PASSWORD, ROOT, Site};

use crate::kefence::{
    NO_WARNING, assert_each_setting_reports_its_bugs, guarded_ext4, patches, with_last_steps,
};
use crate::series::stress;

#[test]
#[ignore = "compiles another kernel; the tests in kefence.rs are its short form"]
fn kefence_alone_and_under_lockdep_reports_the_same() {
    let (site, config) = (Site::new(), format!("{ROOT}/tests/kernels/debug.config"));
    let mut options = vec!["--kernel", "stock", "--kernel-config", &config];
    let patches = patches();
    options.extend(patches.iter().flat_map(|it| ["--patch", it]));
    // A stopped task dies with locks held.
    let no_other_warning = NO_WARNING.replace("dmesg", "dmesg | grep -v 'still has locks held'");
    let scenario = include_str!("../../scenarios/kefence.toml");
    site.write("kefence.toml", with_last_steps(scenario, &no_other_warning));
    symlink(format!("{ROOT}/scenarios/kefence"), site.path("kefence")).unwrap();
    site.linger(&[&["check", "kefence.toml"], &options[..]].concat())
        .expect(0);
    assert_each_setting_reports_its_bugs(&site);

    // That warning switches lockdep off, so here no task is stopped.
    let lockdep_is_content =
        format!("{NO_WARNING}, {{ run = 'grep debug_locks:.*1 /proc/lockdep_stats' }}");
    let scenario = format!(
        "steps = [{{ run = 'modprobe test_kefence && cat >/run/token', stdin = '{{{{a}}}}' }},
                  {{ run = 'commit-bugs test_kefence upper writable', expect = '0 stopped.' }},
                  {{ run = 'commit-bugs test_kefence lower writable', expect = '0 stopped.' }},
                  {{ run = 'dmesg', expect = 'BUG: Kefence' }},
                  {lockdep_is_content}, {{ snapshot = 'a' }}]
         guest.files = 'kefence'
         secrets.a = '{PASSWORD}'"
    );
    site.play(&scenario, &options).expect(0);
    guarded_ext4(&options, &lockdep_is_content);
}

#[test]
#[ignore = "compiles another kernel; the stress test in series.rs is its short form"]
fn the_series_is_harmless_under_debug_vm_and_lockdep() {
    stress(&[
        "--kernel-config",
        &format!("{ROOT}/tests/kernels/debug.config"),
    ]);
}
