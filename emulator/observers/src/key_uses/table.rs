//! Parses `functions.txt`, whose first lines describe its format.

use std::sync::LazyLock;

use super::operand::Operand;
use crate::arguments::Convention;

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    Table::parse(include_str!("functions.txt")).expect("a test parses the same text")
});

/// One argument of a function that may be a key.
pub struct KeyArgument {
    pub convention: Convention,
    pub pointer: Operand,
    pub length: Operand,
    /// If set, the argument is a key only when this operand has this value.
    pub condition: Option<(Operand, u32)>,
    pub used_as: &'static str,
}

pub struct Function {
    pub name: &'static str,
    pub keys: Vec<KeyArgument>,
}

#[derive(Default)]
pub struct Table {
    pub in_programs: Vec<Function>,
    pub in_kernel: Vec<Function>,
}

impl Table {
    fn parse(text: &'static str) -> Result<Self, String> {
        let (mut table, mut section) = (Self::default(), "");
        for line in text.lines().map(str::trim) {
            if line.starts_with('[') {
                section = line;
            } else if !line.is_empty() && !line.starts_with('#') {
                (table.add(section, line)).ok_or_else(|| format!("this line is wrong: {line}"))?;
            }
        }
        Ok(table)
    }

    fn add(&mut self, section: &str, mut line: &'static str) -> Option<()> {
        let (functions, convention) = match section {
            "[c]" => (&mut self.in_programs, Convention::C),
            "[go]" => (&mut self.in_programs, Convention::Go),
            "[kernel]" => (&mut self.in_kernel, Convention::C),
            _ => return None,
        };
        let name = take_word(&mut line)?;
        let pointer = Operand::parse(take_word(&mut line)?)?;
        let length = Operand::parse(take_word(&mut line)?)?;
        let mut condition = None;
        if let Some(rest) = line.strip_prefix("if ") {
            line = rest;
            let (operand, value) = take_word(&mut line)?.split_once('=')?;
            condition = Some((Operand::parse(operand)?, value.parse().ok()?));
        }
        (line.starts_with("a ") || line.starts_with("an ")).then_some(())?;
        let key = KeyArgument {
            convention,
            pointer,
            length,
            condition,
            used_as: line,
        };
        match functions.iter_mut().find(|it| it.name == name) {
            Some(function) => function.keys.push(key),
            None => functions.push(Function {
                name,
                keys: vec![key],
            }),
        }
        Some(())
    }
}

fn take_word(line: &mut &'static str) -> Option<&'static str> {
    let (word, rest) = line.split_once(' ')?;
    *line = rest.trim_start();
    Some(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_has_the_keys_of_all_its_lines() {
        let derive = TABLE
            .in_programs
            .iter()
            .find(|it| it.name == "HKDF_extract");
        let uses = Vec::from_iter(derive.unwrap().keys.iter().map(|it| it.used_as));
        assert_eq!(uses, ["an HKDF input key", "a salt"]);
    }

    #[test]
    fn a_wrong_line_is_refused() {
        assert!(Table::parse("[c]\nf arg1 32 if arg2=1 a key").is_ok());
        for text in [
            "f arg1 32 a key",
            "[c]\nf arg1 a key",
            "[c]\nf arg1 32 arg2 a key",
            "[c]\nf arg0 32 a key",
            "[c]\nf arg1{key 32 a key",
            "[c]\nf arg1 32 if arg2 a key",
        ] {
            assert!(Table::parse(text).is_err(), "{text}");
        }
    }
}
