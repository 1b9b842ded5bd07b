//! Escapes text from a guest or a user, so that a terminal or a spreadsheet cannot act on it.

/// Matches terminal control characters, and the Unicode marks that reorder or break a line.
fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn replace_controls(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match is_control(character) {
            true => escaped += &spell(character),
            false => escaped.push(character),
        }
    }
    escaped
}

pub fn escape_controls(text: &str) -> String {
    replace_controls(text, |control| control.escape_default().to_string())
}

/// Also escapes DEL and the C1 control characters, which JSON would leave as they are.
pub fn json_string(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    replace_controls(&json, |control| format!("\\u{:04x}", u32::from(control)))
}

/// Prevents formula injection: a spreadsheet shows a cell that starts with `'` as text.
pub fn defuse_formula(text: String) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    match is_formula || text.starts_with(['\t', '\r']) {
        true => format!("'{text}"),
        false => text,
    }
}
