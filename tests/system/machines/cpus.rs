//! Several CPUs: whose registers and caches hold a copy, and who chooses the turns.

use std::process::Command;

use linger_support::rig::Rig;
use linger_support::{Answer, PASSWORD};

use super::LARGEST;

#[test]
fn a_task_that_moves_leaves_its_registers_behind_and_each_copy_names_its_cpu() {
    let mut rig = Rig::new(&["move_between_cpus"]);
    rig.step("snapshot = 'moved', on_call = 'asm_exc_int3'");
    rig.step("run = 'move_between_cpus', stdin = '{{password}}'");
    // Each message is freed to the list of the CPU that it is on.
    for cpu in [2, 6] {
        let send = r#"my $queue = msgget 0, 0600; msgsnd $queue, pack("l! a*", 1, <STDIN>), 0; msgctl $queue, 0, 0"#;
        rig.filter(
            &cpu.to_string(),
            &format!("taskset -c {cpu} perl -e '{send}'"),
        );
        rig.snapshot(&cpu.to_string());
    }
    rig.play(LARGEST);

    let site = &rig.site;
    let left = "snapshot = 'moved' AND place = 'register' AND region LIKE '_mm13'";
    assert_eq!(site.whole_copies(PASSWORD.as_bytes(), left), 1);
    let facts = "concat_ws(' ', cpu, writer_cpu, owner, state, writer)";
    assert_eq!(
        site.value::<String>(&format!("SELECT {facts} FROM residue WHERE {left}")),
        "3 3 kernel freed main"
    );
    let release =
        "SELECT cpu || ' ' || writer_cpu FROM releases WHERE kind = 'free' AND task LIKE 'move%'";
    assert_eq!(site.value::<String>(release), "1 3");

    let messages = "SELECT DISTINCT writer_cpu || ' ' || state FROM residue
                    WHERE snapshot = '' || writer_cpu AND readable AND stack LIKE '%load_msg%' ORDER BY 1";
    assert_eq!(site.column::<String>(messages), ["2 freed", "6 freed"]);
    site.assert_readable_bytes_are_accounted_for();
    assert_eq!(site.losses(), [""; 0]);

    site.linger(&["dump", "--at", "moved", "-o", "core"])
        .expect(0);
    let notes = Answer::of(Command::new("readelf").arg("-n").arg(site.path("core")));
    assert_eq!(notes.stdout.matches("NT_PRSTATUS").count(), 8);
}

#[test]
fn the_seed_chooses_the_turns_and_a_running_thread_keeps_its_registers_and_stack() {
    let mut rig = Rig::new(&[]);
    // Two CPUs append to one file for a while, and then spin with the secret in hand.
    rig.step(r#"run = """s=$(cat); for cpu in 1 2; do taskset -c $cpu perl -e '$| = 1; my $secret = shift;
        print '$cpu' for 1..300; my $copy; substr $copy, 0, 16, $secret while 1' "$s" >>/run/turns 2>&1 & done
        sleep 0.15; cksum /run/turns""", stdin = '{{password}}'"#);
    rig.snapshot("end");
    let site = &rig.site;
    let turns = ["1", "1", "2"].map(|seed| {
        site.play_in_one_mode(&rig.scenario(LARGEST), &["--seed", seed]).expect(0);
        site.value::<String>("SELECT output FROM steps JOIN runs ON run = name WHERE output != '' ORDER BY runs.seq DESC LIMIT 1")
    });
    assert!(turns[0] == turns[1] && turns[1] != turns[2], "{turns:?}");
    let holders = "SELECT DISTINCT cpu || ' ' || process FROM residue WHERE place = 'register' AND process = 'perl' ORDER BY 1";
    assert_eq!(site.column::<String>(holders), ["1 perl", "2 perl"]);
    assert_eq!(
        site.bytes("process = 'perl' AND region = 'stack' AND state = 'unknown'"),
        0
    );
}
