//! Whole scripts, played against a mock machine.

mod fuzz;
mod guest;
mod network;
mod tls;

use std::time::Duration;

use guest::{Behaviour, MS, message, play};
use linger_player::Tagged;
use linger_scenario_format::script::{
    Action, Keystroke, Mark, Moment, Occasion, Script, Step, Text,
};
use linger_taint_engine::offset::Offset;
use linger_taint_engine::tag;

/// `Z` stands for a byte of the tracked secret, at the position of its offset, and `Y` for a byte
/// of another secret.
fn text(text: &str) -> Text {
    let mark = |(at, byte)| {
        let secret = b"ZY".iter().position(|&letter| letter == byte)?;
        Some(Mark {
            at,
            secret,
            positions: at..at + 1,
        })
    };
    Text {
        bytes: text.into(),
        marks: text.bytes().enumerate().filter_map(mark).collect(),
    }
}

fn step(action: Action, expect: Option<&str>) -> Step {
    Step {
        action,
        expect: expect.map(Vec::from),
        timeout: Duration::from_secs(5),
        label: "label".into(),
    }
}

fn script(steps: impl Into<Vec<Step>>) -> Script {
    Script {
        steps: steps.into(),
        ..Script::default()
    }
}

fn run(expect: Option<&str>) -> Step {
    step(
        Action::Run {
            command: text("cat Z"),
            stdin: text("YZ"),
            status: 0,
        },
        expect,
    )
}

fn wait(text: &str) -> Step {
    step(Action::Wait(text.into()), None)
}

fn sleep(seconds: u64) -> Step {
    step(Action::Sleep(Duration::from_secs(seconds)), None)
}

fn snapshot(on_return: Option<&str>) -> Step {
    step(
        Action::Snapshot {
            name: "now".into(),
            when: on_return.map(|symbol| Moment {
                process: None,
                occasion: Occasion::Return,
                symbol: symbol.into(),
            }),
        },
        None,
    )
}

fn replying(messages: &[Vec<u8>]) -> Behaviour {
    Behaviour {
        agent_replies: [messages.concat()].into(),
        ..Behaviour::default()
    }
}

fn printing(prints: &[(u64, &str)]) -> Behaviour {
    Behaviour {
        prints: prints
            .iter()
            .map(|&(ms, text)| (ms * MS, text.into()))
            .collect(),
        ..Behaviour::default()
    }
}

