//! The programs and libraries that call stacks refer to.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Tells the code files of one run apart.
pub type FileKey = u32;

/// A place in a [`CodeFile`], which a debug file can turn into functions and lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileAddress {
    pub file: FileKey,
    /// The address as the file's own symbol table has it.
    pub offset: u64,
}

/// Describes a place in a function that has no name, in terms that do not change when the function moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    /// A hash of the function's instructions, without the addresses in them.
    pub function: u64,
    /// The distance from the function's start.
    pub offset: u64,
    /// Whether the program's entry point hands this function to the C library, as it does `main`.
    pub is_main: bool,
}

/// A program or library whose code, or code that it called, has loaded or stored a secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Binary {
    /// The file's path in the guest.
    pub path: String,
    /// The build ID, in hexadecimal.
    pub build_id: Option<String>,
    /// The file's SHA-256 in hexadecimal, or `None` if the file could not be read.
    pub sha256: Option<String>,
}

/// A program or library that lacked debug information, and what identifies its separate debug file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CodeFile {
    pub key: FileKey,
    /// The file's path in the guest.
    pub path: String,
    /// The build ID, in hexadecimal.
    pub build_id: Option<String>,
    /// The name and the CRC-32 of the file that holds the debug information.
    pub debug_link: Option<(String, u32)>,
    /// The Debian package that has put the file in the guest.
    pub package: Option<String>,
    /// The file on the host of which this one is a copy.
    pub original: Option<PathBuf>,
}

impl CodeFile {
    /// The last part of the path, with which the name of an unnamed frame starts.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}
