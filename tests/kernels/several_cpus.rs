//! The defences on several of linger's CPUs, and with virtio.

use linger_support::rig::Rig;
use linger_support::{KERNEL_PATHS, LARGEST_MACHINE, Site, secure_kernel};

/// Gives the regions that still have the secret, 6 seconds after it has been on CPUs that then idle or
/// go offline.
fn left_after_migrations(kernel_arguments: &str) -> Vec<String> {
    let mut rig = Rig::new(&["move_between_cpus"]);
    // Nothing else may run on the other CPUs, or it would overwrite their registers.
    rig.run("taskset -p 1 $PPID");
    rig.run("taskset -c 2 nc -l -p 7 -e sh -c 'head -c 16 >/dev/null' >/dev/null 2>&1 & sleep 0.2");
    rig.step("send = '{{password}}', port = 7");
    rig.step("run = 'move_between_cpus', stdin = '{{password}}'");
    rig.run("echo 0 >/sys/devices/system/cpu/cpu2/online");
    rig.step("sleep = '6s'");
    rig.snapshot("end");
    let machine =
        format!("cpus = 4\ndisk = 'virtio'\nnic = 'virtio'\nappend = '{kernel_arguments}'");
    (rig.site
        .play_in_one_mode(&rig.scenario(&machine), &["--kernel", secure_kernel()]))
    .expect(0);
    let cpus = "SELECT count(DISTINCT cpu) FROM flows WHERE cpu >= 2";
    assert_eq!(
        (rig.site.value::<i64>(cpus), rig.site.losses()),
        (2, vec![])
    );
    rig.site
        .column("SELECT DISTINCT iif(place = 'ram', region, place) FROM residue WHERE recoverable")
}

#[test]
fn on_secure_a_task_that_migrates_and_a_cpu_that_goes_offline_leave_nothing() {
    assert_eq!(left_after_migrations(""), [""; 0]);
}

#[test]
#[ignore = "boots another machine; it is the counterpart of the test above"]
fn without_their_parts_an_idle_cpu_and_the_cards_buffers_keep_the_secret() {
    let left = left_after_migrations("secure_dealloc.registers=0 secure_dealloc.packets=0");
    assert!(
        ["register", "socket"]
            .iter()
            .all(|it| left.contains(&it.to_string())),
        "{left:?}"
    );
}

#[test]
#[ignore = "slow; the test of a task that migrates is its short form"]
fn on_secure_the_largest_machine_leaves_nothing_and_kefence_works() {
    let check = |scenarios: &[&str]| {
        let (site, kernel) = (Site::new(), ["check", "--kernel", secure_kernel()]);
        site.linger(&[&kernel[..], scenarios, &LARGEST_MACHINE].concat())
            .expect(0);
        site
    };
    crate::kefence::assert_each_setting_reports_its_bugs(&check(&["kefence"]));
    let site = check(&KERNEL_PATHS);
    let passed =
        "SELECT count(DISTINCT run) FROM checks WHERE expect = 'none' AND verdict = 'pass'";
    assert!(site.value::<usize>(passed) >= KERNEL_PATHS.len());
}
