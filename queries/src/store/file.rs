//! Opens the database file, after checking that it is a linger store.
//!
//! The store uses SQLite's rollback journal, which inherits the file's permissions and is deleted
//! after each transaction. With a write-ahead log, even readers would create files.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{self, Path};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, Params, Row, TransactionBehavior};

use super::schema::{self, APPLICATION_ID, FORMAT_VERSION};
use crate::error::{Error, Result};

/// Only the owner may read a store, because its rows contain secrets.
const MODE: u32 = 0o600;
/// How long to wait for another run's transaction. It is long because giving up loses this run.
const BUSY_TIMEOUT: Duration = Duration::from_secs(600);

/// A store, open for reading.
pub struct Store {
    pub(crate) connection: Connection,
}

#[derive(PartialEq, Eq)]
pub(crate) enum Contents {
    Missing,
    Empty,
    Store,
}

impl Store {
    /// Opens an existing store, and never creates one.
    pub fn open(path: &Path) -> Result<Self> {
        if identify(path)? == Contents::Missing {
            return Err(Error::NoStore(path.to_owned()));
        }
        let connection = connect(path)?;
        connection.pragma_update(None, "query_only", true)?;
        if !schema::exists(&connection)? {
            return Err(Error::NoRuns);
        }
        Ok(Self { connection })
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

pub(crate) fn inaccessible(path: &Path) -> impl Fn(io::Error) -> Error {
    |cause| Error::Inaccessible {
        path: path.to_owned(),
        cause,
    }
}

/// Reads the header without SQLite, which may write to a database as it opens or closes it.
pub(crate) fn identify(path: &Path) -> Result<Contents> {
    const HEADER_BYTES: usize = 100;
    const USER_VERSION_AT: usize = 60;
    const APPLICATION_ID_AT: usize = 68;

    match fs::metadata(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Contents::Missing),
        Err(cause) => return Err(inaccessible(path)(cause)),
        Ok(metadata) if !metadata.is_file() => return Err(Error::NotAStore(path.to_owned())),
        Ok(_) => {}
    }
    let mut header = Vec::new();
    File::open(path)
        .and_then(|file| file.take(HEADER_BYTES as u64).read_to_end(&mut header))
        .map_err(inaccessible(path))?;
    if header.is_empty() {
        return Ok(Contents::Empty);
    }
    let number_at = |offset| Some(i32::from_be_bytes(*header.get(offset..)?.first_chunk()?));
    let is_sqlite = header.starts_with(b"SQLite format 3\0");
    match (number_at(APPLICATION_ID_AT), number_at(USER_VERSION_AT)) {
        (Some(APPLICATION_ID), Some(FORMAT_VERSION)) if is_sqlite => Ok(Contents::Store),
        (Some(APPLICATION_ID), Some(found)) if is_sqlite => Err(Error::OtherFormat {
            path: path.to_owned(),
            found,
            known: FORMAT_VERSION,
        }),
        _ => Err(Error::NotAStore(path.to_owned())),
    }
}

fn connect(path: &Path) -> Result<Connection> {
    // SQLite gives names like `:memory:` and `file:x` a meaning of their own.
    let absolute = path::absolute(path).map_err(inaccessible(path))?;
    // Readers also ask for write access, if the file allows it. The first process to open the store
    // after a run was killed has to roll back that run's journal.
    let connection = Connection::open_with_flags(absolute, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    schema::configure(&connection)?;
    Ok(connection)
}

/// Opens the store for writing, and creates it if it is missing.
pub(crate) fn open_or_create(path: &Path) -> Result<Connection> {
    if identify(path)? != Contents::Store {
        OpenOptions::new()
            .append(true)
            .create(true)
            .mode(MODE)
            .open(path)
            .and_then(|file| file.set_permissions(Permissions::from_mode(MODE)))
            .map_err(inaccessible(path))?;
    }
    let mut connection = connect(path)?;
    // The schema gets its own transaction, so that the file has a valid header before SQLite writes
    // any of a large run's pages to it.
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if !schema::exists(&transaction)? {
        schema::create(&transaction)?;
    }
    transaction.commit()?;
    Ok(connection)
}
