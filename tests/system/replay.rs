//! The same scenario and seed give the same run, with two secrets, disk traffic and swap.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use linger_support::PASSWORD;
use linger_support::rig::{Rig, whole};

const TOKEN: &str = "hB3nC8dF1gJ5sT0w";

#[test]
fn a_swapping_guest_replays_exactly_on_a_busy_host() {
    let mut rig = Rig::new(&["outgrow_ram"]);
    rig.step("snapshot = 'swapped', on_call = 'asm_exc_int3'");
    rig.filter("from swap", "outgrow_ram");
    // Tracking starts only here in the token's play, which must not change what the guest does.
    rig.step("type = '{{token}}', expect = '{{token}}'");
    rig.run("cp -r /usr/share/common-licenses /root && sync");
    rig.snapshot("end");
    let scenario =
        format!("secrets.token = '{TOKEN}'\n") + &rig.scenario("memory_mib = 128\nswap_mib = 256");

    let site = &rig.site;
    site.play(&scenario, &["--name", "calm"]).expect(0);
    while_the_host_is_busy(|| site.play_in_one_mode(&scenario, &["--name", "busy"])).expect(0);

    for (view, columns) in [
        ("snapshots", "name, guest_ns, instructions"),
        (
            "residue",
            "snapshot, secret, place, address, length, content, tags, form, encoding, owner, pid, region, state",
        ),
    ] {
        let of = |run| format!("SELECT {columns} FROM {view} WHERE run = '{run}'");
        let count = |sql: String| site.value::<i64>(&format!("SELECT count(*) FROM ({sql})"));
        assert!(count(of("calm")) > 0);
        assert_eq!(count(of("calm")), count(of("busy")), "{view}");
        assert_eq!(
            count(format!("{} EXCEPT {}", of("calm"), of("busy"))),
            0,
            "{view}"
        );
    }

    let in_swap = "run = 'calm' AND snapshot = 'swapped' AND place = 'disk' AND region = 'swap'";
    assert!(site.whole_copies(PASSWORD.as_bytes(), in_swap) > 0);
    assert_eq!(rig.kept("from swap"), whole());

    // Each secret has its own rows.
    let exposed = |secret| {
        site.column::<i64>(&format!(
        "SELECT secret_bytes FROM exposure WHERE run = 'calm' AND secret = '{secret}' ORDER BY snapshot = 'end'"
    ))
    };
    assert_eq!(
        (exposed("password"), exposed("token")),
        (vec![16, 16], vec![0, 16])
    );
    assert_eq!(
        site.column::<String>("SELECT DISTINCT secret FROM residue WHERE place = 'vga'"),
        ["token"]
    );
    assert_eq!(
        site.bytes("secret = 'token' AND place = 'disk' AND readable"),
        0
    );
    assert_eq!(site.losses(), [""; 0]);
}

/// Runs `work` while other threads keep every core busy in bursts.
pub fn while_the_host_is_busy<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    (0..5_000_000).for_each(|step| {
                        std::hint::black_box(step);
                    });
                    thread::sleep(std::time::Duration::from_millis(5));
                }
            });
        }
        let outcome = scope.spawn(work).join();
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap()
    })
}

#[test]
fn the_seed_moves_a_programs_heap_though_the_boot_is_shared() {
    let mut rig = Rig::new(&[]);
    rig.filter("kept", "perl -pe 1");
    rig.snapshot("end");
    let heaps = ["1", "1", "2"].map(|seed| {
        rig.site
            .play_in_one_mode(&rig.scenario(""), &["--seed", seed])
            .expect(0);
        let last = "SELECT name FROM runs ORDER BY seq DESC LIMIT 1";
        rig.site.value::<String>(&format!(
            "SELECT min(vaddr) FROM flows WHERE run = ({last}) AND region = 'heap'"
        ))
    });
    assert!(heaps[0] == heaps[1] && heaps[1] != heaps[2], "{heaps:?}");
}
