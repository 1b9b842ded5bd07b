//! What can go wrong in a build.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

/// Each message includes its cause, so no variant has a `source`.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user asked for something that cannot be built.
    #[error("{0}")]
    BadInput(String),

    #[error("Debian 13 has no package named `{name}`; look for it with `apt-cache search`")]
    UnknownPackage { name: String },

    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },

    #[error("{stage} failed: {cause}\n{log_tail}\nThe whole log is in {}", log.display())]
    StageFailed {
        stage: String,
        cause: String,
        log_tail: String,
        log: PathBuf,
    },

    #[error(
        "linger's own patch {patch} does not apply to {patched}:{details}\n\
         This is a fault in linger, not in your input. The patch is known to apply to version \
         {known_to_fit}.\nIf the package is older than that, or its version is unknown, run \
         `linger cache prune --outdated` and try again. Otherwise update linger, or report this \
         message as a bug."
    )]
    OwnPatchRejected {
        patch: String,
        patched: String,
        details: String,
        known_to_fit: &'static str,
    },

    #[error("this run needs the step \"{stage}\"")]
    NotCached { stage: String },

    #[error("{} is damaged ({cause}); unpack the bundle again", entry.display())]
    DamagedBundle { entry: PathBuf, cause: String },

    #[error("this host lacks packages that linger needs; install them with:\n  {command}")]
    MissingHostPackages { command: String },

    /// The host cannot run builds, for example because it is not Debian or Ubuntu.
    #[error("{0}")]
    UnfitHost(String),
}

impl Error {
    /// Whether the user's input is at fault, rather than the host or a build.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::BadInput(_) | Self::UnknownPackage { .. })
    }
}

/// Adds the file's name to an I/O error.
pub trait IoContext<T> {
    /// The message reads "cannot ACTION PATH: CAUSE".
    fn cannot(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for std::result::Result<T, E> {
    fn cannot(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error::Io {
            action,
            path: path.as_ref().to_owned(),
            cause: cause.into(),
        })
    }
}
