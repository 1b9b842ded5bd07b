//! Boots each guest once, and caches the machine.
//!
//! Every play starts from that saved machine, the first one too, so that a warm run and a cold one
//! cannot differ.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use linger_build_cache::{Cache, Key};

use crate::Error;
use crate::job::{Hardware, Job, Outcome, Tracking};
use crate::protocol::Purpose;
use crate::run::play;

/// Raise it with any change to what `child/boot.rs` saves, or to how our devices answer a guest.
const FORMAT: &str = "1";
/// The guest's generator takes the run's own seed as it is set up.
const SEED: u64 = 0;

/// The folder of the booted machine, or else what came of a boot that failed.
pub fn booted(job: &Job, cache: &Cache) -> Result<Result<PathBuf, Outcome>, Error> {
    let mut failed = None;
    let folder = cache.artefact(&key(job)?, "Booting the guest", |stage| {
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
    // The other files are named by their contents, but this may be a developer's own.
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
