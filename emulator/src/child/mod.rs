//! The child process, in which QEMU runs together with the taint engine and the player.
//!
//! Each module below imports only those that are listed before it.
//!
//! | Module | Job |
//! |---|---|
//! | `reporter` | Sends results to the parent process. |
//! | `qemu` | Calls into the QEMU library. |
//! | `machine` | The guest's CPUs, RAM and devices, and their shadows. |
//! | `tracker` | Moves tags where generated code does not, and keeps the flow log. |
//! | `keys` | Notices the keys that the guest uses, and taints them at their birth. |
//! | `snapshots` | Turns the machine's tainted bytes into rows. |
//! | `debugging` | Looks at a paused machine, and searches for breakpoints and watchpoints. |
//! | `dispatcher` | Receives QEMU's calls, and passes each on to the above and to the observers. |

mod debugging;
mod dispatcher;
mod keys;
mod machine;
mod qemu;
mod reporter;
mod snapshots;
mod tracker;

use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::path::Path;

use linger_introspection::Kernel;
use linger_journal::DiskId;
use memmap2::Mmap;
use rustix::process::Signal;

use crate::job::{Failure, Tracking};
use crate::protocol::{self, CHILD_ARGUMENT, Request};
use dispatcher::Preparation;
use machine::Devices;
use qemu::Qemu;
pub use qemu::Vocabulary;
use reporter::Reporter;

/// If [`crate::run`] started this process, this becomes the emulator and never returns.
pub fn serve_if_child() {
    if std::env::args_os()
        .nth(1)
        .is_none_or(|argument| argument != CHILD_ARGUMENT)
    {
        return;
    }
    let mut reporter = Reporter::on_standard_output().expect("the parent gave us its pipe");
    let Err(error) = serve(&reporter);
    reporter.end(Some(Failure {
        message: format!("the emulator could not start: {error}"),
        console: Vec::new(),
    }))
}

fn serve(reporter: &Reporter) -> Result<Infallible, Box<dyn std::error::Error>> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    let request: Request = protocol::receive(&mut io::stdin())?;
    let job = &request.job;
    let qemu = Qemu::load(&job.library)?;
    let kernel = Kernel::load(&map_cached(&job.hardware.vmlinux)?)?;
    let devices = Devices::new(&job.hardware)?;

    let mut arguments = job.hardware.qemu_arguments();
    let disk_sizes = DiskId::ALL.map(|id| devices.drives.disk(id).size());
    arguments.extend(job.hardware.replay_arguments(job.seed, disk_sizes));
    let (is_elastic, seed) = (job.tracking == Tracking::Elastic, job.seed);
    let callbacks = dispatcher::callbacks(Preparation {
        qemu,
        request,
        kernel,
        devices,
        reporter: reporter.try_clone()?,
    });
    qemu.start(arguments, callbacks, is_elastic, seed)
}

#[allow(unsafe_code, reason = "most of a kernel's file is never looked at")]
fn map_cached(path: &Path) -> io::Result<Mmap> {
    // SAFETY: cached files are only ever replaced by renaming.
    unsafe { Mmap::map(&File::open(path)?) }
}
