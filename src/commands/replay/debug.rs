//! `linger debug` goes back to the write of a row, or to a release, and starts gdb there.

use linger_debugger::{Copy, History, HostFiles, Launch, run_gdb};
use linger_emulator::conversation::{Followed, INSTRUCTION_NS};
use linger_queries::{Finding, Moments, SecretTraces, Store};
use linger_scenario_format::script::Script;

use super::rebuild::Rebuilt;
use crate::arguments::{Debug, Shared};
use crate::failure::{Failure, Result};
use crate::output::note;
use crate::setup::AskUser;

pub fn execute(arguments: &Debug, shared: &Shared) -> Result {
    let (store, id) = (Store::open(&shared.store)?, arguments.id);
    let moments = store.moments_of(match (arguments.release, arguments.flow) {
        (true, _) => Finding::Release(id),
        (_, true) => Finding::Flow(id),
        _ => Finding::Row(id),
    })?;
    if let Some(wanted) = shared.run.as_ref().filter(|&wanted| *wanted != moments.run) {
        return Err(Failure::bad_input(format!(
            "the id {id} belongs to the run `{}`, not to `{wanted}`",
            moments.run
        )));
    }
    let copies = copies(&moments, id);
    let Some(ns) = copies.first().map(|it| it.ns) else {
        return Err(Failure::bad_input(format!(
            "no write of row {id} was recorded, so there is no instruction to stop at; `linger dump` gives the machine at its snapshot"
        )));
    };
    let working_folder = std::env::current_dir().map_err(Failure::bad_input)?;
    let run = store.run(Some(&moments.run))?;
    let rebuilt = Rebuilt::new(&store, &run, &arguments.replay)?;
    let folders = std::env::var_os("PATH").unwrap_or_default();
    if !std::env::split_paths(&folders).any(|it| it.join("gdb").is_file()) {
        linger_pipeline::ensure_host_packages(&["gdb"], &AskUser)?;
    }

    let script = &rebuilt.plan.scenario.script;
    let (secret, followed) = secret_to_follow(&moments.secret, &store.secret_traces(&run)?, script);
    let replay = rebuilt.replay(followed, |replay| replay.go_to(ns))?;
    let write = moments
        .writes
        .first()
        .filter(|_| moments.released_ns.is_none());
    let is_elsewhere = write
        .and_then(|it| it.pc)
        .is_some_and(|pc| pc != replay.now.pc);
    if is_elsewhere || replay.now.ns.abs_diff(ns) >= INSTRUCTION_NS {
        return Err(rebuilt.divergence());
    }
    let launch = Launch {
        arguments: &arguments.gdb_arguments,
        working_folder: &working_folder,
        source_folders: &rebuilt.plan.source_folders(),
        host: HostFiles {
            vmlinux: &rebuilt.built.job.hardware.vmlinux,
            find_debug_files: &|path, contents| rebuilt.debug_files(path, contents),
        },
        announce: &|line| note(&format!("{line} `monitor help` lists linger's commands.")),
    };
    match run_gdb(replay, History { secret, copies }, &launch).map_err(|it| rebuilt.failure(it))? {
        status if status.success() => Ok(()),
        status => Err(Failure::failed(format!("gdb ended with {status}"))),
    }
}

fn copies(moments: &Moments, id: i64) -> Vec<Copy> {
    let release = moments.released_ns.map(|ns| Copy {
        event: format!("release {id}"),
        ns,
        overwritten_ns: None,
    });
    let writes = moments.writes.iter().map(|write| Copy {
        event: match &write.device {
            Some(device) => format!(
                "the instruction during which `{device}` wrote flow {}",
                write.flow
            ),
            None => format!("the write of flow {}", write.flow),
        },
        ns: write.ns,
        overwritten_ns: write.overwritten_ns,
    });
    let mut copies = Vec::from_iter(release.into_iter().chain(writes));
    // A row may have been written by several flows, and lasts as long as the last of them.
    if let Some(subject) = copies.first_mut() {
        subject.overwritten_ns = moments.overwritten_ns;
    }
    copies
}

/// A key that was found by its use is followed as the secret that it was made from.
fn secret_to_follow(
    name: &str,
    stored: &[SecretTraces],
    script: &Script,
) -> (Option<String>, Followed) {
    let find = |name: &str| stored.iter().find(|it| it.name == name);
    let name = find(name)
        .and_then(|it| it.made_from.as_deref())
        .unwrap_or(name);
    let is_declared = script.searched_names().all(|it| it != name);
    let index = script.secrets.iter().position(|it| it.name == name);
    let followed = match (index, find(name)) {
        (Some(index), _) => Followed::InScript(index),
        (None, Some(born)) if is_declared => Followed::Born {
            name: name.to_owned(),
            length: born.length,
        },
        _ => return (None, Followed::Nothing),
    };
    (Some(name.to_owned()), followed)
}
