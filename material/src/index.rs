//! Looks a word of memory up among all the places at which a piece can start.
//!
//! A password hash taints hundreds of megabytes, so nearly every lookup must fail within a
//! nanosecond or two. A bitmap that fits in the CPU's cache answers those.

/// A key that occurs more often than this is from a value that repeats itself.
const MAX_PLACES: usize = 4;
const BITS_PER_ENTRY: usize = 64;

/// An offset in one of a list of patterns or numbers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub item: u32,
    pub offset: u32,
}

pub struct Index {
    bitmap: Vec<u64>,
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
            bitmap: vec![0; bits / 64],
            shift: 64 - bits.ilog2(),
            entries,
        };
        for &(key, _) in &index.entries {
            let bit = index.bit(key);
            index.bitmap[bit / 64] |= 1 << (bit % 64);
        }
        index
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    fn bit(&self, key: u64) -> usize {
        (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> self.shift) as usize
    }

    #[inline]
    pub fn may_have(&self, key: u64) -> bool {
        let bit = self.bit(key);
        self.bitmap[bit / 64] >> (bit % 64) & 1 == 1
    }

    pub fn places(&self, key: u64) -> impl Iterator<Item = Place> {
        let from = &self.entries[self.entries.partition_point(|it| it.0 < key)..];
        from.iter().take_while(move |it| it.0 == key).map(|it| it.1)
    }
}
