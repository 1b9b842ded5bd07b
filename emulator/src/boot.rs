//! Boots each guest once, and caches the machine.
//!
//! Every play starts from that saved machine, the first one too, so that a warm run and a cold one
//! cannot differ.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use linger_build_cache::{Cache, Key};
use linger_scenario_format::script::{Action, Script, Step, Text};

use crate::error::Error;
use crate::job::{AddedPackages, Failure, Hardware, Job, Outcome, Tracking};
use crate::play::play;
use crate::protocol::Purpose;
use crate::twins::TwinPlan;

/// Raise this whenever a boot saves something else, or our devices answer a guest differently.
const FORMAT: &str = "2";
/// Every boot uses this seed. The guest's random generator gets the run's own seed afterwards.
const SEED: u64 = 0;
const INSTALLATION_TIMEOUT: Duration = Duration::from_secs(600);

/// Gives the folder of the booted machine. If the guest does not boot, gives that play's outcome.
pub fn booted(job: &Job, cache: &Cache) -> Result<Result<PathBuf, Outcome>, Error> {
    let quiet = || {
        let mut job = Job {
            seed: SEED,
            tracking: Tracking::Off,
            twins: TwinPlan::default(),
            save_machines_in: None,
            ..job.clone()
        };
        job.hardware.run_disk.clear();
        job
    };
    let stage = (&key(job, cache)?, "Booting the guest");
    let bare = saved(job, cache, stage, &parts(job), |to| {
        play(&quiet(), Purpose::Boot(to), &mut drop)
    })?;
    let (Ok(from), Some(added)) = (&bare, &job.hardware.added_packages) else {
        return Ok(bare);
    };
    let key = key_with_packages(from, added, cache);
    let stage = (&key, "Installing the packages in the guest");
    saved(job, cache, stage, &[from, &added.archive], |to| {
        let mut job = quiet();
        job.script = installation(&added.command);
        job.hardware.run_disk = std::fs::read(&added.archive)?;
        let from = from.clone();
        play(&job, Purpose::Install { from, to }, &mut drop)
    })
}

/// Gives the folder in which [`booted`] has saved the machine before it added any packages.
pub fn without_packages(job: &Job, cache: &Cache) -> Result<PathBuf, Error> {
    Ok(cache.folder_of(&key(job, cache)?))
}

fn installation(command: &str) -> Script {
    let step = Step {
        action: Action::Run {
            command: Text {
                bytes: command.into(),
                marks: Vec::new(),
            },
            stdin: Text::default(),
            status: 0,
        },
        expect: None,
        timeout: INSTALLATION_TIMEOUT,
        label: "installing the guest's packages".into(),
    };
    Script {
        steps: vec![step],
        ..Script::default()
    }
}

/// Gives the cached machine, or has `play` save it in the folder that it is given.
fn saved(
    job: &Job,
    cache: &Cache,
    (key, title): (&Key, &str),
    sources: &[&Path],
    play: impl FnOnce(PathBuf) -> Result<Outcome, Error>,
) -> Result<Result<PathBuf, Outcome>, Error> {
    let mut failed = None;
    let folder = cache.artefact(key, title, |stage| {
        for path in sources {
            stage.record_inputs_of(path);
        }
        match play(stage.output().to_owned()) {
            Ok(Outcome { failure: None, .. }) => return Ok(()),
            // The steps that were played are not those of the user's script.
            other => {
                failed = Some(other.map(|it| Outcome {
                    failure: it.failure,
                    ..Outcome::default()
                }));
            }
        }
        Err(stage.failure("the guest did not get ready"))
    });
    match failed {
        Some(outcome) => Ok(Err(blame_damage(job, cache, outcome)?)),
        None => Ok(Ok(folder?)),
    }
}

/// If a run has failed before its first snapshot, this reads the cached files that it used. Should
/// some be damaged, the failure names them instead, and the next run builds them again.
pub fn blame_damage(
    job: &Job,
    cache: &Cache,
    result: Result<Outcome, Error>,
) -> Result<Outcome, Error> {
    let is_suspicious = match &result {
        Ok(outcome) => outcome.failure.is_some() && outcome.findings.snapshots.is_empty(),
        Err(error) => !matches!(error, Error::Cache(_)),
    };
    if !is_suspicious {
        return result;
    }
    let mut made = Vec::from_iter(without_packages(job, cache));
    if let Some((bare, added)) = made.first().zip(job.hardware.added_packages.as_ref()) {
        let machine = cache.folder_of(&key_with_packages(bare, added, cache));
        made.extend([added.archive.clone(), machine]);
    }
    let suspects = (parts(job).into_iter()).chain(made.iter().map(PathBuf::as_path));
    // If the check itself fails, the run's own failure is still the best that can be said.
    let damages = suspects.filter_map(|path| cache.report_suspect(path).ok()?);
    let damages = Vec::from_iter(damages.map(|damage| damage.to_string()));
    if damages.is_empty() {
        return result;
    }
    let message =
        damages.join(", and ") + "; run linger again, and it will rebuild what is damaged";
    Ok(Outcome {
        failure: Some(Failure {
            message,
            console: Vec::new(),
        }),
        ..Outcome::default()
    })
}

/// The files from which a machine is booted.
fn parts(job: &Job) -> [&Path; 6] {
    let Hardware {
        firmware,
        kernel,
        initramfs,
        root_disk,
        module_disk,
        ..
    } = &job.hardware;
    [
        &job.library,
        firmware,
        kernel,
        initramfs,
        root_disk,
        module_disk,
    ]
    .map(PathBuf::as_path)
}

fn key(job: &Job, cache: &Cache) -> std::io::Result<Key> {
    let hardware = &job.hardware;
    // The path and the edition of a cached file stand for its contents. The library may be a
    // developer's own file, so its time counts too.
    let editions = parts(job).map(|path| cache.edition_of(path));
    let library = job.library.metadata()?;
    let sizes = [hardware.swap_mib, hardware.scratch_disk_mib].map(u64::from);
    let arguments = (hardware.qemu_arguments().into_iter())
        .chain(hardware.replay_arguments(SEED, [0, 0, sizes[0], sizes[1]]))
        .chain([&job.library, &hardware.root_disk, &hardware.module_disk].map(Into::into));
    Ok(
        Key::new("booted-machine", format!("{} MiB", hardware.memory_mib))
            .inputs([FORMAT, env!("CARGO_PKG_VERSION")])
            .inputs([library.mtime(), library.mtime_nsec()].map(i64::to_le_bytes))
            .inputs(arguments.map(std::ffi::OsString::into_encoded_bytes))
            .inputs(editions.into_iter().flatten()),
    )
}

fn key_with_packages(bare: &Path, added: &AddedPackages, cache: &Cache) -> Key {
    let sources = [bare, &added.archive];
    Key::new("booted-machine", "with added packages")
        .inputs(sources.map(|path| path.as_os_str().as_encoded_bytes()))
        .inputs(sources.iter().filter_map(|path| cache.edition_of(path)))
}
