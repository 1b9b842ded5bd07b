//! Shows the stages of a run on standard error, as spinners on a terminal and as plain lines elsewhere.

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use linger_build_cache::Progress;
use linger_emulator::Event;
use linger_scenario_format::script::Script;

use crate::output::{escape_controls, note};

const PLAYING: &str = "Playing the scenario";
/// How often a long step adds a line to a log, where there is no spinner to update.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Stages {
    screen: MultiProgress,
    running: Mutex<HashMap<String, ProgressBar>>,
    /// The line that announced the present step, and when the log last heard of that step.
    step: Mutex<Option<(String, Instant)>>,
}

impl Stages {
    pub fn show_build(&self, event: Progress) {
        match event {
            Progress::Waiting { stage } => {
                self.start(&stage);
                self.milestone(
                    &stage,
                    "waiting for another linger process that is building the same thing",
                );
            }
            Progress::Started { stage } => self.start(&stage),
            Progress::Detail { stage, line } => self.detail(&stage, &line),
            Progress::Finished { stage, succeeded } => self.finish(&stage, succeeded),
        }
    }

    pub fn show_emulator(&self, event: Event, script: &Script) {
        match event {
            Event::Starting { secret } => {
                self.finish(PLAYING, true);
                self.start(PLAYING);
                *self.step() = None;
                if let Some(secret) = secret.filter(|_| script.secrets.len() > 1) {
                    self.milestone(PLAYING, &format!("tracking the secret `{secret}`"));
                }
            }
            Event::StepStarted { index } => {
                let (label, total) = (&script.steps[index].label, script.steps.len());
                let line = format!("step {}/{total}: {label}", index + 1);
                self.milestone(PLAYING, &line);
                *self.step() = Some((line, Instant::now()));
            }
            Event::SnapshotTaken { name } => {
                self.milestone(PLAYING, &format!("took the snapshot `{name}`"));
            }
            Event::GuestTime { ns } => self.show_guest_time(ns),
            Event::Written { .. } | Event::StepWrote { .. } | Event::SecretDeclared => {}
        }
    }

    fn show_guest_time(&self, ns: u64) {
        let Some((step, logged_at)) = &mut *self.step() else {
            return;
        };
        let time = format!(
            "the guest's clock is at {:.1} s",
            Duration::from_nanos(ns).as_secs_f64()
        );
        if !self.is_plain() {
            self.detail(PLAYING, &format!("{time}; {step}"));
        } else if logged_at.elapsed() >= LOG_INTERVAL {
            *logged_at = Instant::now();
            note(&format!("  still running; {time}"));
        }
    }

    fn step(&self) -> MutexGuard<'_, Option<(String, Instant)>> {
        self.step.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Shows the progress of one run among several, on a single line.
    pub fn show_briefly(&self, stage: &str, event: Event, script: &Script) {
        if let Event::StepStarted { index } = event {
            self.detail(stage, &script.steps[index].label);
        }
    }

    /// Prints a line above the spinners.
    pub fn say(&self, line: &str) {
        self.screen.suspend(|| note(line));
    }

    pub fn finish_emulator(&self, succeeded: bool) {
        self.finish(PLAYING, succeeded);
    }

    /// Removes the spinners permanently, so that none of them draws over an error message.
    pub fn close(&self) {
        let _ = self.screen.clear();
        self.screen
            .set_draw_target(indicatif::ProgressDrawTarget::hidden());
    }

    fn running(&self) -> MutexGuard<'_, HashMap<String, ProgressBar>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_plain(&self) -> bool {
        !io::stderr().is_terminal() || self.screen.is_hidden()
    }

    pub fn start(&self, stage: &str) {
        self.running().entry(stage.to_owned()).or_insert_with(|| {
            let style =
                ProgressStyle::with_template("{spinner} {prefix} ({elapsed}) {wide_msg:.dim}")
                    .expect("the template is well formed");
            let spinner = ProgressBar::new_spinner().with_style(style);
            let spinner = self.screen.add(spinner.with_prefix(escape_controls(stage)));
            match self.is_plain() {
                true => note(&format!("{stage}...")),
                false => spinner.enable_steady_tick(Duration::from_millis(200)),
            }
            spinner
        });
    }

    /// Updates a spinner. Details change too often to be written to a log as well.
    fn detail(&self, stage: &str, line: &str) {
        if let Some(spinner) = self.running().get(stage) {
            spinner.set_message(escape_controls(line));
        }
    }

    fn milestone(&self, stage: &str, line: &str) {
        match self.is_plain() {
            true => note(&format!("  {line}")),
            false => self.detail(stage, line),
        }
    }

    pub fn finish(&self, stage: &str, succeeded: bool) {
        let Some(spinner) = self.running().remove(stage) else {
            return;
        };
        let result = if succeeded { "done" } else { "failed" };
        let seconds = spinner.elapsed().as_secs_f32();
        spinner.finish_and_clear();
        self.screen.remove(&spinner);
        self.screen
            .suspend(|| note(&format!("{stage}: {result} ({seconds:.1} s)")));
    }
}
