//! The `exec` step, which runs one program and types the answers to its prompts.
//!
//! The step lasts until the program's descendants have exited too, or until its time is up.

use std::collections::VecDeque;
use std::time::Duration;

use linger_scenario_format::script::Exec;

use super::activity::{Activity, Channels, StepStatus, wrong_status};
use crate::agent::Reply;
use crate::clock::{NEVER, after};
use crate::output::{Matcher, quoted};
use crate::tagging::Tagger;
use crate::{MachineControls, Tagged};

/// Turning echo off discards earlier input, and a program may do that after it shows its prompt. So
/// typing waits this long.
const PAUSE_AFTER_PROMPT: Duration = Duration::from_millis(100);
const PAUSE_WITHOUT_PROMPT: Duration = Duration::from_secs(2);
/// The agent reports only the end of the first process, so the player polls for that of the others.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct ExecStep {
    expected_status: i32,
    /// The status of the first process, once it has exited.
    status: Option<i32>,
    poll_at_ns: u64,
    /// Whether the last poll found a descendant. If so, there is one more, to let it finish its exit.
    was_alive: bool,
    after_snapshot: String,
    /// The texts that remain to be typed, each with the prompt to wait for first.
    typing: VecDeque<(Option<Matcher>, Tagged)>,
    type_at_ns: Option<u64>,
}

impl ExecStep {
    pub fn start(
        exec: &Exec,
        expect: Option<&[u8]>,
        tagger: Tagger,
        machine: &mut dyn MachineControls,
        channels: &mut Channels,
    ) -> Result<Self, String> {
        machine.follow_program(exec)?;
        let mut command = vec![Tagged::clean(exec.program.as_bytes())];
        command.extend(exec.arguments.iter().map(|it| tagger.text(it)));
        let variables = Vec::from_iter(exec.environment.iter().map(|it| tagger.text(it)));
        let stdin = exec.stdin.as_ref().map(|it| tagger.text(it));
        let inputs = (stdin.as_ref(), !exec.typing.is_empty());
        (channels.agent).exec(machine, [&command, &variables], inputs, expect)?;
        let typing = exec.typing.iter().map(|typing| {
            (
                typing.prompt.as_deref().map(Matcher::new),
                tagger.text(&typing.text),
            )
        });
        Ok(Self {
            expected_status: exec.status,
            status: None,
            poll_at_ns: 0,
            was_alive: false,
            after_snapshot: exec.after_snapshot.clone(),
            typing: typing.collect(),
            type_at_ns: None,
        })
    }

    /// Types each text whose prompt and pause have passed. Returns when to call it again.
    fn type_what_is_due(
        &mut self,
        machine: &mut dyn MachineControls,
        channels: &mut Channels,
    ) -> Result<u64, String> {
        while let Some((prompt, text)) = self.typing.front() {
            let pause = match prompt {
                None => PAUSE_WITHOUT_PROMPT,
                Some(prompt) if prompt.found() => PAUSE_AFTER_PROMPT,
                Some(_) => break,
            };
            let due_ns = *self
                .type_at_ns
                .get_or_insert(after(machine.now_ns(), pause));
            if machine.now_ns() < due_ns {
                return Ok(due_ns);
            }
            channels.agent.type_text(machine, text)?;
            self.typing.pop_front();
            self.type_at_ns = None;
        }
        Ok(NEVER)
    }

    fn missing_prompt(&self) -> Option<String> {
        let prompt = self.typing.front()?.0.as_ref().filter(|it| !it.found())?;
        Some(format!("the prompt {}", quoted(prompt.text())))
    }

    fn finish(
        &self,
        status: i32,
        machine: &mut dyn MachineControls,
        channels: &mut Channels,
    ) -> Result<StepStatus, String> {
        channels.agent.stop_following_program();
        let (seen, output) = (machine.program_ended(), channels.agent.output());
        machine.snapshot(&self.after_snapshot);
        self.judge(status).map_err(|it| output.explain(&it))?;
        output.check().and(seen).map(|()| StepStatus::Finished)
    }

    fn judge(&self, status: i32) -> Result<(), String> {
        if status != self.expected_status {
            return Err(wrong_status("the program", status, self.expected_status));
        }
        match self.missing_prompt() {
            Some(prompt) => Err(format!("the program ended without showing {prompt}")),
            None if self.typing.is_empty() => Ok(()),
            None => Err("the program ended before all of its terminal input was typed".into()),
        }
    }
}

impl Activity for ExecStep {
    fn advance(
        &mut self,
        machine: &mut dyn MachineControls,
        channels: &mut Channels,
    ) -> Result<StepStatus, String> {
        for written in channels.agent.take_written() {
            if let Some((Some(prompt), _)) = self.typing.front_mut() {
                prompt.feed(&written.bytes);
            }
            machine.program_wrote(written);
        }
        if let Some(Reply::Exit(status)) = channels.agent.take_reply() {
            self.status = Some(status);
        }
        let Some(status) = self.status else {
            return self
                .type_what_is_due(machine, channels)
                .map(StepStatus::Until);
        };
        if machine.now_ns() >= self.poll_at_ns {
            let was_alive = std::mem::replace(&mut self.was_alive, machine.program_is_alive());
            if !was_alive && !self.was_alive {
                return self.finish(status, machine, channels);
            }
            self.poll_at_ns = after(machine.now_ns(), POLL_INTERVAL);
        }
        Ok(StepStatus::Until(self.poll_at_ns))
    }

    fn finish_at_timeout(
        &mut self,
        machine: &mut dyn MachineControls,
        channels: &mut Channels,
    ) -> Option<Result<StepStatus, String>> {
        Some(self.finish(self.status?, machine, channels))
    }

    fn awaited(&self, channels: &Channels) -> String {
        let awaited = self.missing_prompt();
        (channels.agent.output()).explain(awaited.as_deref().unwrap_or("the program to exit"))
    }
}
