//! Writes a document as TOML, laid out as a person would write a scenario.

use super::{Data, Document, Entry, Value};

impl Document {
    /// Returns the text of a scenario file that means the same as this document.
    pub fn to_toml(&self) -> String {
        // A plain key must come before every header, or TOML would put it in the table above it.
        let (mut plain_keys, mut sections) = (String::new(), Vec::new());
        for entry in &self.entries {
            let name = key(&entry.key);
            if let Data::Table(table) = &entry.value.data {
                let lines = table.entries.iter().map(line);
                sections.push(format!("[{name}]\n{}", String::from_iter(lines)));
            } else if let Some(tables) = array_of_tables(&entry.value) {
                for table in tables {
                    let lines = table.entries.iter().map(dotted_lines);
                    sections.push(format!("[[{name}]]\n{}", String::from_iter(lines)));
                }
            } else {
                plain_keys += &line(entry);
            }
        }
        if !plain_keys.is_empty() {
            sections.insert(0, plain_keys);
        }
        sections.join("\n")
    }
}

fn array_of_tables(value: &Value) -> Option<Vec<&Document>> {
    match &value.data {
        Data::Array(items) if !items.is_empty() => {
            let tables = items.iter().map(|item| match &item.data {
                Data::Table(table) => Some(table),
                _ => None,
            });
            tables.collect()
        }
        _ => None,
    }
}

/// Gives each entry of a nested table a line of its own, as in `env.HOME = "/root"`.
fn dotted_lines(entry: &Entry) -> String {
    match &entry.value.data {
        Data::Table(table) if !table.is_empty() => (table.entries.iter())
            .map(|inner| format!("{}.{}", key(&entry.key), line(inner)))
            .collect(),
        _ => line(entry),
    }
}

fn line(entry: &Entry) -> String {
    assignment(entry) + "\n"
}

fn assignment(entry: &Entry) -> String {
    format!("{} = {}", key(&entry.key), inline(&entry.value))
}

fn inline(value: &Value) -> String {
    match &value.data {
        Data::String(text) => quoted(text),
        Data::Integer(number) => number.to_string(),
        Data::Boolean(is_true) => is_true.to_string(),
        Data::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(inline)).join(", ")),
        Data::Table(table) => {
            let entries = Vec::from_iter(table.entries.iter().map(assignment));
            format!("{{ {} }}", entries.join(", "))
        }
        Data::HugeInteger | Data::Unsupported(_) => {
            unreachable!("only parsing makes such a value, and parsed documents are private")
        }
    }
}

fn key(name: &str) -> String {
    let is_bare = |it: char| it.is_ascii_alphanumeric() || "_-".contains(it);
    match !name.is_empty() && name.chars().all(is_bare) {
        true => name.to_owned(),
        false => quoted(name),
    }
}

/// Escapes more than TOML requires, so that the file is safe to show on a terminal: every control
/// character, and the Unicode marks that reorder or break a line.
fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            '\n' => quoted += r"\n",
            '\r' => quoted += r"\r",
            '\t' => quoted += r"\t",
            '\0'..='\x1f'
            | '\x7f'..='\u{9f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}' => {
                quoted += &format!("\\u{:04x}", u32::from(character));
            }
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_character_survives_in_a_key_and_in_a_value() {
        let text = String::from_iter(('\0'..'\u{3000}').chain(['\u{feff}', char::MAX]));
        let toml = Document::from_iter([(&*text, &*text)]).to_toml();
        assert!(!toml.trim_end().contains(char::is_control));

        let parsed = Document::parse(&toml).unwrap();
        assert_eq!(parsed.entries[0].key, text);
        assert!(matches!(&parsed.entries[0].value.data, Data::String(it) if *it == text));
    }

    #[test]
    fn a_plain_key_is_written_before_the_tables() {
        let mut document = Document::default();
        document.push("guest", Document::from_iter([("memory_mib", 512)]));
        document.push("lifetimes", "sshd");
        assert_eq!(
            document.to_toml(),
            "lifetimes = \"sshd\"\n\n[guest]\nmemory_mib = 512\n"
        );
    }
}
