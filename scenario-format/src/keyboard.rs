//! Turns the text of a `type` step into keystrokes on a US keyboard.

use crate::error::{Parsed, suggest};
use crate::fields::Field;
use crate::script::Keystroke;
use crate::template::{Expander, Piece};

const NAMED_KEYS: &[(&str, u16)] = &[
    ("enter", 0x1c),
    ("tab", 0x0f),
    ("esc", 0x01),
    ("space", 0x39),
    ("backspace", 0x0e),
    ("up", 0xe048),
    ("down", 0xe050),
    ("left", 0xe04b),
    ("right", 0xe04d),
    ("home", 0xe047),
    ("end", 0xe04f),
    ("pageup", 0xe049),
    ("pagedown", 0xe051),
    ("insert", 0xe052),
    ("delete", 0xe053),
    ("f1", 0x3b),
    ("f2", 0x3c),
    ("f3", 0x3d),
    ("f4", 0x3e),
    ("f5", 0x3f),
    ("f6", 0x40),
    ("f7", 0x41),
    ("f8", 0x42),
    ("f9", 0x43),
    ("f10", 0x44),
    ("f11", 0x57),
    ("f12", 0x58),
];

pub(crate) fn keystrokes(field: Field, expander: &mut Expander) -> Parsed<Vec<Keystroke>> {
    let mut keys = Vec::new();
    for piece in expander.pieces(field)? {
        match piece {
            Piece::Literal(text) => type_literal(text, field, expander, &mut keys)?,
            Piece::Secret { written, spelling } => {
                for (offset, spelt) in spelling.iter().enumerate() {
                    let key = key_for(spelt.byte).ok_or_else(|| {
                        let message = format!("no key can type byte {offset} of {written}");
                        expander
                            .mistake(field, written, message)
                            .help("a US keyboard has only ASCII; use `|hex` or a `serial` step")
                    })?;
                    let mark = spelt.mark(keys.len());
                    keys.push(Keystroke { mark, ..key });
                }
            }
        }
    }
    Ok(keys)
}

fn type_literal(
    mut rest: &str,
    field: Field,
    expander: &Expander,
    keys: &mut Vec<Keystroke>,
) -> Parsed<()> {
    while let Some(character) = rest.chars().next() {
        let written;
        let key = if let Some(name) = bracketed_name(rest) {
            written = &rest[..name.len() + 2];
            named_key(name).ok_or_else(|| {
                let names: Vec<_> = NAMED_KEYS.iter().map(|(name, _)| *name).collect();
                let help = format!(
                    "{} (for a literal `<`, write `<lt>`)",
                    suggest(name, &names)
                );
                let message = format!("unknown key `{written}`");
                expander.mistake(field, written, message).help(help)
            })?
        } else {
            written = &rest[..character.len_utf8()];
            key_for(written.as_bytes()[0]).ok_or_else(|| {
                let message = format!("no key of a US keyboard types {character:?}");
                expander
                    .mistake(field, written, message)
                    .help("name a special key, as in `<esc>`, or use a `serial` step")
            })?
        };
        keys.push(key);
        rest = &rest[written.len()..];
    }
    Ok(())
}

/// If `text` starts with `<name>`, returns the name. A shell's `<` before a space or a path does not
/// start a name.
fn bracketed_name(text: &str) -> Option<&str> {
    let inner = text.strip_prefix('<')?;
    let end = inner.find(|letter: char| "<>".contains(letter) || letter.is_whitespace())?;
    let is_name = inner.starts_with(|letter: char| letter.is_ascii_alphabetic());
    (is_name && inner[end..].starts_with('>')).then(|| &inner[..end])
}

fn named_key(name: &str) -> Option<Keystroke> {
    let Some((modifier, rest)) = name.split_once('-') else {
        return special_key(name);
    };
    let mut key = match rest.as_bytes() {
        [character] => key_for(character.to_ascii_lowercase())?,
        // No key needs more than three modifiers, and the bound keeps the recursion shallow.
        _ if rest.len() > "shift-ctrl-backspace".len() => return None,
        _ => named_key(rest)?,
    };
    match modifier.to_ascii_lowercase().as_str() {
        "ctrl" => key.ctrl = true,
        "alt" => key.alt = true,
        "shift" => key.shift = true,
        _ => return None,
    }
    Some(key)
}

fn special_key(name: &str) -> Option<Keystroke> {
    match name.to_ascii_lowercase().as_str() {
        "lt" => key_for(b'<'),
        "gt" => key_for(b'>'),
        name => {
            let (_, scancode) = NAMED_KEYS.iter().find(|(known, _)| *known == name)?;
            Some(press(*scancode, false))
        }
    }
}

/// Tab and newline are the only control characters that a text can type directly. Other keys, such as
/// Escape and Backspace, must be written by name.
fn key_for(character: u8) -> Option<Keystroke> {
    if character.is_ascii_control() && !b"\t\n".contains(&character) {
        return None;
    }
    let key = linger_keymap::key_for(character)?;
    Some(press(key.make_code.into(), key.needs_shift))
}

fn press(scancode: u16, shift: bool) -> Keystroke {
    Keystroke {
        scancode,
        shift,
        ctrl: false,
        alt: false,
        mark: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_printable_ascii_tab_and_newline_can_be_typed() {
        let typable = Vec::from_iter((0..=u8::MAX).filter(|&it| key_for(it).is_some()));
        let expected = [b'\t', b'\n'].into_iter().chain(b' '..=b'~');
        assert_eq!(typable, Vec::from_iter(expected));
    }
}
