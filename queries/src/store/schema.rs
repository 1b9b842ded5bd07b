//! The store's format. Any change to the tables or to `sql/views/`, other than to a comment,
//! needs a new file in `sql/migrations/`, tested on each store in `tests/cli/released`.

use rusqlite::Connection;
use rusqlite::config::DbConfig;

pub(crate) const APPLICATION_ID: i32 = i32::from_be_bytes(*b"lngr");
/// The format of `sql/tables.sql`, which is the oldest that was released.
pub(crate) const OLDEST_FORMAT: i32 = 6;
/// Each of these changes the tables of one format into those of the next.
const MIGRATIONS: &[&str] = &[sql!("migrations/7")];
pub(crate) const FORMAT_VERSION: i32 = OLDEST_FORMAT + MIGRATIONS.len() as i32;

pub(crate) struct View {
    pub name: &'static str,
    /// The column that holds the run's name.
    pub run_column: &'static str,
    definition: &'static str,
}

macro_rules! view {
    ($name:literal, $run_column:literal) => {
        View {
            name: $name,
            run_column: $run_column,
            definition: sql!("views/", $name),
        }
    };
}

pub(crate) const VIEWS: &[View] = &[
    view!("runs", "name"),
    view!("snapshots", "run"),
    view!("steps", "run"),
    view!("secrets", "run"),
    view!("residue", "run"),
    view!("releases", "run"),
    view!("strict_releases", "run"),
    view!("flows", "run"),
    view!("frames", "run"),
    view!("residue_flows", "run"),
    view!("flow_lifetimes", "run"),
    view!("lifetimes", "run"),
    view!("lifetime_spread", "run"),
    view!("exposure", "run"),
    view!("packets", "run"),
    view!("faults", "run"),
    view!("losses", "run"),
    view!("checks", "run"),
    view!("check_rows", "run"),
    view!("check_releases", "run"),
    view!("changes", "run_b"),
    view!("findings", "run"),
    view!("check_findings", "run"),
    view!("finding_changes", "run_b"),
    view!("binaries", "run"),
];

/// A view's SQL, whose comments say what each column holds.
pub fn view_definition(name: &str) -> crate::Result<&'static str> {
    let view = VIEWS.iter().find(|view| view.name == name);
    view.map(|view| view.definition)
        .ok_or_else(|| crate::Error::NotFound {
            kind: "view",
            name: name.to_owned(),
            choices: VIEWS.iter().map(|view| view.name.to_owned()).collect(),
        })
}

/// The database's format, or `None` if it has no tables yet.
pub(crate) fn format(connection: &Connection) -> rusqlite::Result<Option<i32>> {
    let version = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    Ok(Some(version).filter(|&version| version != 0))
}

/// Creates the tables and views, or migrates those of an older format. For a file, the caller must
/// hold a write transaction.
pub(crate) fn bring_up_to_date(connection: &Connection) -> rusqlite::Result<()> {
    let found = format(connection)?;
    if found >= Some(FORMAT_VERSION) {
        return Ok(());
    }
    if found.is_none() {
        connection.pragma_update(None, "application_id", APPLICATION_ID)?;
        connection.execute_batch(sql!("tables"))?;
    }
    for view in VIEWS {
        connection.execute_batch(&format!("DROP VIEW IF EXISTS {}", view.name))?;
    }
    for (from, migration) in (OLDEST_FORMAT..).zip(MIGRATIONS) {
        if Some(from) >= found {
            connection.execute_batch(migration)?;
        }
    }
    for view in VIEWS {
        connection.execute_batch(view.definition)?;
    }
    connection.pragma_update(None, "user_version", FORMAT_VERSION)
}

pub(crate) fn configure(connection: &Connection) -> rusqlite::Result<()> {
    // By default SQLite reads a misspelt "column" as a string, so a check would silently match nothing.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    // Sorting residue must not spill secrets into a temporary file.
    connection.pragma_update(None, "temp_store", "memory")
}

/// Creates an empty store in memory, on which checks are compiled and judged.
pub(crate) fn in_memory() -> rusqlite::Result<Connection> {
    let connection = Connection::open_in_memory()?;
    configure(&connection)?;
    bring_up_to_date(&connection)?;
    Ok(connection)
}
