//! Implements each kind of step as a small state machine, because the player must never block.
//!
//! To add a kind of step, implement [`Activity`] for it and start it in [`begin`].

mod activity;
mod command;
mod exec;
mod input;
mod power;
mod request;
mod wait;

use linger_scenario_format::script::{Action, Step};

use crate::agent::Agent;
use crate::network::{Client, Datagram};
use crate::output::StepOutput;
use crate::tagging::Tagger;
use crate::{MachineControls, Tagged, clock, http};
pub use activity::{Activity, Channels, StepStatus};
pub use command::{Boot, PlaceFile, RunCommand};
use input::PacedInput;
use request::{Http, SendTcp, SendUdp};
use wait::{Sleep, Wait};

/// Starts the step that has this index. Returns `None` if the step finished immediately.
pub fn begin(
    (step, index): (&Step, usize),
    tagger: Tagger,
    machine: &mut dyn MachineControls,
    channels: &mut Channels,
) -> Result<Option<Box<dyn Activity>>, String> {
    let expect = step.expect.as_deref();
    let mut client = |request: Tagged, port| match step.action.tls() {
        Some(tls) => (channels.tls.begin((tls, index), request, machine.now_ns()))
            .map(|session| Client::with_tls(session, port)),
        None => Ok(Client::plain(request, port)),
    };
    Ok(Some(match &step.action {
        Action::Run {
            command,
            stdin,
            status,
        } => {
            channels
                .agent
                .run(machine, &tagger.text(command), &tagger.text(stdin), expect)?;
            Box::new(RunCommand { status: *status })
        }
        Action::Exec(exec) => Box::new(exec::ExecStep::start(
            exec, expect, tagger, machine, channels,
        )?),
        Action::Http {
            path,
            headers,
            body,
            port,
            tls,
        } => {
            let headers: Vec<_> = headers
                .iter()
                .map(|(name, value)| (name.as_str(), tagger.text(value)))
                .collect();
            let body = body.as_ref().map(|body| tagger.text(body));
            let host = http::host(*port, tls.as_ref());
            let request = http::request(&tagger.text(path), &headers, body.as_ref(), host);
            Box::new(Http::new(client(request, *port)?, StepOutput::new(expect)))
        }
        Action::Send {
            data,
            port,
            udp: false,
            ..
        } => Box::new(SendTcp::new(
            client(tagger.text(data), *port)?,
            StepOutput::new(expect),
        )),
        Action::Send {
            data,
            port,
            udp: true,
            ..
        } => Box::new(SendUdp {
            datagram: Datagram::send(&mut channels.network, tagger.text(data), *port)?,
            output: StepOutput::new(expect),
        }),
        Action::Serial(text) => Box::new(PacedInput::serial(
            &tagger.text(text),
            expect.map(Wait::new),
        )),
        Action::Type(strokes) => {
            Box::new(PacedInput::keyboard(strokes, tagger, expect.map(Wait::new)))
        }
        Action::Wait(text) => Box::new(Wait::new(text)),
        Action::Sleep(duration) => Box::new(Sleep {
            end_ns: clock::after(machine.now_ns(), *duration),
        }),
        Action::Snapshot { name, when } => {
            match when {
                Some(moment) => machine.arm_snapshot(name, moment)?,
                None => machine.snapshot(name),
            }
            return Ok(None);
        }
        Action::WarmReboot => {
            machine.reset();
            channels.agent = Agent::booting();
            channels.network.drop_connections();
            Box::new(Boot)
        }
        Action::Kexec => Box::new(power::Kexec::start(machine, channels)?),
        Action::Suspend { to, .. } => Box::new(power::Suspend::start(*to, machine, channels)?),
    }))
}

/// Returns true if later waits should ignore whatever was shown before this step. A `run` step does
/// not count, so that a scenario can set the guest up and then wait for the login prompt that was
/// drawn during the boot.
pub fn is_input(step: &Step) -> bool {
    match step.action {
        Action::Http { .. }
        | Action::Send { .. }
        | Action::Serial(_)
        | Action::Type(_)
        | Action::WarmReboot
        | Action::Kexec => true,
        Action::Run { .. }
        | Action::Exec(_)
        | Action::Wait(_)
        | Action::Sleep(_)
        | Action::Suspend { .. }
        | Action::Snapshot { .. } => false,
    }
}

/// Returns the texts that `steps` wait to see on a console, from the first step up to the next
/// input step.
pub fn awaited_texts(steps: &[Step]) -> Vec<&[u8]> {
    let count = 1 + steps
        .iter()
        .skip(1)
        .take_while(|step| !is_input(step))
        .count();
    let texts = steps
        .iter()
        .take(count)
        .filter_map(|step| match &step.action {
            Action::Wait(text) => Some(text.as_slice()),
            Action::Serial(_) | Action::Type(_) => step.expect.as_deref(),
            _ => None,
        });
    texts.collect()
}
