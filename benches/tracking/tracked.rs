//! The work in linger, while a secret rests in RAM.

use std::path::Path;
use std::time::{Duration, Instant};

use linger_emulator::{Event, Hardware, Job, Tracking};
use linger_scenario_format::script::{Action, Mark, Script, Secret, Step, Text};

use crate::{PREPARE, Result, WORK};

const SECRET: &[u8] = b"Zq7vK2xW9pLm4RtY";

fn step(action: Action) -> Step {
    Step {
        action,
        expect: None,
        timeout: Duration::from_secs(600),
        label: String::new(),
    }
}

fn run(command: &str, stdin: Text) -> Step {
    let command = Text {
        bytes: command.into(),
        marks: Vec::new(),
    };
    step(Action::Run {
        command,
        stdin,
        status: 0,
    })
}

fn script() -> Script {
    let marks = (0..SECRET.len()).map(|at| Mark {
        at,
        secret: 0,
        positions: at..at + 1,
    });
    let secret = Text {
        bytes: SECRET.into(),
        marks: marks.collect(),
    };
    let functions = Text {
        bytes: PREPARE.into(),
        marks: Vec::new(),
    };
    let mut steps = vec![
        run("cat >/run/secret", secret),
        run(
            "cat >/run/prepare && . /run/prepare && sed '/^}/q' /run/prepare >/run/work",
            functions,
        ),
    ];
    steps.extend(
        WORK.map(|(_, command)| run(&format!(". /run/work && {command}"), Text::default())),
    );
    steps.push(step(Action::Snapshot {
        name: "end".into(),
        when: None,
    }));
    Script {
        secrets: vec![Secret {
            name: "secret".into(),
            value: SECRET.into(),
        }],
        on_disk: Vec::new(),
        steps,
    }
}

pub fn time(library: &Path, hardware: &Hardware, tracking: Tracking) -> Result<Vec<Duration>> {
    let job = Job {
        library: library.to_owned(),
        hardware: hardware.clone(),
        script: script(),
        seed: 0,
        tracking,
    };
    let mut starts = Vec::new();
    let outcome = linger_emulator::run(&job, &mut |event| {
        if let Event::StepStarted { .. } = event {
            starts.push(Instant::now());
        }
    })?;
    if let Some(failure) = outcome.failure {
        return Err(failure.message.into());
    }
    if tracking != Tracking::Off && outcome.findings.snapshots[0].rows.is_empty() {
        return Err("the secret was not tracked".into());
    }
    let work = &starts[starts.len() - 1 - WORK.len()..];
    Ok(work.windows(2).map(|pair| pair[1] - pair[0]).collect())
}
