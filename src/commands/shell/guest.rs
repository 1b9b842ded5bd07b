//! The running guest, whose script grows by each step that the user adds.

use linger_emulator::conversation::{LivePlay, News};
use linger_emulator::{Event, Stream};
use linger_pipeline::{Built, Plan};
use linger_queries::{RunName, Store};
use linger_scenario_format::Masker;
use linger_scenario_format::script::{Action, Script, Step, numbered};

use crate::answers::{self, Whereabouts};
use crate::arguments::{Play, Shared};
use crate::failure::{Failure, Result};
use crate::output::note;

const SNAPSHOT: &str = "now";

pub struct Guest<'a> {
    plan: Plan,
    built: Built,
    live: LivePlay,
    followed: Option<usize>,
    masker: Masker,
    pub arguments: &'a Play,
    shared: &'a Shared,
}

impl<'a> Guest<'a> {
    pub fn start(
        plan: Plan,
        built: Built,
        followed: Option<usize>,
        (arguments, shared): (&'a Play, &'a Shared),
    ) -> Result<Self> {
        let script = &plan.scenario.script;
        Ok(Self {
            live: LivePlay::start(&built.job, &built.cache, followed)
                .map_err(Failure::no_verdict)?,
            masker: Masker::new(&[&script.secrets[..], &script.watched].concat()),
            plan,
            built,
            followed,
            arguments,
            shared,
        })
    }

    pub fn script(&self) -> &Script {
        &self.plan.scenario.script
    }

    pub fn followed_name(&self) -> Option<&str> {
        Some(&self.script().secrets[self.followed?].name)
    }

    /// Masks the spellings of every secret, unless `--reveal` was given.
    pub fn hide(&self, text: &[u8]) -> Vec<u8> {
        match self.arguments.reveal {
            true => text.into(),
            false => self.masker.mask(text),
        }
    }

    pub fn instructions(&self) -> u64 {
        self.live.pause.instructions
    }

    /// Why the guest cannot run on, if it cannot.
    pub fn ending(&self) -> Option<&str> {
        self.live
            .pause
            .ending
            .as_ref()?
            .as_ref()
            .err()
            .map(String::as_str)
    }

    /// Also gives what the steps have written, but for the console's output, which is in the news.
    pub fn advance(&mut self, keys: &[u8], ns: u64) -> Result<(News, Vec<u8>)> {
        let (steps, arguments) = (&mut self.plan.scenario.script.steps, self.arguments);
        let mut written = Vec::new();
        let news = self.live.advance(keys, ns, &mut |event| {
            if let Event::StepWrote {
                index,
                stream,
                bytes,
                masked,
            } = event
            {
                let is_shown = match stream {
                    Stream::KernelLog => arguments.verbose,
                    Stream::Output => matches!(
                        steps[index].action,
                        Action::Run { .. }
                            | Action::Exec(_)
                            | Action::Http { .. }
                            | Action::Send { .. }
                    ),
                };
                written.extend(
                    is_shown
                        .then_some(if arguments.reveal { bytes } else { masked })
                        .into_iter()
                        .flatten(),
                );
            }
        });
        let news = news.map_err(Failure::no_verdict)?;
        if news.failure.is_some() {
            steps.truncate(self.live.step_count());
        }
        Ok((news, written))
    }

    pub fn read_step(&self, table: &str) -> Result<Step> {
        let step = self
            .script()
            .read_step(table, self.arguments.seed)
            .map_err(Failure::bad_input)?;
        match step
            .action
            .snapshots()
            .into_iter()
            .find(|it| self.has_snapshot(it))
        {
            Some(name) => Err(Failure::bad_input(format!(
                "an earlier snapshot is also named `{name}`"
            ))),
            None => Ok(step),
        }
    }

    fn has_snapshot(&self, name: &str) -> bool {
        let mut taken = self
            .script()
            .steps
            .iter()
            .flat_map(|it| it.action.snapshots());
        taken.any(|it| it == name)
    }

    pub fn append(&mut self, step: Step) -> Result {
        self.plan.scenario.script.steps.push(step.clone());
        self.live.append(step).map_err(Failure::no_verdict)
    }

    pub fn interrupt(&mut self) -> Result {
        self.live.interrupt().map_err(Failure::no_verdict)
    }

    /// Stores the play so far as a run that ends with a snapshot, and shows that as `linger where` does.
    pub fn show_where(&mut self) -> Result {
        let snapshot = (1..)
            .map(|count| numbered(SNAPSHOT, count))
            .find(|it| !self.has_snapshot(it));
        let mut outcome =
            (self.live.conclude(&snapshot.unwrap_or_default())).map_err(Failure::no_verdict)?;
        self.built.name_frames(&mut outcome.findings);
        answers::symbols::warn_of_problems(&self.built.debug_files);

        // A secret that this play does not follow stays out of the run, where it would look clean.
        outcome.born.clear();
        for step in &mut outcome.findings.steps {
            (step.output, step.kernel_log) = (
                self.masker.mask(&step.output),
                self.masker.mask(&step.kernel_log),
            );
        }
        let script = &mut self.plan.scenario.script;
        let followed = Vec::from_iter(self.followed.map(|it| script.secrets[it].clone()));
        let all = std::mem::replace(&mut script.secrets, followed);
        let stem = (self.arguments.name.as_deref()).unwrap_or(&self.plan.scenario.name);
        let stored = self.plan.store(
            &self.built,
            &outcome,
            &self.shared.store,
            RunName::Numbered(stem),
        );
        self.plan.scenario.script.secrets = all;

        let (name, store) = (stored?.name, Store::open(&self.shared.store)?);
        let run = store.run(Some(&name))?;
        Whereabouts::new(&store, &run, None, None, self.arguments.reveal)?
            .print(self.shared.format)?;
        note(&format!(
            "Stored the run `{name}` in {}",
            self.shared.store.display()
        ));
        answers::symbols::hint(&store, &run)?;
        answers::verdict(&run)
    }
}
