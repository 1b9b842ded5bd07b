//! Which key of a US keyboard types a character.

/// Each row's first make code, and its characters without and with shift.
const ROWS: [(u8, &[u8], &[u8]); 5] = [
    (0x01, b"\x1b1234567890-=\x7f", b"\x1b!@#$%^&*()_+\x08"),
    (0x0f, b"\tqwertyuiop[]\n", b"\tQWERTYUIOP{}\r"),
    (0x1e, b"asdfghjkl;'`", b"ASDFGHJKL:\"~"),
    (0x2b, b"\\zxcvbnm,./", b"|ZXCVBNM<>?"),
    (0x39, b" ", b" "),
];

/// Set in the scancode of a key's release.
pub const BREAK: u8 = 0x80;

/// The make code in scancode set 1, which for these keys is also Linux's keycode.
pub fn make_code(character: u8) -> Option<u8> {
    ROWS.iter().find_map(|(first, plain, shifted)| {
        let column = plain
            .iter()
            .zip(*shifted)
            .position(|(&a, &b)| character == a || character == b)?;
        Some(first + column as u8)
    })
}
