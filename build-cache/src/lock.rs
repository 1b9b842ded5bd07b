//! File locks. The kernel releases a lock when its last holder exits, so no lock goes stale.

use std::fs::{File, TryLockError};
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;
use std::time::SystemTime;

use crate::{IoContext, Result};

pub(crate) struct Lock(File);

impl Lock {
    pub fn shared(path: &Path) -> Result<Self> {
        let file = open(path)?;
        file.lock_shared().cannot("lock", path)?;
        Ok(Self(file))
    }

    pub fn exclusive(path: &Path, before_waiting: impl FnOnce()) -> Result<Self> {
        if let Some(lock) = Self::try_exclusive(path)? {
            return Ok(lock);
        }
        before_waiting();
        let file = open(path)?;
        file.lock().cannot("lock", path)?;
        Ok(Self(file))
    }

    pub fn try_exclusive(path: &Path) -> Result<Option<Self>> {
        let file = open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).cannot("lock", path),
        }
    }

    pub fn touch(&self) {
        // Only the file's owner may set its time, and a stale time does no harm.
        let _ = self.0.set_modified(SystemTime::now());
    }

    pub fn descriptor(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing the file is not enough: a child that another thread has forked holds a copy of
        // the descriptor until it calls exec.
        let _ = self.0.unlock();
    }
}

fn open(path: &Path) -> Result<File> {
    let mut options = File::options();
    options.read(true).append(true).create(true);
    options.open(path).cannot("open", path)
}
