//! Expands the arguments of `check` into the list of runs to play.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use linger_build_cache::files;
use linger_pipeline::Plan;
use linger_queries::baseline::Scope;

use super::baseline_file;
use crate::arguments::{Check, Invocation, PlaceInSuite};
use crate::failure::{Failure, Result};
use crate::output::{count, is_same_file};

/// One scenario on one kernel.
pub struct Entry {
    pub plan: Plan,
    /// A unique title for progress and reports.
    pub title: String,
    /// The run's name, if `--name` was given. Otherwise the name is `stem` and a number.
    pub name: Option<String>,
    pub stem: String,
}

impl Entry {
    pub fn is_built_like(&self, other: &Self) -> bool {
        let (own, other) = (&self.plan.scenario.guest, &other.plan.scenario.guest);
        (&own.kernel, &own.packages) == (&other.kernel, &other.packages)
    }
}

/// Returns this shard's runs. Every scenario is validated, so that all shards refuse the same mistakes.
pub fn entries(arguments: &Check) -> Result<Vec<Entry>> {
    let (mut paths, baseline) = (Vec::new(), arguments.results.baseline.as_deref());
    for argument in &arguments.scenarios {
        paths.extend(scenarios_in(argument, baseline)?);
    }
    let platforms = arguments.platforms();
    let is_alone = paths.len() * platforms.len() == 1;
    let (mut entries, mut invocations) = (Vec::<Entry>::new(), Vec::new());
    // Ordering the runs by kernel gives each shard an even share of each kernel.
    for ((index, &platform), path) in platforms
        .iter()
        .enumerate()
        .flat_map(|it| paths.iter().map(move |path| (it, path)))
    {
        let plan = Plan::load(path, &arguments.play.settings_on(platform)?)?;
        let mut invocation = Invocation::of_this_command(&arguments.play, &[]);
        invocation.entry = Some((path.into(), index));
        invocations.push(invocation);
        let (scenario, guest) = (&plan.scenario.name, &plan.scenario.guest);
        let kernel = guest.machine.cpu.qualify(&guest.kernel.name());
        if plan.scenario.checks.is_empty() {
            let path = path.display();
            return Err(Failure::no_verdict(format!(
                "no verdict: {path} has no [[checks]]"
            )));
        }
        let scope = Scope::of(&plan.scenario);
        if baseline.is_some()
            && entries
                .iter()
                .any(|it| Scope::of(&it.plan.scenario) == scope)
        {
            return Err(Failure::bad_input(format!(
                "the suite has two runs of a scenario named `{}` on a kernel named `{}`, which a baseline cannot tell apart; rename one",
                scope.scenario, scope.kernel
            )));
        }
        let stem = format!("{scenario}-{}", scope.kernel);
        let mut title = format!("{scenario} on {kernel}");
        if entries.iter().any(|earlier| earlier.title == title) {
            title = format!("{} on {kernel} (#{})", path.display(), entries.len() + 1);
        }
        let name = arguments.play.name.as_ref().map(|name| match is_alone {
            true => name.clone(),
            false => format!("{name}-{stem}"),
        });
        entries.push(Entry {
            plan,
            title,
            name,
            stem,
        });
    }
    let (shard, shards) = arguments.shard;
    record_invocations(&mut entries, invocations, shards);
    if entries.len() < shard {
        return Err(Failure::no_verdict(format!(
            "no verdict: shard {shard} is empty, as the suite has only {}",
            count(entries.len() as u64, "run")
        )));
    }
    Ok(entries
        .into_iter()
        .skip(shard - 1)
        .step_by(shards)
        .collect())
}

fn record_invocations(entries: &mut [Entry], invocations: Vec<Invocation>, shards: usize) {
    let titles = Vec::from_iter(entries.iter().map(|it| it.title.clone()));
    let command = format!("{:016x}", RandomState::new().hash_one(()));
    for (index, (entry, mut invocation)) in entries.iter_mut().zip(invocations).enumerate() {
        invocation.suite = NonZeroUsize::new(shards).map(|shards| PlaceInSuite {
            command: command.clone(),
            titles: titles.clone(),
            index,
            shards,
        });
        entry.plan.invocation = invocation.to_text();
    }
}

/// A folder stands for the `.toml` files directly inside it. Those in subfolders are left out, because
/// they may be files for the guest, and so are baselines.
fn scenarios_in(argument: &Path, baseline: Option<&Path>) -> Result<Vec<PathBuf>> {
    let is_built_in = |name| linger_scenario_format::built_in_names().contains(&name);
    if !argument.is_dir() || argument.to_str().is_some_and(is_built_in) {
        return Ok(vec![argument.to_owned()]);
    }
    let mut paths = files::list(argument).map_err(Failure::bad_input)?;
    paths.retain(|path| {
        let is_hidden = path
            .file_name()
            .is_some_and(|it| it.as_encoded_bytes()[0] == b'.');
        !is_hidden
            && !baseline.is_some_and(|it| is_same_file(it, path))
            && path
                .extension()
                .is_some_and(|end| end.eq_ignore_ascii_case("toml"))
            // An empty file would pass for a baseline, and may be a scenario that was cut short.
            && !baseline_file::read(path, false).is_ok_and(|it| !it.entries.is_empty())
    });
    match paths.is_empty() {
        true => Err(Failure::bad_input(format!(
            "{} holds no .toml file",
            argument.display()
        ))),
        false => Ok(paths),
    }
}
