//! `linger query`.

use std::io::{self, IsTerminal};

use linger_queries::Store;

use crate::arguments::Shared;
use crate::failure::{Failure, Result};
use crate::output::print_rows;

pub fn execute(sql: Option<String>, shared: &Shared) -> Result {
    let store = Store::open(&shared.store)?;
    let sql = match sql {
        Some(sql) => sql,
        None if io::stdin().is_terminal() => {
            return Err(Failure::bad_input(
                r#"give a statement, as in: linger query "SELECT * FROM exposure""#,
            ));
        }
        None => io::read_to_string(io::stdin()).map_err(|cause| {
            Failure::bad_input(format!("cannot read SQL from standard input: {cause}"))
        })?,
    };
    print_rows(&store.query(&sql, shared.run.as_deref())?, shared.format)
}
