//! Looks a word of memory up among all the places at which a piece can start.
//!
//! A password hash taints hundreds of megabytes, so nearly every lookup must fail within a
//! nanosecond or two. A filter that fits in the CPU's cache answers those.

/// A key that occurs more often than this is from a value that repeats itself.
const MAX_PLACES: usize = 4;
const BITS_PER_ENTRY: usize = 64;

/// Different words with two bits each. A look-up here is quicker than two shifts.
const PAIRS: [u64; 256] = {
    let (mut pairs, mut at) = ([0; 256], 0);
    while at < 256 {
        pairs[at] = u64::rotate_left(1 | 1 << [5, 13, 22, 29][at / 64], at as u32);
        at += 1;
    }
    pairs
};

/// An offset in one of a list of patterns or numbers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub item: u32,
    pub offset: u32,
}

pub struct Index {
    filter: Vec<u64>,
    shift: u32,
    entries: Vec<(u64, Place)>,
}

impl Index {
    pub fn new(mut entries: Vec<(u64, Place)>) -> Self {
        entries.sort_unstable();
        let per_item = entries.chunk_by(|a, b| (a.0, a.1.item) == (b.0, b.1.item));
        let entries = Vec::from_iter(per_item.flat_map(|it| it.iter().take(MAX_PLACES)).copied());
        let bits = (entries.len().max(4096) * BITS_PER_ENTRY).next_power_of_two();
        let mut index = Self {
            filter: vec![0; bits / 64],
            shift: 64 - (bits / 64).ilog2(),
            entries,
        };
        for &(key, _) in &index.entries {
            let (word, bits) = index.bits(key);
            index.filter[word] |= bits;
        }
        index
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Gives a word of the filter, and the bits in it that stand for `key`. With only one bit, the
    /// false alarms would cost more than all other look-ups.
    #[inline]
    fn bits(&self, key: u64) -> (usize, u64) {
        let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (
            (hash >> self.shift) as usize,
            PAIRS[usize::from((hash >> 32) as u8)],
        )
    }

    #[inline]
    pub fn may_have(&self, key: u64) -> bool {
        let (word, bits) = self.bits(key);
        bits & !self.filter[word] == 0
    }

    pub fn places(&self, key: u64) -> impl Iterator<Item = Place> {
        let from = &self.entries[self.entries.partition_point(|it| it.0 < key)..];
        from.iter().take_while(move |it| it.0 == key).map(|it| it.1)
    }
}
