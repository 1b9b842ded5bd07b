//! Makes a stored run's job again from the same inputs, and refuses if they have changed.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Parser;
use linger_debugger::Replay;
use linger_emulator::conversation::{Conversation, Followed};
use linger_introspection::describe_code;
use linger_pipeline::{Built, Plan, SymbolSources, changed_secret};
use linger_queries::{Run, Store};
use linger_scenario_format::limits;
use linger_scenario_format::script::Secret;

use crate::answers::symbols::warn_of_problems;
use crate::arguments::{self, Arguments, Command, Invocation, Play, parse_secret};
use crate::commands::exec;
use crate::failure::{Failure, Result};
use crate::progress::Stages;
use crate::setup;

const REPLAYING: &str = "Replaying the run";
const RUN_AGAIN: &str = "restore what has changed, or make a new run and use its ids";

pub struct Rebuilt {
    pub plan: Plan,
    pub built: Built,
    run_name: String,
    stages: Arc<Stages>,
}

impl Rebuilt {
    /// This changes the working folder to that of the run, in which its paths are valid.
    pub fn new(store: &Store, run: &Run, arguments: &arguments::Replay) -> Result<Self> {
        let name = &run.name;
        let recipe = store.recipe(run)?;
        let invocation = recipe
            .as_ref()
            .and_then(|it| serde_json::from_str(&it.invocation).ok());
        let (Some(recipe), Some::<Invocation>(invocation)) = (recipe, invocation) else {
            return Err(Failure::bad_input(format!(
                "the run `{name}` cannot be replayed, because the linger that stored it did not record how it was made; make a new run"
            )));
        };
        let secrets = given_secrets(arguments)?;
        let mut symbols = arguments.symbols.sources();
        symbols.check()?;
        for folder in &mut symbols.folders {
            *folder = std::path::absolute(&*folder).map_err(Failure::bad_input)?;
        }
        let known = store.secret_traces(run)?;
        // A name that the run does not know may be the start of a value.
        if secrets
            .iter()
            .any(|secret| known.iter().all(|it| it.name != secret.name))
        {
            let names = Vec::from_iter(known.iter().map(|it| &*it.name)).join(", ");
            return Err(Failure::bad_input(format!(
                "one of the secrets given is not a secret of the run `{name}`, which has: {names}"
            )));
        }
        if let Some(missing) =
            (invocation.secrets.iter()).find(|&it| secrets.iter().all(|given| given.name != *it))
        {
            return Err(Failure::bad_input(format!(
                "the run `{name}` was given the secret `{missing}`, whose value linger has not kept; add --secret {missing}=VALUE or --secret-file {missing}=FILE"
            )));
        }

        let changed = |what: &str| {
            Failure::bad_input(format!(
                "the inputs have changed since the run `{name}`: {what}; {RUN_AGAIN}"
            ))
        };
        let folder = Path::new(&invocation.folder);
        std::env::set_current_dir(folder).map_err(|cause| {
            changed(&format!(
                "its folder {} cannot be entered: {cause}",
                folder.display()
            ))
        })?;
        let plan = plan(&invocation, &secrets, &symbols).map_err(|it| changed(&it.message))?;
        if let Some(secret) = changed_secret(&plan.scenario, store, run)? {
            return Err(changed(&format!("the secret `{secret}` had another value")));
        }
        let stages = Arc::new(Stages::default());
        let built =
            setup::build(&plan, &setup::open_cache(&stages)?).inspect_err(|_| stages.close())?;
        match &plan.changes_since(&built, &recipe.fingerprints)[..] {
            [] => Ok(Self {
                plan,
                built,
                run_name: name.clone(),
                stages,
            }),
            changes => Err(changed(&changes.join(", "))),
        }
    }

