//! Starts gdb, and serves it until it ends.
//!
//! The two talk over a Unix socket in a folder that only the user can enter.

mod connection;
mod history;
mod layout;
mod monitor;
mod session;
mod stub;

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::time::Duration;

use crate::elf::{self, Class};
use crate::moves::{Inferior, Move};
use crate::replay::Replay;
use crate::symbols::{HostFiles, Symbols, quoted};
use crate::{Error, Result};
pub use history::{Copy, History};
use monitor::Monitor;
use session::Session;

const START_SCRIPT: &str = include_str!("start.gdb");
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// How gdb is started.
pub struct Launch<'a> {
    /// The user's own arguments.
    pub arguments: &'a [OsString],
    pub working_folder: &'a Path,
    pub source_folders: &'a [PathBuf],
    pub host: HostFiles<'a>,
    /// Is given a line for the user, just before gdb starts.
    pub announce: &'a dyn Fn(&str),
}

/// The replay must stand at the first copy of `history`.
pub fn run_gdb<'a>(
    replay: Replay<'a>,
    history: History,
    launch: &Launch<'a>,
) -> Result<ExitStatus> {
    let cannot_prepare = |cause| Error::Host("prepare a temporary folder for gdb", cause);
    let mut builder = tempfile::Builder::new();
    let folder = builder
        .prefix("linger-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir();
    let folder = folder.map_err(cannot_prepare)?;
    let inferior = Inferior::new(replay);
    (launch.announce)(&monitor::announcement(&history.copies[0].event, &inferior));
    let mut session = Session {
        inferior,
        monitor: Monitor::new(history),
        symbols: Symbols::new(folder.path(), launch.host),
        update_script: folder.path().join("update.gdb"),
        class: Class::Bits64,
        described_class: Class::Bits64.into(),
        next_move: Move::default(),
    };
    let (listener, mut command) = prepare(folder.path(), &session).map_err(cannot_prepare)?;

    // Ctrl-C reaches gdb too, which passes it on through the socket.
    (signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::default()))
        .map_err(|cause| Error::Host("leave Ctrl-C to gdb", cause))?;
    for folder in launch.source_folders {
        command.arg("--directory").arg(folder);
    }
    let gdb = command
        .args(launch.arguments)
        .current_dir(launch.working_folder)
        .spawn();
    let mut gdb = gdb.map_err(|cause| Error::Host("start gdb", cause))?;
    let served = match accept(&listener, &mut gdb) {
        Ok(Some(socket)) => connection::serve(&mut session, socket),
        Ok(None) => Ok(()),
        Err(cause) => Err(Error::Host("wait for gdb", cause)),
    };
    drop((session, listener));
    let status = gdb
        .wait()
        .map_err(|cause| Error::Host("wait for gdb", cause));
    served.and(status)
}

fn prepare(folder: &Path, session: &Session) -> io::Result<(UnixListener, Command)> {
    let [socket, script, empty] = ["socket", "start.gdb", "empty"].map(|name| folder.join(name));
    fs::write(&empty, elf::file_of(&[]))?;
    let commands = (START_SCRIPT.replace("{empty}", &quoted(&empty)))
        .replace("{socket}", &socket.to_string_lossy())
        .replace("{update}", &session.update_script.to_string_lossy());
    fs::write(&script, session.symbols.settings() + &commands)?;
    let mut command = Command::new("gdb");
    command.arg("--quiet").arg("--command").arg(script);
    // linger has asked the servers already, and gdb's question about them would not be seen.
    command.env_remove("DEBUGINFOD_URLS");
    Ok((UnixListener::bind(socket)?, command))
}

/// Returns `None` if gdb ends without connecting, as it does when it is given a wrong argument.
fn accept(listener: &UnixListener, gdb: &mut Child) -> io::Result<Option<UnixStream>> {
    listener.set_nonblocking(true)?;
    while gdb.try_wait()?.is_none() {
        match listener.accept() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                std::thread::sleep(POLL_INTERVAL)
            }
            accepted => return accepted.map(|(socket, _)| Some(socket)),
        }
    }
    Ok(None)
}
