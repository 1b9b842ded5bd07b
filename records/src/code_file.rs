//! The programs and libraries whose debug information was missing when their frames were named.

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

/// A program or library, and what identifies its separate debug file.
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
