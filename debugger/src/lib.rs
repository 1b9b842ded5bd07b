//! Replays a run for gdb, forwards and backwards, and writes cores of it.
//!
//! Each module imports only those that are listed before it.
//!
//! | Module | Job |
//! |---|---|
//! | `elf` | Writes the parts of ELF files. |
//! | `replay` | Takes the machine to any guest time, from checkpoints, and asks it questions. |
//! | `moves` | Steps and continues, in both directions. |
//! | `symbols` | Exports the guest's code, and writes the commands that load it into gdb. |
//! | `cores` | Writes the core of a process or of the machine. |
//! | `gdb` | Starts gdb, and speaks its protocol. |

mod cores;
mod elf;
mod gdb;
mod moves;
mod replay;
mod symbols;

pub use cores::Core;
pub use gdb::{Copy, History, Launch, run_gdb};
pub use replay::Replay;
pub use symbols::{FindDebugFiles, HostFiles, export_code};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Emulator(#[from] linger_emulator::Error),
    #[error("cannot {0}: {1}")]
    Host(&'static str, std::io::Error),
    #[error("cannot read {0} from the guest's memory")]
    Unreadable(&'static str),
    #[error("the connection to gdb failed: {0}")]
    Protocol(String),
}

pub type Result<T> = std::result::Result<T, Error>;
