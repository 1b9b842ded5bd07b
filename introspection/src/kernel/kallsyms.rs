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
const ALIGNMENT: usize = 8;

pub(super) fn parse(rodata: &[u8]) -> Option<Symbols> {
    memchr::memmem::find_iter(rodata, DIGIT_TOKENS).find_map(|digits| {
        let tokens = Tokens::around(rodata, digits)?;
        let (count_at, count) = find_count(rodata, tokens.start)?;
        let before_names = count_at.checked_sub(ALIGNMENT + aligned(4 * count));
        let addresses = addresses(rodata, tokens.end, count)
            .or_else(|| addresses(rodata, before_names?, count))?;
        let mut names = &rodata[count_at + ALIGNMENT..];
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

fn aligned(offset: usize) -> usize {
    offset.next_multiple_of(ALIGNMENT)
}

struct Tokens<'a> {
    texts: Vec<&'a str>,
    start: usize,
    /// The end of the index that follows the table.
    end: usize,
}

impl<'a> Tokens<'a> {
    fn around(rodata: &'a [u8], digits: usize) -> Option<Self> {
        let zero = usize::from(b'0');
        let last_nul = memchr::memchr_iter(0, &rodata[digits..]).nth(TOKENS - zero - 1)?;
        let index = aligned(digits + last_nul + 1);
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
fn find_count(rodata: &[u8], tokens_start: usize) -> Option<(usize, usize)> {
    (0..tokens_start / ALIGNMENT).rev().find_map(|word| {
        let count_at = word * ALIGNMENT;
        let count = rodata.u64_at(count_at)? as usize;
        let names = rodata.get(count_at + ALIGNMENT..tokens_start)?;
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
            (rest.len() < ALIGNMENT).then_some((count_at, count))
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
fn addresses(rodata: &[u8], start: usize, count: usize) -> Option<Vec<u64>> {
    let base = rodata.u64_at(aligned(start + 4 * count))?;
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

#[cfg(test)]
mod tests {
    use super::*;

    const BASE: u64 = 0xffff_ffff_8100_0000;
    const COUNT: u32 = 300;

    fn rodata(addresses_last: bool) -> Vec<u8> {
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
        if addresses_last {
            parts.rotate_left(2);
        }
        parts.insert(0, DIGIT_TOKENS.to_vec());
        parts.iter_mut().for_each(|p| p.resize(aligned(p.len()), 0));
        parts.concat()
    }

    #[test]
    fn both_orders_of_the_tables_are_read() {
        for addresses_last in [true, false] {
            let symbols = parse(&rodata(addresses_last)).unwrap();
            assert_eq!(symbols.iter().count(), COUNT as usize);
            assert_eq!(symbols.named("function_0").unwrap().start, 0x40);
            let start = BASE + 270 * 16;
            assert_eq!(symbols.named("function_270"), Some(start..start + 16));
        }
    }

    #[test]
    fn truncated_tables_are_refused() {
        let whole = rodata(true);
        assert!((0..whole.len()).all(|end| parse(&whole[..end]).is_none()));
    }
}
