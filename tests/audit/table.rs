//! Reads the table of docs/findings.md.

use std::fs;
use std::path::Path;

use linger_support::ROOT;
use regex_lite::Regex;

/// The paths count from the top of the repository.
pub struct Row {
    pub id: String,
    pub scenario: String,
    pub patch: Option<String>,
    pub is_in_newest: bool,
    command: String,
}

impl Row {
    pub fn needs_no_options(&self) -> bool {
        !self.command.contains("--kernel")
    }
}

pub fn rows() -> Vec<Row> {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/findings.md")).unwrap();
    let [scenario, patch] = [
        r"^`linger check (audit/\S+\.toml)",
        r"\(\.\./(\S+\.patch)\)",
    ]
    .map(|it| Regex::new(it).unwrap());
    let lines = page.lines().filter_map(|it| it.strip_prefix("| "));
    let cells = lines.map(|it| Vec::from_iter(it.split(" | ")));
    let rows = cells.filter(|it| finding_id(it[0]).is_some()).map(|cells| {
        let [id, _place, _what, _how_long, newest, cure, command] = cells[..] else {
            panic!("{cells:?}");
        };
        Row {
            id: id.into(),
            scenario: scenario.captures(command).expect(id)[1].into(),
            patch: patch.captures(cure).map(|it| it[1].into()),
            is_in_newest: newest.starts_with("Yes"),
            command: command.into(),
        }
    });
    rows.collect()
}

/// The id with which the name of a finding's check starts, such as `linux-07`.
pub fn finding_id(name: &str) -> Option<&str> {
    let id = name.split(':').next()?;
    let (project, number) = id.rsplit_once('-')?;
    let is_id = !project.contains(' ') && number.len() == 2 && number.parse::<u8>().is_ok();
    is_id.then_some(id)
}
