//! Copies a machine that has been set up, once for each play. See [`crate::branches`].

use std::io::{self, BufReader, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use crate::child::qemu::Qemu;
use crate::child::reporter::{Reporter, exit};
use crate::protocol::{self, Report, Request};

/// Returns only in a branch, with its request and its own reporter.
pub fn branch(qemu: Qemu, reporter: &mut Reporter) -> (Request, Reporter) {
    reporter.send(&Report::SetUp);
    let mut branches = Vec::new();
    while let Some(socket) = next_socket() {
        branches.retain(|&it| !matches!(waitpid(Some(it), WaitOptions::NOHANG), Ok(Some(_))));
        match fork(qemu) {
            Ok(Some(copy)) => branches.push(copy),
            Ok(None) => {
                let socket = UnixStream::from(socket);
                let request = protocol::receive(&mut BufReader::new(&socket));
                let request = request.unwrap_or_else(|_| exit(1));
                return (request, Reporter::on(OwnedFd::from(socket).into()));
            }
            Err(error) => eprintln!("cannot copy the machine: {error}"),
        }
    }
    for branch in branches {
        let _ = kill_process(branch, Signal::KILL);
        wait_for(branch);
    }
    exit(0)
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
