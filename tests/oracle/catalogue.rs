//! Reads the instructions under test. `instructions/operands.txt` explains the notation.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::{fmt, fs};

use fastrand::Rng;

use crate::state;

/// One instruction with its operands, or a few that belong together.
#[derive(Clone, Debug)]
pub struct Form {
    pub text: String,
    attributes: Vec<String>,
}

/// The forms of one file of the catalogue.
pub struct Group {
    pub name: String,
    pub forms: Vec<Form>,
}

const OPERANDS: &str = include_str!("instructions/operands.txt");
const SWITCHES: [&str; 4] = ["moves", "traps", "x87", "32-bit"];
const SETTINGS: [&str; 4] = ["values", "window", "noisy", "steered"];

pub fn groups() -> Vec<Group> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/oracle/instructions");
    let files = linger_build_cache::files::list(&folder).unwrap();
    let groups = files.iter().map(|path| {
        let name = path.file_stem().unwrap().to_str().unwrap();
        Group::parse(name, &fs::read_to_string(path).unwrap())
    });
    groups.filter(|group| !group.forms.is_empty()).collect()
}

impl Group {
    pub fn parse(name: &str, text: &str) -> Self {
        let text = format!("{OPERANDS}\n{text}").replace("\n    ", " ");
        let (mut lists, mut section, mut forms) = (HashMap::new(), "", Vec::new());
        for line in text.lines().filter(|line| !line.is_empty()) {
            if let Some(attributes) = line.strip_prefix('[') {
                section = attributes.trim_end_matches(']');
            } else if let Some((list, items)) = line.split_once(" := ") {
                lists.insert(list, items);
            } else if !line.starts_with('#') {
                forms.extend(expand(line, &lists).iter().map(|line| {
                    let (text, attributes) = line.split_once('@').unwrap_or((line, ""));
                    Form::new(text.trim(), &format!("{section} {attributes}"))
                }));
            }
        }
        let name = name.to_owned();
        Self { name, forms }
    }
}

/// Expands a line into every combination of the choices in `{a | b}` and in each `$list`.
fn expand(line: &str, lists: &HashMap<&str, &str>) -> Vec<String> {
    let Some(start) = line.find(['{', '$']) else {
        return vec![line.to_owned()];
    };
    let (head, rest) = (&line[..start], &line[start + 1..]);
    if line[start..].starts_with('$') {
        let end = rest.find(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let (name, tail) = rest.split_at(end.unwrap_or(rest.len()));
        let items = lists.get(name).unwrap_or_else(|| panic!("no list ${name}"));
        return expand(&format!("{head}{{{items}}}{tail}"), lists);
    }
    let (mut depth, mut choices, mut from) = (0, Vec::new(), 0);
    for (at, letter) in rest.char_indices() {
        if depth == 0 && matches!(letter, '|' | '}') {
            choices.push(rest[from..at].trim());
            from = at + 1;
        }
        match letter {
            '{' => depth += 1,
            '}' if depth == 0 => {
                let lines = choices
                    .iter()
                    .map(|it| format!("{head}{it}{}", &rest[from..]));
                return lines.flat_map(|line| expand(&line, lists)).collect();
            }
            '}' => depth -= 1,
            _ => {}
        }
    }
    panic!("a brace is not closed in: {line}")
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} @ {}", self.text, self.attributes.join(" "))
    }
}

impl Form {
    pub fn new(text: &str, attributes: &str) -> Self {
        Self {
            text: text.to_owned(),
            attributes: attributes.split_whitespace().map(str::to_owned).collect(),
        }
    }

    pub fn is(&self, switch: &str) -> bool {
        assert!(SWITCHES.contains(&switch));
        self.attributes.iter().any(|it| it == switch)
    }

    /// The values of a setting. Its last occurrence counts, so that a line overrides its section.
    fn setting(&self, name: &str) -> impl Iterator<Item = &str> {
        let mut values = self.attributes.iter().rev();
        let value = values.find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
        value.into_iter().flat_map(|value| value.split(','))
    }

    pub fn state_size(&self) -> usize {
        let window = self.setting("window").next();
        state::MEMORY + window.map_or(64, |size| size.parse().unwrap())
    }

    /// The places that a setting lists.
    pub fn ranges(&self, setting: &str) -> Vec<Range<usize>> {
        let names = self.setting(setting);
        (names.map(|name| state::range_of(name, self.state_size()))).collect()
    }

    /// The starting state of each case. The states depend only on the form.
    pub fn states(&self) -> Vec<Vec<u8>> {
        let mix = |seed: u64, byte: u8| seed.wrapping_mul(257).wrapping_add(byte.into());
        let mut random = Rng::with_seed(self.text.bytes().fold(0, mix));
        let states = self.setting("values").enumerate().map(|(index, kind)| {
            let (size, x87) = (self.state_size(), self.is("x87"));
            let mut state = state::generate(size, kind, index, x87, &mut random);
            (self.attributes.iter()).for_each(|attribute| assign(attribute, &mut state));
            state
        });
        states.collect()
    }
}

/// Carries out `place=value`, `place&=mask` or `place+=bits`, which ORs, on each word of the place.
fn assign(attribute: &str, state: &mut [u8]) {
    let Some((target, value)) = attribute.split_once('=') else {
        return assert!(SWITCHES.contains(&attribute), "what is {attribute}?");
    };
    if SETTINGS.contains(&target) {
        return;
    }
    let terms = value.split('+').map(|term| match term.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).unwrap(),
        None if term == "M" => state::WINDOW,
        None => term.parse::<i64>().unwrap() as u64,
    });
    let value = terms.fold(0, u64::wrapping_add).to_le_bytes();
    let range = state::range_of(target.trim_end_matches(['&', '+']), state.len());
    for (byte, value) in state[range].iter_mut().zip(value.iter().cycle()) {
        match target.chars().last() {
            Some('&') => *byte &= value,
            Some('+') => *byte |= value,
            _ => *byte = *value,
        }
    }
}

#[test]
fn lists_and_braces_multiply_out() {
    let group = Group::parse("", "size := b | {w|d} @ moves\n[values=ones]\n{x|y}$size\n");
    let forms = group.forms.iter();
    let forms: Vec<_> = forms.map(|it| (&*it.text, it.is("moves"))).collect();
    assert_eq!(forms[..3], [("xb", false), ("xw", true), ("xd", true)]);
    assert_eq!(forms.len(), 6);
}
