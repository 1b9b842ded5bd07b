//! Resolves overlapping hits, so that each byte belongs to at most one.
//!
//! The same bytes often match in several ways. For example, each character of a UTF-16 copy is also
//! a one-byte plain hit. Hits are ranked, and each takes the bytes that no better hit has taken.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::Area;
use super::hit::Hit;

/// Keeps the best hits whole, and trims the others to the symbols that are still free. The result
/// is sorted by offset.
///
/// Whole copies that lack taint rank first, so that a tracking failure is never hidden. Then come
/// the hits that spell more bits, and then those that cover more bytes.
pub fn without_overlap<'a>(mut hits: Vec<Hit<'a>>, area: &Area) -> Vec<Hit<'a>> {
    sort_by_rank(&mut hits, area);
    let mut accepted = Accepted(BTreeMap::new());
    for hit in hits {
        if accepted.is_free(&hit.span) {
            accepted.0.insert(hit.span.start, hit);
        } else if !hit.lacks_taint() {
            for piece in accepted.free_pieces(&hit, area) {
                accepted.0.insert(piece.span.start, piece);
            }
        }
    }
    accepted.0.into_values().collect()
}

/// Like [`without_overlap`], for the results of a search. Whole copies come first, then the longer
/// pieces. No piece is trimmed, as what is left of it could be too short to prove anything.
pub fn without_trimming<'a>(hits: Vec<Hit<'a>>, area: &Area) -> Vec<Hit<'a>> {
    let (copies, mut pieces): (Vec<_>, Vec<_>) = hits.into_iter().partition(Hit::is_whole);
    let copies = without_overlap(copies, area).into_iter();
    let mut accepted = Accepted(copies.map(|hit| (hit.span.start, hit)).collect());
    sort_by_rank(&mut pieces, area);
    for piece in pieces {
        if accepted.is_free(&piece.span) {
            accepted.0.insert(piece.span.start, piece);
        }
    }
    accepted.0.into_values().collect()
}

fn sort_by_rank(hits: &mut [Hit], area: &Area) {
    // Little-endian text also reads as big-endian text one byte away, so alignment breaks ties.
    hits.sort_by_cached_key(|hit| {
        let aligned = area
            .address_of(hit.span.start)
            .is_multiple_of(hit.spelling.format.width() as u64);
        let rank = (hit.lacks_taint(), hit.bits(), hit.span.len(), aligned);
        (Reverse(rank), std::ptr::from_ref(hit.spelling))
    });
}

/// The hits accepted so far, by their start offset.
struct Accepted<'a>(BTreeMap<usize, Hit<'a>>);

impl<'a> Accepted<'a> {
    fn is_free(&self, span: &Range<usize>) -> bool {
        let previous = self.0.range(..span.end).next_back();
        previous.is_none_or(|(_, hit)| hit.span.end <= span.start)
    }

    /// Splits `hit` into the runs of its symbols that overlap no accepted hit.
    fn free_pieces(&self, hit: &Hit<'a>, area: &Area) -> Vec<Hit<'a>> {
        let mut pieces: Vec<Hit> = Vec::new();
        for (span, index) in hit
            .symbols(area.bytes)
            .filter(|(span, _)| self.is_free(span))
        {
            match pieces.last_mut() {
                Some(piece) if piece.span.end == span.start => {
                    piece.span.end = span.end;
                    piece.indices.end = index + 1;
                }
                _ => pieces.push(Hit {
                    span,
                    indices: index..index + 1,
                    ..*hit
                }),
            }
        }
        pieces.retain(|piece| !piece.positions().is_empty());
        pieces
    }
}
