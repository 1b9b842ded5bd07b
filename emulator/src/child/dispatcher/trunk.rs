//! Copies a machine that has been set up, once for each play. See [`crate::branches`].

use std::fs::File;
use std::io::{self, BufReader, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use crate::child::qemu::Qemu;
use crate::child::reporter::{Reporter, exit};
use crate::protocol::{self, Report, Request};

const REAPING_INTERVAL: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};

/// Returns only in a branch, with its request and its own reporter.
pub fn branch(qemu: Qemu, reporter: &mut Reporter) -> (Request, Reporter) {
    reporter.send(&Report::SetUp);
    // A branch's socket stays open here until it has ended, so that the parent then finds the log whole.
    let mut branches: Vec<(Pid, OwnedFd)> = Vec::new();
    loop {
        branches.retain(|it| !has_ended(it.0));
        let stdin = io::stdin();
        if poll(
            &mut [PollFd::new(&stdin, PollFlags::IN)],
            Some(&REAPING_INTERVAL),
        ) != Ok(1)
        {
            continue;
        }
        let Some(socket) = next_socket() else { break };
        match fork(qemu) {
            Ok(Some(copy)) => branches.push((copy, socket)),
            Ok(None) => {
                let socket = File::from(socket);
                let request = protocol::receive(&mut BufReader::new(&socket));
                return (request.unwrap_or_else(|_| exit(1)), Reporter::on(socket));
            }
            Err(error) => eprintln!("cannot copy the machine: {error}"),
        }
    }
    for (branch, _) in branches {
        let _ = kill_process(branch, Signal::KILL);
        wait_for(branch);
    }
    exit(0)
}

fn has_ended(branch: Pid) -> bool {
    let Ok(Some((_, status))) = waitpid(Some(branch), WaitOptions::NOHANG) else {
        return false;
    };
    let status = ExitStatus::from_raw(status.as_raw());
    if !status.success() {
        eprintln!("a play ended with {status}");
    }
    true
}

/// Gives `None` once the parent needs no more plays.
fn next_socket() -> Option<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut control, mut byte) = (RecvAncillaryBuffer::new(&mut space), [0]);
    let data = &mut [IoSliceMut::new(&mut byte)];
    retry_on_intr(|| recvmsg(io::stdin(), data, &mut control, RecvFlags::empty())).ok()?;
    control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
        _ => None,
    })
}

/// Gives the copy's id in the original, and `None` in the copy, which ends when the original does.
pub fn fork(qemu: Qemu) -> io::Result<Option<Pid>> {
    let original = rustix::process::getpid();
    match (qemu.fork)() {
        ..0 => Err(io::Error::last_os_error()),
        0 => {
            let is_bound = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
            if is_bound.is_err() || rustix::process::getppid() != Some(original) {
                exit(1);
            }
            Ok(None)
        }
        copy => Ok(Pid::from_raw(copy)),
    }
}

pub fn wait_for(copy: Pid) {
    let _ = retry_on_intr(|| waitpid(Some(copy), WaitOptions::empty()));
}
