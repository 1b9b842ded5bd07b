//! Runs the user's own SQL, and refuses any statement that could write.

use rusqlite::ErrorCode;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::types::ValueRef;

pub use rusqlite::types::Value;

use super::file::Store;
use super::schema::VIEWS;
use crate::error::{Error, Result};

const ONLY_READS: &str = "a query may only read the store, so use a SELECT statement";

/// All rows of a result. They are read at once, so that slow output does not keep the store locked.
#[derive(Debug, PartialEq)]
pub struct ResultSet {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
}

impl ResultSet {
    pub fn new(columns: &[&str], rows: Vec<Vec<Value>>) -> Self {
        let columns = columns.iter().map(|&name| name.to_owned()).collect();
        Self { columns, rows }
    }
}

impl Store {
    /// Runs one statement. With `only_run`, the views show only that run. The parameter `:run`
    /// holds that run's name, or otherwise the name of the latest run.
    pub fn query(mut self, sql: &str, only_run: Option<&str>) -> Result<ResultSet> {
        let run = self.run(only_run)?.name;
        if only_run.is_some() {
            self.read(|_| self.narrow_views(&run))?;
        }
        self.connection.authorizer(Some(authorize))?;
        self.read(|_| self.select(sql, &run))
    }

    fn select(&self, sql: &str, run: &str) -> Result<ResultSet> {
        let mut statement = self.connection.prepare(sql).map_err(bad_sql)?;
        if !statement.readonly() || statement.column_count() == 0 {
            return Err(Error::BadSql(ONLY_READS.into()));
        }
        for index in 1..=statement.parameter_count() {
            if statement.parameter_name(index) != Some(":run") {
                return Err(Error::BadSql(
                    "the only parameter that a query may use is `:run`".into(),
                ));
            }
            statement.raw_bind_parameter(index, run)?;
        }
        let columns: Vec<_> = statement.column_names().map(str::to_owned).collect();
        let rows = statement
            .raw_query()
            .mapped(|row| {
                (0..columns.len())
                    .map(|at| row.get_ref(at).map(owned))
                    .collect()
            })
            .collect::<rusqlite::Result<_>>()
            .map_err(bad_sql)?;
        Ok(ResultSet { columns, rows })
    }

    /// Lists each view with the names of its columns.
    pub fn views(&self) -> Result<Vec<(&'static str, Vec<String>)>> {
        let sql = sql!("read/columns");
        let columns = |name| self.all(sql, [name], |row| row.get(0));
        VIEWS
            .iter()
            .map(|view| Ok((view.name, columns(view.name)?)))
            .collect()
    }

    fn narrow_views(&self, run: &str) -> Result<()> {
        // A view takes no parameters, so the name goes in as a literal.
        let literal = format!("'{}'", run.replace('\'', "''"));
        self.connection.pragma_update(None, "query_only", false)?;
        for view in VIEWS {
            let sql = sql!("read/narrow")
                .replace("{view}", view.name)
                .replace("{column}", view.run_column)
                .replace("{run}", &literal);
            self.connection.execute(&sql, [])?;
        }
        Ok(self.connection.pragma_update(None, "query_only", true)?)
    }
}

fn authorize(context: AuthContext) -> Authorization {
    const DESCRIBING: &[&str] = &["table_info", "table_xinfo", "table_list"];
    const READ_WITH_NO_VALUE: &[&str] = &["user_version", "application_id", "integrity_check"];
    let allowed = match context.action {
        AuthAction::Select
        | AuthAction::Read { .. }
        | AuthAction::Function { .. }
        | AuthAction::Recursive => true,
        AuthAction::Pragma {
            pragma_name,
            pragma_value,
        } => {
            let name = pragma_name.to_ascii_lowercase();
            DESCRIBING.contains(&&*name)
                || (pragma_value.is_none() && READ_WITH_NO_VALUE.contains(&&*name))
        }
        _ => false,
    };
    match allowed {
        true => Authorization::Allow,
        false => Authorization::Deny,
    }
}

/// Text is converted lossily, because `CAST(content AS TEXT)` can produce invalid UTF-8.
fn owned(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Real(number),
        ValueRef::Text(bytes) => Value::Text(String::from_utf8_lossy(bytes).into_owned()),
        ValueRef::Blob(bytes) => Value::Blob(bytes.to_vec()),
    }
}

/// Distinguishes a mistake in the user's SQL from a problem with the store.
pub(crate) fn bad_sql(error: rusqlite::Error) -> Error {
    use rusqlite::Error as Sqlite;
    let message = match (&error, error.sqlite_error_code()) {
        (Sqlite::MultipleStatement, _) => "give one statement at a time".into(),
        (Sqlite::Empty, _) => "the text contains no statement".into(),
        (_, Some(ErrorCode::AuthorizationForStatementDenied)) => ONLY_READS.into(),
        (Sqlite::SqlInputError { msg, .. }, _) => msg.clone(),
        (_, None | Some(ErrorCode::Unknown | ErrorCode::TooBig | ErrorCode::TypeMismatch)) => {
            error.to_string()
        }
        _ => return error.into(),
    };
    if message.starts_with("no such table") {
        let views: Vec<_> = VIEWS.iter().map(|view| view.name).collect();
        return Error::BadSql(format!("{message}; the views are {}", views.join(", ")));
    }
    Error::BadSql(message)
}
