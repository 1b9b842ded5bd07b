//! Reads `exceptions.toml`.

use regex_lite::Regex;
use toml::de::DeTable;

use crate::state::name_of;
use crate::verdict::Fault;

const KEYS: [&str; 8] = [
    "rule", "what", "forms", "from", "to", "copies", "in_place", "extra",
];

pub struct Exception {
    pub rule: String,
    pub what: String,
    forms: Regex,
    /// Whether the exception covers each byte of a state as an input, and (`to`) as an output.
    from: Vec<bool>,
    to: Vec<bool>,
    copies: bool,
    in_place: bool,
    extra: bool,
}

pub fn all() -> Vec<Exception> {
    let file = DeTable::parse(include_str!("exceptions.toml")).unwrap();
    let entries = file.get_ref()["exception"].get_ref().as_array().unwrap();
    let entries = entries.iter().map(|it| it.get_ref().as_table().unwrap());
    entries.map(read).collect()
}

fn read(entry: &DeTable) -> Exception {
    for key in entry.keys() {
        assert!(KEYS.contains(&key.get_ref().as_ref()), "what is {key}?");
    }
    let text = |key: &str| Some(entry.get(key)?.get_ref().as_str().unwrap());
    let switch = |key: &str| (entry.get(key)).is_some_and(|it| it.get_ref().as_bool().unwrap());
    Exception {
        rule: text("rule").unwrap().to_owned(),
        what: text("what").unwrap().to_owned(),
        forms: Regex::new(&format!("^(?:{})", text("forms").unwrap())).unwrap(),
        from: bytes_called(text("from")),
        to: bytes_called(text("to")),
        copies: switch("copies"),
        in_place: switch("in_place"),
        extra: switch("extra"),
    }
}

fn bytes_called(pattern: Option<&str>) -> Vec<bool> {
    let pattern = Regex::new(&format!(r"^(?:{})\b", pattern.unwrap_or(""))).unwrap();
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
                let allows_copy = match input == flow.output {
                    true => self.in_place,
                    false => self.copies,
                };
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
