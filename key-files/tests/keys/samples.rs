//! The files in `tests/samples`.

use std::fs;

use linger_records::Decoded;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples");
pub const PASSPHRASE: &[u8] = b"for-tests-only";

pub fn file(name: &str) -> Vec<u8> {
    fs::read(format!("{FOLDER}/{name}")).unwrap()
}

pub fn text(name: &str) -> String {
    String::from_utf8(file(name)).unwrap()
}

/// The names of the files that hold the key which `KEY.txt` describes.
pub fn files_of(key: &str) -> Vec<String> {
    let names = fs::read_dir(FOLDER).unwrap();
    let names = names.map(|it| it.unwrap().file_name().into_string().unwrap());
    let is_wanted = |name: &String| name.starts_with(&format!("{key}.")) && !name.ends_with(".txt");
    let mut names = Vec::from_iter(names.filter(is_wanted));
    names.sort();
    assert!(!names.is_empty(), "{key}");
    names
}

/// The bytes that OpenSSL has printed below a heading.
pub fn printed(key: &str, heading: &str) -> Vec<u8> {
    let (text, heading) = (text(&format!("{key}.txt")), format!("{heading}:"));
    let lines = text.lines().skip_while(|line| *line != heading).skip(1);
    let digits = String::from_iter(lines.take_while(|line| line.starts_with(' ')));
    assert!(!digits.is_empty(), "{key} has no {heading}");
    hex::decode(digits.replace([' ', ':'], "")).unwrap()
}

pub fn printed_number(key: &str, heading: &str) -> Vec<u8> {
    Vec::from_iter(printed(key, heading).into_iter().skip_while(|&it| it == 0))
}

pub fn decode(secret: impl AsRef<[u8]>) -> Decoded {
    linger_key_files::decode(secret.as_ref(), &[b"wrong", PASSPHRASE])
}

pub fn bytes_of(decoded: &Decoded, material: &str) -> Vec<Vec<u8>> {
    let values = decoded.values.iter().filter(|it| it.material == material);
    values.map(|it| it.bytes.clone()).collect()
}

/// The bytes of `secret` that get taint.
pub fn tainted(secret: impl AsRef<[u8]>) -> Vec<u8> {
    let decoded = decode(&secret);
    let bytes = (0..).zip(secret.as_ref());
    let bytes = bytes.filter_map(|(at, &byte)| (!decoded.is_public(at)).then_some(byte));
    bytes.collect()
}
