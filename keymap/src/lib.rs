//! The keys of a US keyboard.
//!
//! A scenario uses this table to type text, and the taint engine uses it to recognise the
//! scancodes that typing leaves in memory.

/// Keys with consecutive make codes: the first code, then what they type without and with shift.
const ROWS: [(u8, &[u8], &[u8]); 5] = [
    (0x01, b"\x1b1234567890-=\x7f", b"\x1b!@#$%^&*()_+\x08"),
    (0x0f, b"\tqwertyuiop[]\n", b"\tQWERTYUIOP{}\r"),
    (0x1e, b"asdfghjkl;'`", b"ASDFGHJKL:\"~"),
    (0x2b, b"\\zxcvbnm,./", b"|ZXCVBNM<>?"),
    (0x39, b" ", b" "),
];

/// This bit is set in the scancode that a key sends when it is released.
pub const BREAK: u8 = 0x80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    /// What the key sends when it is pressed, in scancode set 1. For these keys it is also Linux's
    /// keycode.
    pub make_code: u8,
    pub needs_shift: bool,
}

/// Finds the key that types an ASCII character.
pub fn key_for(character: u8) -> Option<Key> {
    ROWS.iter().find_map(|&(first, plain, shifted)| {
        let in_row = |row: &[u8], needs_shift| {
            let column = row.iter().position(|&it| it == character)?;
            Some(Key {
                make_code: first + column as u8,
                needs_shift,
            })
        };
        in_row(plain, false).or_else(|| in_row(shifted, true))
    })
}
