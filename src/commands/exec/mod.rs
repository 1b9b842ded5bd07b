//! `linger exec`.

mod relay;
mod scenario;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use clap::Args;
use linger_emulator::{Event, Stream};
use linger_pipeline::{DebugFinder, Plan, Stored, host_program};
use linger_queries::baseline::Scope;
use linger_queries::{RunName, Store, Verdict};
use linger_scenario_format::{Document, Layer};

use super::check::outcome::{self, Outcome};
use super::check::result_files::ResultFiles;
use crate::answers::{self, Sources};
use crate::arguments::{Exec, Invocation, Shared};
use crate::failure::{Failure, Result};
use crate::output::{Format, count, note, print, print_rows, write_private};
use crate::progress::Stages;
use crate::setup;
use crate::verbose::Verbose;
use relay::Relay;

pub fn execute(arguments: &Exec, shared: &Shared) -> Result {
    refuse_late_options(arguments)?;
    let files = ResultFiles::open(
        "exec",
        &arguments.results,
        shared,
        arguments.save.as_deref(),
    )?;
    let mut plan = plan(arguments, shared)?;
    files.apply_baseline(&mut plan);
    if !arguments.forms.is_empty() && !arguments.forms.iter().any(|it| it == "plain") {
        note(
            "warning: --forms leaves out `plain`, so an exact copy of the secret will not fail the check",
        );
    }
    let (start, stages) = (Instant::now(), Arc::new(Stages::default()));
    let wanted = arguments.play.name.as_deref();
    let name = wanted.map_or(RunName::Numbered(&plan.scenario.name), RunName::Exactly);
    let mut relay = Relay::new(&plan.scenario.script, arguments.play.reveal, shared.format);
    let is_sent = plan.check_secrets_are_sent().map_err(Failure::from);
    let stored = is_sent
        .and_then(|()| setup::open_cache(&stages))
        .and_then(|cache| {
            let built = setup::build(&plan, &cache)?;
            let mut verbose = Verbose::new(&arguments.play, &plan.scenario.script, &stages);
            let outcome = built.play(&mut |event| match event {
                // The relay shows the program's output in any case.
                Event::StepWrote {
                    stream: Stream::KernelLog,
                    ..
                } => verbose.show(&event),
                _ => relay.show(event),
            })?;
            let stored = plan.store(&built, &outcome, &shared.store, name)?;
            Ok((stored, built.debug_files))
        });
    stages.close();
    relay.finish();
    let scope = Scope::of(&plan.scenario);
    let title = format!("{} on {}", scope.scenario, scope.kernel);
    let mut outcome = Outcome::new(&title, &plan.scenario, start.elapsed());
    let (stored, finder) = match stored {
        Ok(stored) => stored,
        Err(failure) => {
            outcome.failure = Some(failure.message.clone());
            return files.finish(&[outcome], false).and(Err(failure));
        }
    };
    answers::symbols::warn_of_problems(&finder);

    outcome.read(&shared.store, (&plan, &stored), arguments.play.reveal)?;
    match shared.format {
        Format::Table => show(
            &outcome,
            (&plan, &finder),
            &stored,
            &shared.store,
            arguments.play.reveal,
        )?,
        format => print_rows(&outcome::records(std::slice::from_ref(&outcome)), format)?,
    }
    files.finish(std::slice::from_ref(&outcome), arguments.play.reveal)?;
    conclude(&outcome, &stored.name)
}

/// Refuses linger's own options after the program's name, unless the user wrote `--`. They would be
/// passed to the program, and linger would silently check something other than what the user meant.
fn refuse_late_options(arguments: &Exec) -> Result {
    let command = Exec::augment_args(clap::Command::new("exec"));
    let is_own = |word: &&String| {
        let name = word.strip_prefix("--").and_then(|it| it.split('=').next());
        name.is_some() && command.get_arguments().any(|it| it.get_long() == name)
    };
    match arguments.command.iter().find(is_own) {
        Some(word) if !std::env::args_os().any(|it| it == "--") => {
            Err(Failure::bad_input(format!(
                "{} comes after the program, so it would be passed to the program; move it before the program, or, if it is the program's own option, put `--` before the program",
                word.split('=').next().unwrap_or(word)
            )))
        }
        _ => Ok(()),
    }
}

