//! The ready-made queries of `query --named`. The first line of each file is a comment that describes it.

use crate::error::{Error, Result};

pub struct NamedQuery {
    pub name: &'static str,
    pub sql: &'static str,
}

macro_rules! named {
    ($($name:literal),*) => {
        &[$(NamedQuery {
            name: $name,
            sql: sql!("named/", $name),
        }),*]
    };
}

impl NamedQuery {
    pub const ALL: &[Self] = named![
        "after-exit",
        "longest-lived",
        "by-writer",
        "survivors",
        "keys",
        "on-disk",
        "left-the-machine"
    ];

    pub fn find(name: &str) -> Result<&'static Self> {
        let found = Self::ALL.iter().find(|query| query.name == name);
        found.ok_or_else(|| Error::NotFound {
            kind: "named query",
            name: name.to_owned(),
            choices: Self::ALL.iter().map(|query| query.name.into()).collect(),
        })
    }

    pub fn description(&self) -> &'static str {
        let first_line = self.sql.lines().next().unwrap_or_default();
        first_line.trim_start_matches("-- ")
    }
}
