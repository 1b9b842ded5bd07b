//! Runs what `query` is given, be it on the command line or in the shell.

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

    /// Anew for each statement, so that a shell holds nothing against a run that is being stored.
    pub(super) fn store(&self) -> Result<Store> {
        Ok(Store::open(&self.shared.store)?)
    }

    pub fn statement(&self, sql: &str) -> Result {
        let rows = self.store()?.query(sql, self.shared.run.as_deref())?;
        print_rows(&rows, self.format)
    }

    /// Fails for a run with no verdict, where no rows would read as nothing left.
    pub fn named(&self, name: &str) -> Result {
        let (query, store) = (NamedQuery::find(name)?, self.store()?);
        let run = store.run(self.shared.run.as_deref())?;
        print_rows(&store.query(query.sql, Some(&run.name))?, self.format)?;
        answers::verdict(&run)
    }

    pub(super) fn obey(&mut self, input: &str) -> Result<ControlFlow<()>> {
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
                self.format = Format::from_str(name, true)
                    .map_err(|_| Failure::bad_input("the formats are table, json and csv"))?;
            }
            [command, ..] if command.starts_with('.') => {
                return Err(Failure::bad_input(format!(
                    "cannot do `{}`; .help lists the commands and what they take",
                    words.join(" ")
                )));
            }
            _ => self.statement(input)?,
        }
        Ok(ControlFlow::Continue(()))
    }
}