/// Reports a layer that cannot affect the program, which the user would otherwise take for a layer
/// that does not work.
fn check_layers(arguments: &Exec) -> Result {
    let on_host = arguments
        .command
        .first()
        .filter(|_| arguments.image.is_none());
    for layer in &arguments.play.layers {
        let (compiler, remedy) = match layer {
            Layer::Stack => ("GCC", "-fplugin=zero_stack.so, as docs/layers.md shows"),
            Layer::Shreds => ("Clang", "shred-cc, as docs/shreds.md shows"),
            Layer::Heap
                if let Some(program) =
                    on_host.filter(|it| host_program::lacks_glibc_loader(it.as_ref())) =>
            {
                note(&format!(
                    "warning: the layer `heap` cannot reach {program}, which does not load glibc dynamically"
                ));
                continue;
            }
            Layer::Heap | Layer::Jvm => continue,
        };
        return Err(Failure::bad_input(format!(
            "the layer `{}` is a plugin for {compiler}, and `exec` compiles nothing; leave the option out, and build the program with {remedy}",
            layer.name()
        )));
    }
    Ok(())
}

/// Makes the plan, and gives the scenario that it was made from.
pub(super) fn plan_of(arguments: &Exec) -> Result<(Plan, Document)> {
    let folder = arguments.save.as_deref().and_then(Path::parent);
    let folder = folder.unwrap_or("".as_ref());
    let document = scenario::from_flags(arguments, folder)?;
    let program = arguments
        .command
        .first()
        .and_then(|it| Path::new(it).file_name());
    let name = program.or(arguments.image.as_deref().and_then(Path::file_stem));
    let name = name.unwrap_or("image".as_ref());
    let settings = arguments.play.settings_without_overrides();
    let plan = Plan::from_document(&name.to_string_lossy(), &document, folder, &settings)?;
    Ok((plan, document))
}

fn plan(arguments: &Exec, shared: &Shared) -> Result<Plan> {
    check_layers(arguments)?;
    let (mut plan, document) = plan_of(arguments)?;
    let twins = arguments.twin.iter().map(|it| it.as_os_str());
    let hidden = Vec::from_iter(twins.chain(arguments.watch.iter().map(|it| it.as_ref())));
    plan.invocation = Invocation::of_this_command(&arguments.play, &hidden).to_text();
    linger_queries::check_can_save(&shared.store, arguments.play.name.as_deref())?;
    if let Some(path) = &arguments.save {
        if path.extension().is_none_or(|it| it != "toml") {
            return Err(Failure::bad_input("--save needs a name that ends in .toml"));
        }
        write_private(path, &shared.store, document.to_toml().as_bytes())?;
    }
    Ok(plan)
}

fn show(
    outcome: &Outcome,
    (plan, finder): (&Plan, &DebugFinder),
    stored: &Stored,
    store: &Path,
    reveal: bool,
) -> Result {
    let store = Store::open(store)?;
    let run = store.run(Some(&stored.name))?;
    let hidden = if reveal { &[] } else { &stored.secrets[..] };
    let mut files = store.code_files(&run)?;
    files.retain(|it| it.original.is_some());
    let found = files.iter().zip(finder.find(&files));
    // The lines of a distribution's library are not the program's own.
    let own = found.filter(|(file, _)| !file.original.as_ref().is_some_and(|it| is_of_system(it)));
    let sources =
        Sources::new(&plan.scenario, hidden).with_debug_files(own.filter_map(|it| it.1).collect());
    print(answers::leaks(
        &store,
        &run,
        &store.masks(&run, reveal)?,
        &sources,
    )?)?;
    print(String::from_iter(
        outcome.checks.iter().map(|it| answers::check(&it.result)),
    ))?;
    print(answers::lifetimes(&store, &run, reveal)?)?;
    print(answers::losses(&outcome.losses))?;
    answers::symbols::hint(&store, &run)
}

fn is_of_system(path: &Path) -> bool {
    ["/lib", "/lib64", "/usr/lib"]
        .iter()
        .any(|it| path.starts_with(it))
}

fn conclude(outcome: &Outcome, run: &str) -> Result {
    let with = |verdict| {
        outcome
            .checks
            .iter()
            .filter(move |it| it.result.verdict == verdict)
    };
    match (
        with(Verdict::Fail).count(),
        &outcome.failure,
        with(Verdict::Undecided).next(),
    ) {
        (0, Some(reason), _) => Err(Failure::no_verdict(format!("no verdict: {reason}"))),
        (0, None, Some(check)) => Err(Failure::no_verdict(format!(
            "no verdict at `{}`: {}",
            check.result.snapshot,
            check.result.explanation()
        ))),
        (0, None, None) => Ok(()),
        (failed, reason, _) => {
            let also = reason.as_ref().map(|it| format!("; also, {it}"));
            let checks = count(failed as u64, "check");
            Err(Failure::failed(format!(
                "{checks} failed in the run `{run}`{}",
                also.unwrap_or_default()
            )))
        }
    }
}
