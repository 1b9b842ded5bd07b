//! Boots each guest once, and caches the machine.
//!
//! Every play starts from that saved machine, the first one too, so that a warm run and a cold one
//! cannot differ.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use linger_build_cache::{Cache, Key};

use crate::error::Error;
use crate::job::{Failure, Hardware, Job, Outcome, Tracking};
use crate::play::play;
use crate::protocol::Purpose;

/// Raise this whenever a boot saves something else, or our devices answer a guest differently.
const FORMAT: &str = "2";
/// Every boot uses this seed. The guest's random generator gets the run's own seed afterwards.
const SEED: u64 = 0;

/// Gives the folder of the booted machine. If the guest does not boot, gives that play's outcome.
pub fn booted(job: &Job, cache: &Cache) -> Result<Result<PathBuf, Outcome>, Error> {
    let mut failed = None;
    let folder = cache.artefact(&key(job, cache)?, "Booting the guest", |stage| {
        for path in parts(job) {
            stage.record_inputs_of(path);
        }
        let mut job = Job {
            seed: SEED,
            tracking: Tracking::Off,
            ..job.clone()
        };
        job.hardware.run_disk.clear();
        match play(&job, Purpose::Boot(stage.output().to_owned()), &mut |_| {}) {
            Ok(Outcome { failure: None, .. }) => return Ok(()),
            other => failed = Some(other),
        }
        Err(stage.failure("the guest did not boot"))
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
    let machine = key(job, cache).ok().map(|key| cache.folder_of(&key));
    let suspects = parts(job).into_iter().chain(machine.as_deref());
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
