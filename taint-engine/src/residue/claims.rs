//! Resolves overlapping hits, so that each byte belongs to at most one.
//!
//! The same bytes often match in several ways. For example, each character of a UTF-16 copy is also
//! a one-byte plain hit. Hits are ranked, and each takes the bytes that no better hit has taken.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::Area;
use super::reading::Reading;

/// Keeps the best hits whole, and trims the others to the symbols that are still free. The result
/// is sorted by offset.
///
/// Whole copies that lack taint rank first, so that a tracking failure is never hidden. Then come
/// the hits that spell more bits, and then those that cover more bytes.
pub fn without_overlap<'a>(mut readings: Vec<Reading<'a>>, area: &Area) -> Vec<Reading<'a>> {
    // Little-endian text also reads as big-endian text one byte away, so alignment breaks ties.
    readings.sort_by_cached_key(|reading| {
        let aligned = area
            .address_of(reading.span.start)
            .is_multiple_of(reading.spelling.layout.width() as u64);
        let merit = (
            reading.lacks_taint(),
            reading.bits(),
            reading.span.len(),
            aligned,
        );
        (Reverse(merit), std::ptr::from_ref(reading.spelling))
    });
    let mut claims = Claims(BTreeMap::new());
    for reading in readings {
        if claims.is_free(&reading.span) {
            claims.0.insert(reading.span.start, reading);
        } else if !reading.lacks_taint() {
            for piece in claims.free_pieces(&reading, area) {
                claims.0.insert(piece.span.start, piece);
            }
        }
    }
    claims.0.into_values().collect()
}

/// The hits accepted so far, by their start offset.
struct Claims<'a>(BTreeMap<usize, Reading<'a>>);

impl<'a> Claims<'a> {
    fn is_free(&self, span: &Range<usize>) -> bool {
        let previous = self.0.range(..span.end).next_back();
        previous.is_none_or(|(_, reading)| reading.span.end <= span.start)
    }

    /// Splits `hit` into the runs of its symbols that overlap no accepted hit.
    fn free_pieces(&self, reading: &Reading<'a>, area: &Area) -> Vec<Reading<'a>> {
        let mut pieces: Vec<Reading> = Vec::new();
        for (span, index) in reading
            .symbols(area.bytes)
            .filter(|(span, _)| self.is_free(span))
        {
            match pieces.last_mut() {
                Some(piece) if piece.span.end == span.start => {
                    piece.span.end = span.end;
                    piece.indices.end = index + 1;
                }
                _ => pieces.push(Reading {
                    span,
                    indices: index..index + 1,
                    ..*reading
                }),
            }
        }
        pieces.retain(|piece| !piece.positions().is_empty());
        pieces
    }
}
