//! Finds short pieces of the secret in another case, or under a constant XOR or sum.
//!
//! A password or a PIN is too short for its content alone to rule chance out. But a byte-wise map
//! leaves each byte the tag of its position, and hardly any other data has those tags in order. What
//! does, such as the secret under a stream cipher, has random values.

use std::ops::Range;

use super::Search;
use crate::evidence::log2;
use crate::hit::{Hit, Layout, Map};
use crate::pattern::Arrangement;

/// A piece needs this much evidence, and a whole secret 8 bits less.
const NEEDED_BITS: u32 = 32;
/// Each tag has too many positions in a longer secret. Its pieces are left to their content.
const MAX_SECRET_BYTES: usize = 1 << 16;

/// The bytes may have been widened, as in UTF-16.
const CHARACTER_WIDTHS: [usize; 3] = [1, 2, 4];

pub struct Tagged {
    value: usize,
    tags: Vec<u8>,
    /// The positions that have each tag.
    positions: Vec<Vec<usize>>,
}

impl Tagged {
    /// `value` is the index of the secret among the finder's values.
    pub fn new(value: usize, tags: &[u8]) -> Option<Self> {
        (1..=MAX_SECRET_BYTES).contains(&tags.len()).then_some(())?;
        let mut positions = vec![Vec::new(); 256];
        for (position, &tag) in tags.iter().enumerate().filter(|(_, tag)| **tag != 0) {
            positions[usize::from(tag)].push(position);
        }
        let tags = tags.to_vec();
        Some(Self {
            value,
            tags,
            positions,
        })
    }

    pub fn find(&self, range: Range<usize>, search: &mut Search) {
        let mut at = range.start;
        while at < range.end {
            let positions = &self.positions[usize::from(search.tags[at])];
            // A cipher's output is long runs of one tag, which no position has.
            if positions.is_empty()
                && search.tags[at..].first_chunk() == Some(&[search.tags[at]; 32])
            {
                at += 32;
                continue;
            }
            // All the positions of one tag are followed by the same tags.
            let goes_on = positions.first().and_then(|&it| self.tags.get(it + 1));
            let is_next = |&width: &usize| goes_on == search.tags.get(at + width);
            let width = goes_on.and_then(|_| CHARACTER_WIDTHS.into_iter().find(is_next));
            at += width.map_or(1, |width| self.follow(positions, (at, width), search));
        }
    }

    /// Offers the longest piece that starts at `at`, and gives how many bytes are dealt with.
    fn follow(
        &self,
        positions: &[usize],
        (at, width): (usize, usize),
        search: &mut Search,
    ) -> usize {
        let (value, bytes, tags) = (&search.values[self.value], search.bytes, search.tags);
        let run = |position: usize, map: Map| {
            let expected = value.bytes[position..].iter().zip(&self.tags[position..]);
            let pairs = expected.zip(bytes[at..].iter().zip(&tags[at..]).step_by(width));
            let fitting =
                pairs.take_while(|((from, own), (to, tag))| own == tag && map.fits(**from, **to));
            (fitting.count(), position, map)
        };
        let runs = positions.iter().flat_map(|&position| {
            Map::candidates(value.bytes[position], bytes[at]).map(move |map| run(position, map))
        });
        let Some((length, position, map)) = runs.reduce(|a, b| if b.0 > a.0 { b } else { a })
        else {
            return 1;
        };
        let sources = position..position + length;
        let is_whole = length >= value.bytes.trim_ascii_end().len();
        let needed =
            NEEDED_BITS + map.cost_bits() + log2(positions.len()) - 8 * u32::from(is_whole);
        let bits = 8 * value.weights.unpredictable_bytes(sources.clone());
        let hit = Hit {
            span: at..bytes.len().min(at + length * width),
            value: self.value,
            layout: Layout::Bytes(Arrangement::AsIs, map),
            sources: Vec::from_iter(Some(sources)),
        };
        match search.offer(hit, i64::from(bits) - i64::from(needed)) {
            true => length * width,
            // The end of a long run of predictable bytes could not start a better piece.
            false => (length.saturating_sub(8) * width).max(1),
        }
    }
}
