//! An index of the secret's n-grams, which are its runs of a few consecutive symbols.
//!
//! It answers "where in the secret do these bytes occur?" without using tags, which finds pieces
//! whose tags are mixed or ambiguous. For `Zq7vK2xW`, the bytes `7vK2` give symbol 2.

use super::format::SymbolFormat;
use super::spelling::SymbolSequence;

/// An n-gram spells 32 bits, or 64 in a secret larger than this, so that it stays rare within the
/// secret. For such a secret, only every eighth n-gram of hex or base64 digits is indexed.
const LARGE_SECRET_BYTES: usize = 4096;
const FILTER_BITS_PER_NGRAM: usize = 32;

pub struct Ngrams {
    /// The number of symbols in an n-gram.
    length: usize,
    /// The hash of each n-gram and the index of its first symbol, sorted.
    entries: Vec<(u32, u32)>,
    /// A bitmap over the hashes, which rejects nearly every lookup before the binary search.
    filter: Vec<u64>,
}

impl Ngrams {
    pub fn new(symbols: &SymbolSequence, secret_length: usize) -> Self {
        let large = secret_length > LARGE_SECRET_BYTES;
        let bits: usize = if large { 64 } else { 32 };
        let stride = if large && symbols.size() < 8 { 8 } else { 1 };
        let count = symbols.count();
        let length = bits
            .div_ceil(symbols.size())
            .min(symbols.exact_indices().len())
            .max(1);

        let mut entries: Vec<_> = (0..(count + 1).saturating_sub(length))
            .step_by(stride)
            .filter_map(|start| {
                let hash = (start..start + length)
                    .try_fold(0, |hash, index| Some(mix(hash, symbols.exact(index)?)))?;
                Some((finish(hash), start as u32))
            })
            .collect();
        entries.sort_unstable();

        let mut filter = vec![0; (entries.len() * FILTER_BITS_PER_NGRAM / 64).next_power_of_two()];
        for &(hash, _) in &entries {
            let (word, bit) = filter_slot(&filter, hash);
            filter[word] |= bit;
        }
        Self {
            length,
            entries,
            filter,
        }
    }

    /// Returns the indices of the symbols at which `bytes` may start. Hashes can collide, so the
    /// caller must verify each one.
    pub fn candidates(
        &self,
        format: SymbolFormat,
        bytes: &[u8],
    ) -> impl Iterator<Item = usize> + Clone {
        let entries = self.look_up(format, bytes).unwrap_or_default();
        entries.iter().map(|&(_, index)| index as usize)
    }

    fn look_up(&self, format: SymbolFormat, bytes: &[u8]) -> Option<&[(u32, u32)]> {
        let hash = finish(self.hash(format, bytes)?);
        let (word, bit) = filter_slot(&self.filter, hash);
        if self.filter[word] & bit == 0 {
            return None;
        }
        let rest = &self.entries[self.entries.partition_point(|entry| entry.0 < hash)..];
        Some(&rest[..rest.partition_point(|entry| entry.0 == hash)])
    }

    fn hash(&self, format: SymbolFormat, mut bytes: &[u8]) -> Option<u64> {
        let head = bytes.get(..self.length)?.iter();
        match format {
            SymbolFormat::Byte => Some(head.fold(0, |hash, &byte| mix(hash, byte.into()))),
            // Without an escape, URL text is the same as plain text, and is found as that. A piece
            // that contains an escape is found through an n-gram that includes the escape.
            SymbolFormat::Url if !head.clone().any(|&byte| byte == b'%' || byte == b'+') => None,
            _ => (0..self.length).try_fold(0, |hash, _| {
                let (value, length) = format.decode(bytes)?;
                bytes = &bytes[length..];
                Some(mix(hash, value))
            }),
        }
    }
}

fn mix(hash: u64, value: u32) -> u64 {
    // In a URL, `+` can mean a space or a plus sign, so both hash alike.
    let value = if value == b' '.into() {
        b'+'.into()
    } else {
        value
    };
    hash.rotate_left(9) ^ u64::from(value)
}

fn finish(hash: u64) -> u32 {
    (hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

fn filter_slot(filter: &[u64], hash: u32) -> (usize, u64) {
    ((hash as usize / 64) & (filter.len() - 1), 1 << (hash % 64))
}
