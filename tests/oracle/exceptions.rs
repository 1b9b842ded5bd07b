//! Reads `exceptions.toml`.

use regex_lite::Regex;
use serde::Deserialize;

use crate::state::name_of;
use crate::verdict::Fault;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    rule: String,
    what: String,
    forms: String,
    from: Option<String>,
    to: Option<String>,
    #[serde(default)]
    copies: bool,
    #[serde(default)]
    extra: bool,
}

#[derive(Deserialize)]
struct File {
    exception: Vec<Entry>,
}

pub struct Exception {
    pub rule: String,
    pub what: String,
    forms: Regex,
    /// For each byte of a state.
    from: Vec<bool>,
    to: Vec<bool>,
    copies: bool,
    extra: bool,
}

pub fn all() -> Vec<Exception> {
    let file: File = toml::from_str(include_str!("exceptions.toml")).unwrap();
    let exceptions = file.exception.into_iter().map(|entry| Exception {
        rule: entry.rule,
        what: entry.what,
        forms: Regex::new(&format!("^(?:{})", entry.forms)).unwrap(),
        from: bytes_called(entry.from),
        to: bytes_called(entry.to),
        copies: entry.copies,
        extra: entry.extra,
    });
    exceptions.collect()
}

fn bytes_called(pattern: Option<String>) -> Vec<bool> {
    let pattern = Regex::new(&format!(r"^(?:{})\b", pattern.as_deref().unwrap_or(""))).unwrap();
    let mut matches = vec![false; crate::state::LARGEST];
    for byte in crate::state::places(matches.len()).flat_map(|(_, range)| range) {
        matches[byte] = pattern.is_match(&name_of(byte));
    }
    matches
}

impl Exception {
    pub fn concerns(&self, form: &str) -> bool {
        self.forms.is_match(form)
    }

    pub fn excuses(&self, fault: &Fault) -> bool {
        match *fault {
            Fault::Missed { input, flow } => {
                // Nothing excuses a byte that loses its taint by staying where it is.
                let allows_copy = self.copies && input != flow.output;
                !self.extra
                    && (allows_copy || !flow.is_copy)
                    && self.from[usize::from(input)]
                    && self.to[usize::from(flow.output)]
            }
            Fault::Extra { input: Some(input) } => self.extra && self.from[usize::from(input)],
            _ => false,
        }
    }
}
