//! Chooses the QEMU library: the one that linger builds, or the one that `$LINGER_QEMU` names.

use std::env;
use std::path::{self, Path, PathBuf};

use linger_build_cache::Cache;

use crate::{Error, Result};

pub struct Qemu {
    pub library: PathBuf,
    pub firmware: PathBuf,
    pub version: String,
}

/// Returns the library that `$LINGER_QEMU` names, if that variable is set.
pub fn library_from_environment() -> Result<Option<PathBuf>> {
    let Some(value) = env::var_os("LINGER_QEMU").filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    // The path must be absolute, or the loader would look for a bare name in the system's folders.
    match path::absolute(&value) {
        Ok(path) if path.is_file() => Ok(Some(path)),
        _ => Err(Error::BadInput(format!(
            "LINGER_QEMU names {}, which is not a file; set it to the path of a QEMU library, or unset it",
            Path::new(&value).display()
        ))),
    }
}

/// Fetches the firmware, and compiles QEMU unless the user has supplied `own_library`.
pub fn build(cache: &Cache, own_library: Option<PathBuf>) -> Result<Qemu> {
    let (library, version) = match own_library {
        Some(library) => (library, "from LINGER_QEMU".to_owned()),
        None => (linger_qemu::library(cache)?, linger_qemu::version(cache)?),
    };
    Ok(Qemu {
        library,
        firmware: linger_qemu::firmware(cache)?,
        version,
    })
}
