//! The child process: QEMU, with the engine and the player inside it.

mod abi;
mod boot;
mod callbacks;
mod controls;
mod devices;
mod disk;
mod family;
mod faults;
mod frees;
mod guest_logs;
mod heap;
mod holders;
mod hooks;
mod journal;
mod memory;
mod ports;
mod probes;
mod qemu;
mod requests;
mod sampling;
mod screen;
mod session;
mod snapshot;
mod translator;

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use linger_introspection::Kernel;
use rustix::process::Signal;

use crate::job::{Failure, Hardware, Tracking};
use crate::protocol::{self, CHILD_ARGUMENT, Report, Request};
use devices::Devices;
pub use probes::check_moments;
pub use qemu::Vocabulary;

/// All that a session needs and that exists before the machine does.
struct Preparation {
    qemu: &'static abi::Qemu,
    request: Request,
    kernel: Kernel,
    devices: Devices,
    reports: File,
}

/// Becomes the emulator, never to return, if [`crate::run`] started this process.
pub fn serve_if_child() {
    if std::env::args_os()
        .nth(1)
        .is_none_or(|argument| argument != CHILD_ARGUMENT)
    {
        return;
    }
    let mut reports = take_standard_output().expect("the parent gave us its pipe");
    let Err(error) = serve(&reports);
    let message = format!("the emulator could not start: {error}");
    let failure = Some(Failure {
        message,
        console: Vec::new(),
    });
    let _ = protocol::send(
        &mut reports,
        &Report::End {
            losses: Vec::new(),
            failure,
        },
    );
    exit(1)
}

/// Whatever QEMU prints goes to the log, not among our reports.
fn take_standard_output() -> io::Result<File> {
    io::stdout().flush()?;
    let pipe = io::stdout().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok(pipe.into())
}

fn serve(reports: &File) -> Result<Infallible, Box<dyn std::error::Error>> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    let request: Request = protocol::receive(&mut io::stdin())?;
    let job = &request.job;
    let qemu = abi::Qemu::load(&job.library)?;
    let kernel = Kernel::load(&std::fs::read(&job.hardware.vmlinux)?)?;
    let devices = Devices::new(&job.hardware)?;

    let mut arguments = job.hardware.qemu_arguments();
    let disk_sizes = devices.disks.each_ref().map(|disk| disk.size());
    arguments.extend(Hardware::replay_arguments(job.seed, disk_sizes));
    let elastic = job.tracking == Tracking::Elastic;
    let reports = reports.try_clone()?;
    let engine = callbacks::engine(Preparation {
        qemu,
        request,
        kernel,
        devices,
        reports,
    });
    qemu.start(arguments, engine, elastic)
}

/// Skips QEMU's exit handlers, which expect its main loop to have stopped the machine.
#[allow(unsafe_code, reason = "std has no way to exit without them")]
fn exit(status: i32) -> ! {
    unsafe extern "C" {
        safe fn _exit(status: i32) -> !;
    }
    _exit(status)
}
