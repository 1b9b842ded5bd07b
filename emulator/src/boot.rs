//! Boots each guest once, and caches the machine.
//!
//! Every play starts from that saved machine, the first one too, so that a warm run and a cold one
//! cannot differ.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use linger_build_cache::{Cache, Key};

use crate::error::Error;
use crate::job::{Hardware, Job, Outcome, Tracking};
use crate::play::play;
use crate::protocol::Purpose;

/// Raise this whenever a boot saves something else, or our devices answer a guest differently.
const FORMAT: &str = "2";
/// Every boot uses this seed. The guest's random generator gets the run's own seed afterwards.
const SEED: u64 = 0;

/// Gives the folder of the booted machine. If the guest does not boot, gives that play's outcome.
pub fn booted(job: &Job, cache: &Cache) -> Result<Result<PathBuf, Outcome>, Error> {
    let mut failed = None;
    let folder = cache.artefact(&key(job)?, "Booting the guest", |stage| {
        let Hardware {
            firmware,
            kernel,
            initramfs,
            root_disk,
            ..
        } = &job.hardware;
        for path in [&job.library, firmware, kernel, initramfs, root_disk] {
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
        Some(outcome) => Ok(Err(outcome?)),
        None => Ok(Ok(folder?)),
    }
}

fn key(job: &Job) -> std::io::Result<Key> {
    let hardware = &job.hardware;
    // The paths of cached files stand for their contents. The library may be a developer's own file,
    // so its time counts too.
    let library = job.library.metadata()?;
    let sizes = [hardware.swap_mib, hardware.scratch_disk_mib].map(u64::from);
    let arguments = (hardware.qemu_arguments().into_iter())
        .chain(Hardware::replay_arguments(SEED, [0, 0, sizes[0], sizes[1]]))
        .chain([&job.library, &hardware.root_disk].map(Into::into));
    Ok(
        Key::new("booted-machine", format!("{} MiB", hardware.memory_mib))
            .inputs([FORMAT, env!("CARGO_PKG_VERSION")])
            .inputs([library.mtime(), library.mtime_nsec()].map(i64::to_le_bytes))
            .inputs(arguments.map(std::ffi::OsString::into_encoded_bytes)),
    )
}
