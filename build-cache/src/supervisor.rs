//! Runs a command so that none of its descendants outlives linger, however linger exits.
//!
//! No signal handler can catch `kill -9`, so a separate process does the cleaning up. That process,
//! `supervisor.sh`, is the command's parent. It learns that linger has exited when a pipe closes.

use std::env;
use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{getpid, set_child_subreaper, setsid};

/// Builds use only the system's tools, so that a version manager or a compiler wrapper on the
/// user's path cannot change an artefact.
pub(crate) const SYSTEM_PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

/// The only environment variables that a build inherits. It needs them to reach a mirror.
const INHERITED: [&str; 6] = [
    "APT_CONFIG",
    "HOME",
    "SSL_CERT_FILE",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

pub(crate) struct Supervised {
    supervisor: Child,
    lifeline: Option<ChildStdin>,
}

impl Supervised {
    pub fn spawn(
        command: &Command,
        scratch: &Path,
        output: Stdio,
        errors: Stdio,
        locks: Vec<RawFd>,
    ) -> io::Result<Self> {
        let inherited = INHERITED.map(|name| Some((name, env::var_os(name)?)));
        let given = command.get_envs().map(|(name, value)| Some((name, value?)));
        let mut wrapper = Command::new("/bin/bash");
        wrapper
            .args(["--norc", "-c", include_str!("supervisor.sh"), "supervisor"])
            .arg(command.get_program())
            .args(command.get_args())
            .current_dir(command.get_current_dir().unwrap_or(scratch))
            .env_clear()
            .envs(inherited.into_iter().flatten())
            .envs([("PATH", SYSTEM_PATH), ("LC_ALL", "C.UTF-8")])
            .env("TMPDIR", scratch)
            .envs(given.flatten())
            .stdin(Stdio::piped())
            .stdout(output)
            .stderr(errors);
        prepare_supervisor(&mut wrapper, locks);
        let mut supervisor = wrapper.spawn()?;
        let lifeline = supervisor.stdin.take();
        Ok(Self {
            supervisor,
            lifeline,
        })
    }

    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        self.supervisor.wait()
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        drop(self.lifeline.take());
        let _ = self.supervisor.wait();
    }
}

#[expect(
    unsafe_code,
    reason = "std has no safe way to act between fork and exec"
)]
fn prepare_supervisor(wrapper: &mut Command, locks: Vec<RawFd>) {
    let prepare = move || {
        // In a session of its own, the supervisor survives a signal to linger's process group.
        setsid()?;
        // Daemons and other orphans become the supervisor's children, so it can find them.
        set_child_subreaper(Some(getpid()))?;
        for &lock in &locks {
            // SAFETY: the stage keeps its locks open while it runs a command.
            fcntl_setfd(unsafe { BorrowedFd::borrow_raw(lock) }, FdFlags::empty())?;
        }
        Ok(())
    };
    // SAFETY: `prepare` only makes system calls; it neither allocates nor takes a mutex.
    unsafe { wrapper.pre_exec(prepare) };
}