    /// Starts the replay, and lets `go` take it to the moment that is wanted.
    pub fn replay(
        &self,
        followed: Followed,
        go: impl FnOnce(&mut Replay) -> linger_debugger::Result<()>,
    ) -> Result<Replay<'_>> {
        let (stages, job) = (&self.stages, &self.built.job);
        stages.start(REPLAYING);
        let started = Conversation::start(job, &self.built.cache, followed);
        let replay = started.map_err(Into::into).and_then(|conversation| {
            let mut replay = Replay::new(conversation, |it| {
                stages.show_briefly(REPLAYING, it, &job.script)
            });
            go(&mut replay)?;
            replay.fall_silent();
            Ok(replay)
        });
        stages.finish(REPLAYING, replay.is_ok());
        stages.close();
        replay.map_err(|error| self.failure(error))
    }

    pub fn failure(&self, error: linger_debugger::Error) -> Failure {
        let secrets = &self.plan.scenario.script.secrets;
        Failure::no_verdict(linger_scenario_format::mask_secrets(
            &error.to_string(),
            secrets,
        ))
    }

    /// The failure for a replay that has not come to where the run was at that time.
    pub fn divergence(&self) -> Failure {
        Failure::bad_input(format!(
            "the guest ran differently than in the run `{}`, so an input has changed, most likely a secret's value; {RUN_AGAIN}",
            self.run_name
        ))
    }

    /// Finds the separate debug file for a file of the guest, and the one that it refers to.
    pub fn debug_files(&self, guest_path: &str, contents: &[u8]) -> Vec<PathBuf> {
        let finder = &self.built.debug_files;
        let found = finder.find(describe_code(guest_path, contents).as_slice());
        warn_of_problems(finder);
        let paths = found
            .into_iter()
            .flatten()
            .flat_map(|it| [Some(it.path), it.supplement]);
        paths.flatten().collect()
    }
}

fn given_secrets(arguments: &arguments::Replay) -> Result<Vec<Secret>> {
    let from_files = arguments.secret_files.iter().map(|argument| {
        let Secret { name, value, .. } = parse_secret("--secret-file", argument)?;
        let (path, mut contents) = (Path::new(OsStr::from_bytes(&value)), Vec::new());
        let limit = limits::SECRET_BYTES as u64 + 1;
        (File::open(path).and_then(|file| file.take(limit).read_to_end(&mut contents))).map_err(
            |cause| {
                Failure::bad_input(format!(
                    "--secret-file: cannot read {}: {cause}",
                    path.display()
                ))
            },
        )?;
        Ok(Secret::new(name, contents))
    });
    let values = arguments
        .secrets
        .iter()
        .map(|it| parse_secret("--secret", it));
    values.chain(from_files).collect()
}

/// Plans as the run's own command did.
fn plan(invocation: &Invocation, secrets: &[Secret], symbols: &SymbolSources) -> Result<Plan> {
    let as_option =
        |it: &Secret| OsString::from_vec([it.name.as_bytes(), b"=", &it.value].concat());
    let complete = |play: &mut Play| {
        play.secrets = secrets.iter().map(as_option).collect();
        // Debug files are no input of the guest's, so it does not matter if some have gone.
        play.symbols.debug_folders.retain(|it| it.is_dir());
        (play.symbols.debug_folders).extend_from_slice(&symbols.folders);
        play.symbols.dbgsym |= symbols.dbgsym;
    };
    let parsed = Arguments::try_parse_from(invocation.words(secrets));
    match (parsed.map(|it| it.command), &invocation.entry) {
        (Ok(Command::Run(mut run)), _) => {
            complete(&mut run.play);
            Ok(Plan::load(
                &run.scenario,
                &run.play.settings(run.kernel.as_ref())?,
            )?)
        }
        (Ok(Command::Check(mut check)), Some((scenario, platform))) => {
            complete(&mut check.play);
            Ok(Plan::load(
                scenario.as_ref(),
                &check.play.settings_on(
                    check
                        .platforms()
                        .get(*platform)
                        .copied()
                        .unwrap_or_default(),
                )?,
            )?)
        }
        (Ok(Command::Exec(mut arguments)), _) => {
            complete(&mut arguments.play);
            let is_given = |file: &String| {
                secrets
                    .iter()
                    .any(|it| file.split('=').next() == Some(&it.name))
            };
            arguments.secret_file.retain(|it| !is_given(it));
            Ok(exec::plan_of(&arguments)?.0)
        }
        _ => Err(Failure::bad_input(
            "this linger does not understand its command line",
        )),
    }
}
