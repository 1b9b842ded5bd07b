//! Finds and decodes the compressed symbol table that scripts/kallsyms.c puts in `.rodata`.
//!
//! A stripped image has no pointer to it. The token table is found by its content, and the other
//! tables by their positions around the token table. Each is then checked for a property that other
//! data is very unlikely to have.

use crate::bytes::Bytes;
use crate::symbols::{Symbols, SymbolsBuilder};

/// Every character that occurs in a symbol's name is a token of its own, so the token table always
/// contains the ten digits in order.
const DIGIT_TOKENS: &[u8] = b"0\x001\x002\x003\x004\x005\x006\x007\x008\x009\x00";
const TOKENS: usize = 256;
const NAMES_PER_MARKER: usize = 256;
/// Each table is aligned to one of these. Kernels that store no 64-bit address use the smaller.
const ALIGNMENTS: [usize; 2] = [8, 4];

/// Decodes the table in `rodata`, which the kernel maps at `rodata_address`.
pub(super) fn parse(rodata: &[u8], rodata_address: u64) -> Option<Symbols> {
    let candidates = memchr::memmem::find_iter(rodata, DIGIT_TOKENS);
    let mut candidates = candidates.flat_map(|digits| ALIGNMENTS.map(|it| (digits, it)));
    candidates.find_map(|(digits, alignment)| {
        let tokens = Tokens::around(rodata, digits, alignment)?;
        let (count_at, count) = find_count(rodata, tokens.start, alignment)?;
        let before_names = count_at.checked_sub(8 + (4 * count).next_multiple_of(8));
        let addresses = match alignment {
            4 => self_relative_addresses(rodata, rodata_address, tokens.end, count)?,
            _ => based_addresses(rodata, tokens.end, count)
                .or_else(|| based_addresses(rodata, before_names?, count))?,
        };
        let mut names = &rodata[count_at + alignment..];
        let mut symbols = SymbolsBuilder::default();
        let mut name = String::new();
        for address in addresses {
            name.clear();
            for &token in next_name(&mut names)? {
                name.push_str(tokens.texts[usize::from(token)]);
            }
            // The first character is the symbol's type, as nm prints it.
            symbols.add(name.get(1..)?, address, None);
        }
        Some(symbols.finish())
    })
}

struct Tokens<'a> {
    texts: Vec<&'a str>,
    start: usize,
    /// The end of the index that follows the table.
    end: usize,
}

impl<'a> Tokens<'a> {
    fn around(rodata: &'a [u8], digits: usize, alignment: usize) -> Option<Self> {
        let zero = usize::from(b'0');
        let last_nul = memchr::memchr_iter(0, &rodata[digits..]).nth(TOKENS - zero - 1)?;
        let index = (digits + last_nul + 1).next_multiple_of(alignment);
        let offset = |token: usize| rodata.u16_at(index + 2 * token).map(usize::from);
        let start = digits.checked_sub(offset(zero)?)?;
        let mut texts = Vec::with_capacity(TOKENS);
        let mut next = 0;
        for token in 0..TOKENS {
            if offset(token)? != next {
                return None;
            }
            let text = str::from_utf8(rodata.get(start + next..)?.until_nul()).ok()?;
            next += text.len() + 1;
            texts.push(text);
        }
        let end = index + 2 * TOKENS;
        Some(Self { texts, start, end })
    }
}

/// Finds `kallsyms_num_syms`, and returns its offset and value. It is the word before the names. A
/// candidate is right if it predicts where the markers are and where the last name ends.
fn find_count(rodata: &[u8], tokens_start: usize, alignment: usize) -> Option<(usize, usize)> {
    let aligned = |size: usize| size.next_multiple_of(alignment);
    (0..tokens_start / alignment).rev().find_map(|word| {
        let count_at = word * alignment;
        let count = rodata.u32_at(count_at)? as usize;
        let names = rodata.get(count_at + alignment..tokens_start)?;
        if count <= NAMES_PER_MARKER || count > names.len() {
            return None;
        }
        let marker_count = count.div_ceil(NAMES_PER_MARKER);
        // Some kernels keep three bytes for each symbol between the markers and the tokens.
        let fits = |gap: usize| {
            let markers = names.len().checked_sub(gap + aligned(4 * marker_count))?;
            if names.u32_at(markers)? != 0 {
                return None;
            }
            let last = marker_count - 1;
            let mut rest = names.get(names.u32_at(markers + 4 * last)? as usize..markers)?;
            for _ in last * NAMES_PER_MARKER..count {
                next_name(&mut rest)?;
            }
            (rest.len() < alignment).then_some((count_at, count))
        };
        fits(0).or_else(|| fits(aligned(3 * count)))
    })
}

fn next_name<'a>(names: &mut &'a [u8]) -> Option<&'a [u8]> {
    let mut length = usize::from(*names.split_off_first()?);
    if length >= 0x80 {
        length = length & 0x7f | usize::from(*names.split_off_first()?) << 7;
    }
    names.split_off(..length).filter(|name| !name.is_empty())
}