#[track_caller]
fn assert_fails(script: Script, behaviour: Behaviour, words: &[&str]) {
    let message = play(script, behaviour).0.unwrap_err();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[test]
fn a_command_carries_the_tags_of_the_tracked_secret_alone() {
    let behaviour = replying(&[message(3, b"Wel"), message(3, b"come"), message(4, &[0; 4])]);
    let (result, record) = play(script([run(Some("Welcome"))]), behaviour);
    assert_eq!(result, Ok(()));
    assert_eq!(record.steps, [0]);
    assert!(record.to_agent[0].bytes.ends_with(b"/sbin/linger-setup"));
    assert_eq!(record.to_agent[1].bytes, message(2, b"\x05\0\0\0cat ZYZ"));
    let tags = [&[0; 16][..], &[tag::of_position(4), 0, tag::of_position(1)]].concat();
    assert_eq!(record.to_agent[1].tags, tags);
}

#[test]
fn a_failed_command_shows_its_output() {
    let exit = |status| replying(&[message(3, b"oops"), message(4, &[status, 0, 0, 0])]);
    assert_fails(
        script([run(None)]),
        exit(2),
        &["step 1 (label)", "status 2", "oops"],
    );
    assert_fails(
        script([run(Some("fine"))]),
        exit(0),
        &["lacks \"fine\"", "oops"],
    );
    assert_fails(
        script([run(None)]),
        replying(&[message(3, b"oops")]),
        &["timed out after 5s", "to exit", "oops"],
    );
}

#[test]
fn a_bad_message_from_the_agent_is_an_error() {
    for (reply, complaint) in [
        (message(9, &[]), "malformed"),
        (message(4, &[0]), "malformed"),
        (vec![3, 0, 0, 0, 0xff, 0xff, 0xff, 0xff], "malformed"),
        (message(6, &[]), "no such request was pending"),
        (message(1, &[]), "restarted"),
    ] {
        assert_fails(script([run(None)]), replying(&[reply]), &[complaint]);
    }
}

#[test]
fn a_file_is_written_over_its_extents() {
    let script = Script {
        on_disk: vec![("/key".into(), text("abZ"))],
        ..Script::default()
    };
    let extents = |numbers: &[u64]| {
        let payload: Vec<u8> = numbers
            .iter()
            .flat_map(|number| number.to_le_bytes())
            .collect();
        replying(&[message(6, &payload)])
    };
    let (result, record) = play(script.clone(), extents(&[8192, 2, 512, 4096]));
    assert_eq!(result, Ok(()));
    assert_eq!(
        record.to_agent[1].bytes,
        message(5, b"\x03\0\0\0\0\0\0\0/key")
    );
    let first = Tagged {
        bytes: b"ab".into(),
        tags: vec![0, 0],
        offsets: vec![Offset::UNKNOWN; 2],
    };
    let second = Tagged {
        bytes: b"Z".into(),
        tags: vec![tag::of_position(2)],
        offsets: vec![Offset::at(2)],
    };
    assert_eq!(record.disk, [(8192, first), (512, second)]);
    assert_fails(
        script.clone(),
        extents(&[8192, 2]),
        &["/key", "only 2 of its 3"],
    );
    assert_fails(script, extents(&[u64::MAX, 3]), &["invalid disk offset"]);
}

#[test]
fn a_hung_boot_a_panic_and_a_missing_function_fail() {
    assert_fails(
        script([]),
        Behaviour {
            never_boots: true,
            ..Behaviour::default()
        },
        &["booting", "120s"],
    );
    assert_fails(
        script([snapshot(Some("nope"))]),
        Behaviour::default(),
        &["step 1", "nope"],
    );
    for ending in ["", "\r\n"] {
        let panic = format!("Kernel panic - not syncing{ending}");
        let (result, record) = play(script([sleep(60)]), printing(&[(100, &panic)]));
        assert!(result.unwrap_err().contains("panicked") && record.now_ns < 200 * MS);
    }
}

#[test]
fn days_of_sleep_and_a_reboot_take_a_few_ticks() {
    let steps = [
        sleep(1_000_000),
        step(Action::WarmReboot, None),
        snapshot(None),
    ];
    let (result, record) = play(script(steps), Behaviour::default());
    assert_eq!((result, record.to_agent.len()), (Ok(()), 1));
    assert_eq!(record.snapshots[0].1 / (1000 * MS), 1_000_000);
    assert!(record.ticks < 10);
}

#[test]
fn a_wait_sees_all_serial_output_since_the_last_input_and_none_before() {
    let flood = "x".repeat(100_000);
    let prints = || printing(&[(0, "one\r\nlog"), (100, "in: "), (200, &flood)]);
    let steps = vec![
        sleep(1),
        wait("one\nlogin: "),
        step(Action::Serial(text("aZ")), None),
    ];
    let (result, record) = play(script(steps.clone()), prints());
    assert_eq!(result, Ok(()));
    assert_eq!(record.serial, [(b'a', 0), (b'Z', tag::of_position(1))]);
    let steps = [steps, vec![wait("login: ")]].concat();
    assert_fails(script(steps), prints(), &["step 4", "\"login: \""]);
}

#[test]
fn a_key_is_tagged_both_ways_and_its_modifiers_are_clean() {
    let mark = text("Z").marks.pop();
    let stroke = Keystroke {
        scancode: 0x2c,
        shift: true,
        ctrl: false,
        alt: false,
        mark,
    };
    let typing = |expect| step(Action::Type(vec![stroke.clone()]), Some(expect));
    let (result, record) = play(script([typing("**")]), Behaviour::default());
    let tag = tag::of_position(0);
    assert_eq!(result, Ok(()));
    assert_eq!(
        record.keys,
        [
            (0x2a, true, 0),
            (0x2c, true, tag),
            (0x2c, false, tag),
            (0x2a, false, 0)
        ]
    );
    assert!((30 * MS..60 * MS).contains(&record.now_ns));
    assert_fails(
        script([typing("**"), typing("***")]),
        Behaviour::default(),
        &["step 2", "\"***\""],
    );
}
