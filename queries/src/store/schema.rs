//! The store's format. Any change to `sql/tables.sql` or `sql/views/`, other than to a comment,
//! needs a new version and a migration for each store in `tests/cli/released`.

use rusqlite::Connection;
use rusqlite::config::DbConfig;

pub(crate) const APPLICATION_ID: i32 = i32::from_be_bytes(*b"lngr");
pub(crate) const FORMAT_VERSION: i32 = 6;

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
    view!("residue", "run"),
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
    view!("changes", "run_b"),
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

pub(crate) fn create(connection: &Connection) -> rusqlite::Result<()> {
    connection.pragma_update(None, "application_id", APPLICATION_ID)?;
    connection.pragma_update(None, "user_version", FORMAT_VERSION)?;
    connection.execute_batch(sql!("tables"))?;
    VIEWS
        .iter()
        .try_for_each(|view| connection.execute_batch(view.definition))
}

pub(crate) fn exists(connection: &Connection) -> rusqlite::Result<bool> {
    let version: i32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    Ok(version != 0)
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
    create(&connection)?;
    Ok(connection)
}