/// Decodes `kallsyms_offsets`, if it is at `start` and `kallsyms_relative_base` follows it.
fn based_addresses(rodata: &[u8], start: usize, count: usize) -> Option<Vec<u64>> {
    let base = rodata.u64_at((start + 4 * count).next_multiple_of(8))?;
    if base >> 31 != u64::MAX >> 31 {
        return None;
    }
    let offset = |index: usize| rodata.u32_at(start + 4 * index);
    // If per-CPU symbols have absolute addresses, the offsets of all others count down from -1.
    let absolute_per_cpu = offset(count - 1)?.cast_signed() < 0;
    let decode = |offset: u32| match (absolute_per_cpu, offset.cast_signed() < 0) {
        (true, false) => offset.into(),
        (true, true) => base.wrapping_add((!offset).into()),
        (false, _) => base.wrapping_add(offset.into()),
    };
    let addresses: Option<Vec<u64>> = (0..count).map(|i| offset(i).map(decode)).collect();
    addresses.filter(|addresses| addresses.is_sorted())
}

/// Decodes `kallsyms_offsets`, if it is at `start` and each offset counts from its own address.
fn self_relative_addresses(
    rodata: &[u8],
    rodata_address: u64,
    start: usize,
    count: usize,
) -> Option<Vec<u64>> {
    let decode = |at: usize| {
        let offset = rodata.u32_at(at)?.cast_signed();
        let entry = rodata_address.wrapping_add(at as u64);
        Some(entry.wrapping_add_signed(offset.into()))
    };
    let addresses: Option<Vec<u64>> = (0..count).map(|i| decode(start + 4 * i)).collect();
    // The code comes before `.rodata`. This tells these offsets from those that count from a base.
    addresses.filter(|addresses| addresses[0] < rodata_address && addresses.is_sorted())
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASE: u64 = 0xffff_ffff_8100_0000;
    const COUNT: u32 = 300;

    const RODATA: u64 = BASE + 0x10_0000;

    #[derive(Clone, Copy, PartialEq)]
    enum Layout {
        AddressesFirst,
        AddressesLast,
        SelfRelative,
    }

    /// Builds the tables after `padding` bytes of other data.
    fn rodata(layout: Layout, padding: usize) -> Vec<u8> {
        let mut tokens = vec![b"??".to_vec(); TOKENS];
        (b'0'..=b'z').for_each(|c| tokens[usize::from(c)] = vec![c]);
        tokens[1] = b"Tfunction_".to_vec();
        let (mut names, mut markers, mut offsets) = (Vec::new(), Vec::new(), Vec::new());
        for i in 0..COUNT {
            if i % 256 == 0 {
                markers.extend((names.len() as u32).to_le_bytes());
            }
            names.extend([i.to_string().len() as u8 + 1, 1]);
            names.extend(i.to_string().bytes());
            offsets.extend(if i == 0 { 0x40 } else { !(i * 16) }.to_le_bytes());
        }
        let (mut table, mut index) = (Vec::new(), Vec::new());
        for token in tokens {
            index.extend((table.len() as u16).to_le_bytes());
            table.extend(token.into_iter().chain([0]));
        }
        let count = COUNT.to_le_bytes().to_vec();
        let base = BASE.to_le_bytes().to_vec();
        let mut parts = vec![offsets, base, count, names, markers, table, index];
        match layout {
            Layout::AddressesFirst => {}
            Layout::AddressesLast => parts.rotate_left(2),
            Layout::SelfRelative => drop(parts.drain(..2)),
        }
        parts.insert(0, [DIGIT_TOKENS, &vec![0xee; padding]].concat());
        let alignment = if layout == Layout::SelfRelative { 4 } else { 8 };
        (parts.iter_mut()).for_each(|it| it.resize(it.len().next_multiple_of(alignment), 0));
        let mut rodata = parts.concat();
        if layout == Layout::SelfRelative {
            for i in 0..u64::from(COUNT) {
                let offset = (BASE + i * 16).wrapping_sub(RODATA + rodata.len() as u64);
                rodata.extend((offset as u32).to_le_bytes());
            }
        }
        rodata
    }

    #[test]
    fn every_layout_of_the_tables_is_read() {
        for (layout, first) in [
            (Layout::AddressesFirst, 0x40),
            (Layout::AddressesLast, 0x40),
            (Layout::SelfRelative, BASE),
        ] {
            for padding in [0, 4] {
                let symbols = parse(&rodata(layout, padding), RODATA).unwrap();
                assert_eq!(symbols.iter().count(), COUNT as usize);
                assert_eq!(symbols.named("function_0").unwrap().start, first);
                let start = BASE + 270 * 16;
                assert_eq!(symbols.named("function_270"), Some(start..start + 16));
            }
        }
    }

    #[test]
    fn truncated_tables_are_refused() {
        for layout in [Layout::AddressesLast, Layout::SelfRelative] {
            let whole = rodata(layout, 0);
            assert!((0..whole.len()).all(|end| parse(&whole[..end], RODATA).is_none()));
        }
    }
}
