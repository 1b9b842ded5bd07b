//! How the program of an `exec` step is started in the guest.
//!
//! This crate does not inspect programs. For a program from the host, it calls the
//! [`FindHostProgram`] function in the [`Options`](crate::Options).

use std::io;
use std::path::{Path, PathBuf};

/// The guest's folder in which the program starts, unless an image names another.
pub const WORKING_FOLDER: &str = "/root";

/// Works out how to start the host's binary or script at a path.
pub type FindHostProgram = fn(&Path, Libc, Placement) -> io::Result<Launch>;

/// Where a program from the host lies in the guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// By itself, in the working folder.
    Alone,
    /// At its path on the host, with its folder around it.
    InItsFolder,
}

/// Which C library a dynamically linked program from the host runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Libc {
    /// The guest's, unless it is older than the host's.
    PreferGuest,
    Host,
}

#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// The file that the guest executes, then `argv[0]`, then any arguments that go before the
    /// user's own.
    pub command: Vec<String>,
    /// The files to copy, each as its path on the host and its path in the guest. The program comes
    /// before its libraries.
    pub files: Vec<(PathBuf, String)>,
    /// A folder to copy whole, to the same path in the guest.
    pub folder: Option<PathBuf>,
    /// A Debian package that the guest needs for the program.
    pub package: Option<&'static str>,
    /// The guest's folders to add to `LD_LIBRARY_PATH`.
    pub library_path: Option<String>,
}

impl Launch {
    /// Starts a program of an image. `command` must not be empty.
    pub(crate) fn in_image(command: &[String]) -> Self {
        Self {
            command: [&command[..1], command].concat(),
            ..Self::default()
        }
    }

    /// Starts a program by its name on the guest's `PATH`.
    pub fn of_guest_program(name: &str) -> Self {
        let (program, package) = interpreter(name).unwrap_or((name, None));
        Self {
            command: vec![program.to_owned(); 2],
            package,
            ..Self::default()
        }
    }
}

/// An interpreter needs its standard library, so it always comes from Debian. Each row has the usual
/// name, the name in the guest, and the package to install if not every guest has the interpreter.
const INTERPRETERS: [(&str, &str, Option<&str>); 9] = [
    ("sh", "sh", None),
    ("dash", "dash", None),
    ("bash", "bash", None),
    ("perl", "perl", Some("perl")),
    ("python", "python3", Some("python3")),
    ("ruby", "ruby", Some("ruby")),
    ("node", "node", Some("nodejs")),
    ("php", "php", Some("php-cli")),
    ("lua", "lua5.4", Some("lua5.4")),
];

/// If `name` is a known interpreter, returns its name in the guest and its package. A version at the
/// end of the name, as in `python3.12`, is ignored.
pub fn interpreter(name: &str) -> Option<(&'static str, Option<&'static str>)> {
    let stem = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
    let known = INTERPRETERS.iter().find(|(known, ..)| *known == stem);
    known.map(|&(_, program, package)| (program, package))
}
