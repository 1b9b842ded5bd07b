//! Opens the database file, after checking that it is a linger store.
//!
//! The store uses SQLite's rollback journal, which inherits the file's permissions and is deleted
//! after each transaction. With a write-ahead log, even readers would create files.

use std::path::{self, Path, PathBuf};
use std::time::Duration;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OpenFlags, Params, Row, TransactionBehavior, ffi};

use super::header::{self, Contents, identify, inaccessible};
use super::schema::{self, FORMAT_VERSION};
use crate::error::{Error, Result};

/// How long to wait for another run's transaction. It is long because giving up loses this run.
const BUSY_TIMEOUT: Duration = Duration::from_secs(600);

/// A store, open for reading.
pub struct Store {
    pub(crate) connection: Connection,
    path: PathBuf,
}

impl Store {
    /// Opens an existing store, and never creates one. A store of an older format is migrated in
    /// memory, so reading does not change the file, and needs no right to.
    pub fn open(path: &Path) -> Result<Self> {
        if identify(path)? == Contents::Missing {
            return Err(Error::NoStore(path.to_owned()));
        }
        Error::naming(path, || {
            let mut connection = connect(path)?;
            match known_format(&connection, path)? {
                None => return Err(Error::NoRuns),
                Some(FORMAT_VERSION) => {}
                Some(_) => connection = migrated_copy(&connection)?,
            }
            connection.pragma_update(None, "query_only", true)?;
            let path = path.to_owned();
            Ok(Self { connection, path })
        })
    }

    /// Runs `read`, and names the store in any error that SQLite gives.
    pub(crate) fn read<'a, T>(
        &'a self,
        read: impl FnOnce(&'a Connection) -> Result<T>,
    ) -> Result<T> {
        Error::naming(&self.path, || read(&self.connection))
    }

    pub(crate) fn all<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.read(|connection| Ok(collect(connection, sql, parameters, read)?))
    }

    pub(crate) fn one<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<T> {
        self.read(|connection| Ok(connection.query_one(sql, parameters, read)?))
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }
}

pub(crate) fn collect<T>(
    connection: &Connection,
    sql: &str,
    parameters: impl Params,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    connection
        .prepare(sql)?
        .query_map(parameters, read)?
        .collect()
}

pub(super) fn connect(path: &Path) -> Result<Connection> {
    // SQLite gives names like `:memory:` and `file:x` a meaning of their own.
    let absolute = path::absolute(path).map_err(inaccessible(path))?;
    // Readers also ask for write access, if the file allows it. The first process to open the store
    // after a run was killed has to roll back that run's journal.
    let connection = Connection::open_with_flags(absolute, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    schema::configure(&connection)?;
    Ok(connection)
}

/// Asks SQLite for the format, since another linger may have changed it after the header was read.
pub(super) fn known_format(connection: &Connection, path: &Path) -> Result<Option<i32>> {
    let found = schema::format(connection)?;
    found.map_or(Ok(()), |it| header::refuse_other_format(path, it))?;
    Ok(found)
}

fn migrated_copy(original: &Connection) -> rusqlite::Result<Connection> {
    const ALL_PAGES: i32 = -1;
    let mut copy = Connection::open_in_memory()?;
    schema::configure(&copy)?;
    // A single step holds the read lock throughout, so it never copies half of a transaction.
    if Backup::new(original, &mut copy)?.step(ALL_PAGES)? != StepResult::Done {
        let busy = ffi::Error::new(ffi::SQLITE_BUSY);
        return Err(rusqlite::Error::SqliteFailure(busy, None));
    }
    schema::bring_up_to_date(&copy)?;
    Ok(copy)
}

/// Opens the store for writing. It is created if it is missing, and migrated if it is older.
pub(crate) fn open_or_create(path: &Path) -> Result<Connection> {
    if identify(path)? != Contents::Store {
        header::make_private(path)?;
    }
    let mut connection = connect(path)?;
    // The schema gets its own transaction, so that the file has a valid header before SQLite writes
    // any of a large run's pages to it.
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    known_format(&transaction, path)?;
    schema::bring_up_to_date(&transaction)?;
    transaction.commit()?;
    Ok(connection)
}
