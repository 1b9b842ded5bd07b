//! Checks that linger reads a guest's kernel rightly, once for each booted machine.
//!
//! A kernel whose structures have changed gives wrong owners as easily as unknown ones, and a check
//! that selects by owner would then pass over a leak. So the machine is played once with a scenario
//! whose results are known: the guest's program `specimens` puts a marker in an object of each kind.
//! Taint finds the markers without any knowledge of Linux, and `verdict` compares their rows with
//! what the program did. Each part of the kernel that is misread becomes a loss of every run.
//!
//! That play is thrown away, so it leaves no trace in the booted machine.

mod lacks;
mod specimen;
mod verdict;

use std::fs::File;
use std::path::Path;

use linger_build_cache::{Cache, Key};
use linger_records::Loss;
use linger_scenario_format::Scenario;
use linger_scenario_format::script::Action;

use crate::error::Error;
use crate::job::{Job, Tracking};
use crate::play::play;
use crate::protocol::{self, Purpose};
use crate::twins::TwinPlan;
pub use lacks::add_lacks;

const SCENARIO: &str = include_str!("scenario.toml");
/// A hash of the source of all that reads the kernel, which the build script computes.
const READER: &str = env!("LINGER_READER_HASH");
const DATAGRAM_BYTES: usize = 4;
const FILE: &str = "losses";

/// Gives a loss for each part of the kernel that linger cannot read in the booted `machine`.
pub fn unreadable_parts(job: &Job, machine: &Path, cache: &Cache) -> Result<Vec<Loss>, Error> {
    let sources = [machine, &job.hardware.vmlinux];
    let key = Key::new("kernel-check", format!("{} MiB", job.hardware.memory_mib))
        .input(READER)
        .inputs(sources.map(|path| path.as_os_str().as_encoded_bytes()))
        .inputs(sources.iter().filter_map(|path| cache.edition_of(path)));
    let mut not_kept = None;
    let folder = cache.artefact(&key, "Checking how linger reads the kernel", |stage| {
        stage.record_inputs_of(machine);
        match check(job, machine) {
            Ok((losses, true)) => File::create(stage.output().join(FILE))
                .and_then(|mut file| protocol::send(&mut file, &losses))
                .map_err(|error| stage.failure(format!("cannot save the result: {error}"))),
            // The host may be to blame for a play that was cut short, so the next run tries again.
            other => {
                not_kept = Some(other.map(|(losses, _)| losses));
                Err(stage.failure("the check did not reach its end"))
            }
        }
    });
    match not_kept {
        Some(losses) => losses,
        None => Ok(protocol::receive(&mut File::open(folder?.join(FILE))?)?),
    }
}

/// Also tells whether the play reached its end.
fn check(job: &Job, machine: &Path) -> Result<(Vec<Loss>, bool), Error> {
    let mut scenario = Scenario::from_text("specimens", SCENARIO).expect("this scenario is valid");
    for step in &mut scenario.script.steps {
        // Virtio's driver copies only short packets in its interrupt handler.
        if let Action::Send { data, .. } = &mut step.action {
            data.bytes.truncate(DATAGRAM_BYTES);
            data.marks.truncate(DATAGRAM_BYTES);
        }
    }
    let mut job = Job {
        script: scenario.script,
        seed: 0,
        tracking: Tracking::Elastic,
        finds_material: false,
        twins: TwinPlan::default(),
        save_machines_in: None,
        ..job.clone()
    };
    job.hardware.run_disk.clear();
    job.hardware.module_folders.clear();
    let purpose = Purpose::CheckReading(machine.to_owned());
    let outcome = play(&job, purpose, &mut drop)?;
    let mut losses = verdict::misread_parts(&outcome);
    add_lacks(&mut losses, &outcome.kernel_lacks);
    Ok((losses, outcome.failure.is_none()))
}
