//! The requests that a program makes through `linger.h`.

use linger_introspection::CpuState;
use linger_observers::SnapshotKind::ByProgram;
use linger_observers::{Effect, Event};
use linger_scenario_format::limits;
use linger_scenario_format::script::{Action, Script, Step};

use super::harness::{Answer, Harness, exec, secret};
use crate::machines::{IN_PROGRAM, fact};

const TAINT: u64 = 1;
const DECLARE_PUBLIC: u64 = 2;
const SNAPSHOT: u64 = 3;

fn request(play: &mut Harness, kind: u64, (address, size): (u64, u64), name: &str) -> Answer {
    let words = [kind, address, size].map(u64::to_le_bytes);
    play.write(
        fact("anon"),
        &[words.as_flattened(), name.as_bytes(), &[0]].concat(),
    );
    play.cpu.registers[CpuState::RAX] = fact("anon");
    play.hear(Event::Request)
}

/// The end of a page whose next page is in RAM too.
fn page_boundary() -> u64 {
    (fact("dead-stack") + 1).next_multiple_of(4096)
}

/// Declares a value whose first three bytes lie before [`page_boundary`].
fn declare(play: &mut Harness, name: &str, value: &[u8]) -> Answer {
    let start = page_boundary() - 3;
    play.write(start, value);
    request(play, TAINT, (start, value.len() as u64), name)
}

#[test]
fn a_secret_is_declared_once_and_another_value_gets_a_number() {
    let mut play = Harness::new(&IN_PROGRAM);
    for (name, value) in [("key", b"abcdefgh"), ("key#2", b"12345678")] {
        let effects = declare(&mut play, "key", value).effects();
        assert_eq!(effects, [Effect::Declare(secret(name, value))]);
        declare(&mut play, "key", value).assert_silent();
    }
}

#[test]
fn the_followed_secret_is_tainted_page_by_page_once_tracking_has_begun() {
    let mut play = Harness::playing(&Script::default(), Some("key"));
    let parts = vec![
        play.ram_part(page_boundary() - 3, 3),
        play.ram_part(page_boundary(), 5),
    ];
    assert_eq!(
        declare(&mut play, "key", b"abcdefgh").effects(),
        [
            Effect::Declare(secret("key", b"abcdefgh")),
            Effect::Taint(parts, play.cpu.rip)
        ]
    );
    play.is_tracking = false;
    declare(&mut play, "key", b"abcdefgh").assert_error("no step has sent yet");
}

#[test]
fn watched_values_keep_their_names_and_count_against_the_limit() {
    let script = Script {
        watched: vec![secret("key", b"abcdefgh")],
        ..Script::default()
    };
    let mut play = Harness::playing(&script, None);
    for count in 2..=limits::SECRETS {
        let value = [count as u8; 8];
        let declared = Effect::Declare(secret(&format!("key#{count}"), &value));
        assert_eq!(declare(&mut play, "key", &value).effects(), [declared]);
    }
    declare(&mut play, "more", b"12345678").assert_error("a run has at most");
    declare(&mut play, "key", &[2; 8]).assert_silent();
}

#[test]
fn only_the_resident_part_of_a_range_is_made_public() {
    let (mut play, start) = (Harness::new(&IN_PROGRAM), fact("anon") + 96);
    let effects = request(&mut play, DECLARE_PUBLIC, (start, 5000), "").effects();
    assert_eq!(
        effects,
        [Effect::MakePublic(vec![play.ram_part(start, 4000)])]
    );
}

#[test]
fn snapshots_are_numbered_and_cannot_take_the_name_of_a_steps_own() {
    let script = Script {
        steps: vec![Step {
            action: Action::Exec(Box::new(exec())),
            expect: None,
            timeout: limits::DURATION,
            label: String::new(),
        }],
        ..Script::default()
    };
    let mut play = Harness::playing(&script, None);
    for (asked, taken) in [("a", "a"), ("b", "b"), ("a", "a#2")] {
        request(&mut play, SNAPSHOT, (0, 0), asked).assert_snapshot(taken, ByProgram);
    }
    request(&mut play, SNAPSHOT, (0, 0), "exit").assert_error("own snapshot is named exit");
}

#[test]
fn malformed_requests_are_refused() {
    let (mut play, data) = (Harness::new(&IN_PROGRAM), fact("data"));
    let (long_name, too_many) = (
        "n".repeat(limits::NAME_BYTES + 1),
        limits::SECRET_BYTES as u64 + 1,
    );
    for (kind, range, name, problem) in [
        (4, (data, 8), "key", "later version"),
        (TAINT, (data, 8), "", "a name has"),
        (TAINT, (data, 8), "two words", "a name has"),
        (SNAPSHOT, (0, 0), &long_name, "a name has"),
        (TAINT, (data, 0), "key", "a secret has"),
        (TAINT, (data, too_many), "key", "a secret has"),
        (TAINT, (fact("swapped"), 8), "key", "not all in RAM"),
        (TAINT, (fact("anon"), 4097), "key", "not all in RAM"),
        (TAINT, (fact("bss"), 8), "key", "all zeros"),
        (
            DECLARE_PUBLIC,
            (data, (1 << 30) + 1),
            "",
            "made public at once",
        ),
    ] {
        request(&mut play, kind, range, name).assert_error(problem);
    }
    play.cpu.registers[CpuState::RAX] = fact("unmapped");
    play.hear(Event::Request).assert_error("not in RAM");
}
