//! Runs the statements and commands of `linger query`, from its arguments or from the shell.

use std::ops::ControlFlow;

use clap::ValueEnum;
use linger_queries::{NamedQuery, ResultSet, Store, view_definition};

use crate::answers;
use crate::arguments::Shared;
use crate::failure::{Failure, Result};
use crate::output::{Format, print, print_rows, screen_width, wrap};

pub const COMMANDS: &[&str] = &[".format", ".help", ".named", ".quit", ".schema", ".views"];

pub struct Session<'a> {
    shared: &'a Shared,
    format: Format,
}

impl<'a> Session<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        let format = shared.format;
        Self { shared, format }
    }

    /// Opens the store for each statement, so that an idle shell never blocks a run from being stored.
    pub(super) fn store(&self) -> Result<Store> {
        Ok(Store::open(&self.shared.store)?)
    }

    pub fn statement(&self, sql: &str) -> Result {
        let rows = self.store()?.query(sql, self.shared.run.as_deref())?;
        print_rows(&rows, self.format)
    }

    /// Fails if the run has no verdict, because an empty result would then be mistaken for a clean run.
    pub fn named(&self, name: &str) -> Result {
        let (query, store) = (NamedQuery::find(name)?, self.store()?);
        let run = store.run(self.shared.run.as_deref())?;
        print_rows(&store.query(query.sql, Some(&run.name))?, self.format)?;
        answers::verdict(&run)
    }

    pub(super) fn execute(&mut self, input: &str) -> Result<ControlFlow<()>> {
        let words = Vec::from_iter(input.trim_end().trim_end_matches(';').split_whitespace());
        match words[..] {
            [] => {}
            [".quit" | ".exit"] => return Ok(ControlFlow::Break(())),
            [".help"] => print(include_str!("help.txt"))?,
            [".views"] => {
                for (view, columns) in self.store()?.views()? {
                    print(wrap(
                        &format!("{view:<15}"),
                        &columns.join(" "),
                        screen_width(),
                    ))?;
                }
            }
            [".schema", view] => print(view_definition(view)?)?,
            [".named", name] => self.named(name)?,
            [".named"] => {
                let row = |query: &NamedQuery| {
                    [query.name, query.description()]
                        .map(|text| text.to_owned().into())
                        .to_vec()
                };
                let rows = NamedQuery::ALL.iter().map(row).collect();
                print_rows(&ResultSet::new(&["name", "description"], rows), self.format)?;
            }
            [".format", name] => {
                self.format = Format::from_str(name, true).map_err(|_| {
                    Failure::bad_input(format!(
                        "there is no format `{name}`; use table, json or csv"
                    ))
                })?;
            }
            [command, ..] if command.starts_with('.') => {
                return Err(Failure::bad_input(format!(
                    "cannot run `{}`; .help lists the commands and their arguments",
                    words.join(" ")
                )));
            }
            _ => self.statement(input)?,
        }
        Ok(ControlFlow::Continue(()))
    }
}
