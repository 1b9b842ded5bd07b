//! Says what a hit is, in a user's terms.

use std::ops::Range;

use crate::hit::{Hit, Layout, Map};
use crate::pattern::Arrangement;
use crate::value::{Gives, Value};

/// Bytes that give away some of a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Match {
    /// The offsets in the memory.
    pub span: Range<usize>,
    /// An index in the finder's subjects.
    pub subject: usize,
    /// The name for the `material` column. It is `None` if the bytes spell the secret.
    pub material: Option<String>,
    /// The encoding in which they spell it, unless they are plain.
    pub encoding: Option<&'static str>,
    pub description: String,
    /// The positions of the secret's bytes that follow from these, in ascending order.
    pub positions: Vec<u32>,
}

pub fn describe(hit: &Hit, value: &Value) -> Match {
    let mut is_found = vec![false; value.bytes.len().min(MAX_LISTED_BYTES)];
    let offsets = || hit.sources.iter().cloned().flatten();
    if is_found.len() == value.bytes.len() {
        offsets().for_each(|at| is_found[at] = true);
    }
    let count = match is_found.len() == value.bytes.len() {
        true => is_found.iter().filter(|&&it| it).count(),
        false => offsets().count().min(value.bytes.len()),
    };
    let mut what = match value.bytes.len() {
        total if count == total => value.description.clone(),
        total => format!("{count} of the {total} bytes of {}", value.description),
    };
    let positions = match &value.gives {
        Gives::Key(expansion, positions) => match expansion.describe(&is_found) {
            Some(piece) => {
                what = piece.description;
                positions[..if piece.gives_key { positions.len() } else { 0 }].to_vec()
            }
            None => Vec::new(),
        },
        _ => value.positions(offsets()),
    };
    let encoding = match (&value.material, hit.layout) {
        (None, Layout::Bytes(Arrangement::Hex, Map::None)) => Some("hex"),
        (None, Layout::Bytes(Arrangement::Base64(_), Map::None)) => Some("base64"),
        _ => None,
    };
    Match {
        span: hit.span.clone(),
        subject: value.subject,
        material: material(hit.layout, value).filter(|_| encoding.is_none()),
        encoding,
        description: match value.is_expansion() {
            true => what,
            false => with_layout(what, hit.layout),
        },
        positions,
    }
}

/// Repeats in a hit of a longer value are not worth the time that it takes to count them once.
const MAX_LISTED_BYTES: usize = 1 << 14;

/// Gives the name of the pad, if this map is how HMAC makes one.
fn hmac_pad(map: Map) -> Option<&'static str> {
    match map {
        Map::Xor(0x36) => Some("inner"),
        Map::Xor(0x5c) => Some("outer"),
        _ => None,
    }
}

fn material(layout: Layout, value: &Value) -> Option<String> {
    let name = match (layout, &value.material) {
        (Layout::Bytes(_, map), _) if hmac_pad(map).is_some() && !value.is_expansion() => {
            "hmac-pad"
        }
        (_, Some(material)) => material,
        (Layout::Bytes(Arrangement::AsIs, Map::None), _) => return None,
        (Layout::Bytes(_, Map::Case), _) => "case-changed",
        (Layout::Bytes(_, Map::Xor(_)), _) => "xor-masked",
        (Layout::Bytes(_, Map::Add(_)), _) => "add-masked",
        _ => "rearranged",
    };
    Some(name.to_owned())
}

fn with_layout(what: String, layout: Layout) -> String {
    let (arrangement, map) = match layout {
        Layout::Limbs(width) => return format!("{what}, in limbs of {width} bits"),
        Layout::Bytes(arrangement, map) => (arrangement, map),
    };
    let what = match arrangement {
        Arrangement::AsIs => what,
        Arrangement::Reversed => format!("{what}, in reverse order"),
        Arrangement::Swapped(size) => format!("{what}, in byte-swapped {}-bit words", 8 * size),
        Arrangement::WordsReversed => format!("{what}, with its 32-bit words in reverse order"),
        Arrangement::Transposed => format!("{what}, transposed"),
        Arrangement::Nibbles(_) => format!("{what}, with 4 bits in each byte"),
        Arrangement::Hex | Arrangement::SeparatedHex(_) => format!("{what}, in hex"),
        Arrangement::Base64(_) => format!("{what}, in base64"),
        Arrangement::Decimal => format!("{what}, in decimal"),
    };
    match (map, hmac_pad(map)) {
        (_, Some(side)) => format!("{what}, XORed with a constant to make HMAC's {side} pad"),
        (Map::None, _) => what,
        (Map::Case, _) => format!("{what}, with its case changed"),
        (Map::Xor(_), _) => format!("{what}, XORed with a constant"),
        (Map::Add(_), _) => format!("{what}, with a constant added to each byte"),
    }
}
