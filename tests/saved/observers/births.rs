//! The secrets that are born at a function's call or return.

use linger_observers::{Effect, Event};
use linger_scenario_format::limits;
use linger_scenario_format::script::BirthLength::{Argument as LengthIn, Bytes};
use linger_scenario_format::script::BirthPointer::{Argument, Result};
use linger_scenario_format::script::{Birth, Exec, Moment, Occasion, Replacement, Script};

use super::harness::{Answer, Harness, exec, secret};
use crate::machines::{IN_SYSTEM_CALL, fact, pipe_write};

const VALUE: &[u8] = b"abcdefgh";

fn birth(function: &str, occasion: Occasion) -> Birth {
    Birth {
        name: "key".into(),
        moment: Moment {
            occasion,
            symbol: function.into(),
            process: None,
        },
        pointer: Argument(1),
        length: LengthIn(2),
        caller: None,
        only_length: None,
    }
}

fn in_program(birth: Birth, script: &Script) -> Harness {
    let mut play = Harness::playing(script, None);
    play.start_program(&Exec {
        births: vec![birth],
        ..exec()
    });
    play.write(fact("anon"), VALUE);
    play
}

fn in_kernel(birth: Birth) -> Harness {
    let script = Script {
        births: vec![birth],
        ..Script::default()
    };
    let mut play = Harness::briefed(&IN_SYSTEM_CALL, &script, None);
    play.hear(Event::StepsBegan).effects();
    play.write(fact("anon"), VALUE);
    play
}

fn end(mut play: Harness) -> Answer {
    play.hear(Event::Exiting(play.task())).effects();
    play.hear(Event::ProgramEnded)
}

fn declared() -> [Effect; 1] {
    [Effect::Declare(secret("key", VALUE))]
}

#[test]
fn an_argument_keeps_the_value_that_it_had_at_the_call() {
    let in_program = in_program(birth("checkpoint", Occasion::Return), &Script::default());
    let in_kernel = in_kernel(birth(pipe_write(), Occasion::Return));
    for (mut play, function) in [(in_program, "checkpoint"), (in_kernel, pipe_write())] {
        play.call(function, &[fact("anon"), 8]).effects();
        play.cpu.registers = [0; 16];
        play.return_in_deeper_frame().assert_silent();
        assert_eq!(play.return_with(0).effects(), declared());
        play.hear(Event::StepsEnded).assert_silent();
    }
}

#[test]
fn a_result_is_replaced_by_the_twin() {
    let script = Script {
        replacements: vec![Replacement {
            declared: VALUE.into(),
            twin: b"12345678".into(),
        }],
        ..Script::default()
    };
    let birth = Birth {
        pointer: Result,
        length: Bytes(8),
        ..birth("checkpoint", Occasion::Return)
    };
    let mut play = in_program(birth, &script);
    play.call("checkpoint", &[]).effects();
    let overwrite = Effect::Overwrite(vec![play.ram_part(fact("anon"), 8)], b"12345678".into());
    assert_eq!(
        play.return_with(fact("anon")).effects(),
        [overwrite, Effect::Declare(secret("key", b"12345678"))]
    );
}

#[test]
fn bytes_that_cannot_be_a_secret_end_the_play() {
    let mut play = in_program(birth("checkpoint", Occasion::Call), &Script::default());
    for (arguments, problem) in [
        ([0, 8], "the pointer is null"),
        ([fact("unmapped"), 8], "not all in RAM"),
        ([fact("swapped"), 8], "not all in RAM"),
        ([fact("bss"), 8], "all zeros"),
        ([fact("anon"), 0], "a secret has 1 to"),
        ([fact("anon"), u64::MAX], "a secret has 1 to"),
    ] {
        play.call("checkpoint", &arguments).assert_error(problem);
    }
    for length in 1..=limits::SECRETS as u64 {
        play.call("checkpoint", &[fact("anon"), length]).effects();
    }
    play.call("checkpoint", &[fact("anon"), 9])
        .assert_error("at most 8 secrets");
}

#[test]
fn a_secret_that_never_comes_ends_the_play() {
    let awaiting = |function| in_program(birth(function, Occasion::Return), &Script::default());
    end(awaiting("missing")).assert_error("no file that the program ran has");
    end(awaiting("checkpoint")).assert_error("never called");
    let mut play = awaiting("checkpoint");
    play.call("checkpoint", &[fact("anon"), 8]).effects();
    end(play).assert_error("did not return");
    for (function, problem) in [
        ("missing", "neither the kernel"),
        ("vfs_read", "never called"),
    ] {
        let mut play = in_kernel(birth(function, Occasion::Call));
        play.hear(Event::StepsEnded).assert_error(problem);
    }
}

#[test]
fn only_a_call_from_the_named_caller_counts() {
    let from = |caller: &str| Birth {
        caller: Some(caller.into()),
        ..birth("checkpoint", Occasion::Call)
    };
    let mut play = in_program(from("main"), &Script::default());
    assert_eq!(
        play.call("checkpoint", &[fact("anon"), 8]).effects(),
        declared()
    );
    let mut play = in_program(from("free"), &Script::default());
    play.call("checkpoint", &[fact("anon"), 8]).assert_silent();
    end(play).assert_error("no call matched");
}
