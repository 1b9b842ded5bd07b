//! Gives each byte to at most one reading.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::Area;
use super::reading::Reading;

/// Keeps the best readings whole, and what is left of the others. The result ascends by offset.
pub fn without_overlap<'a>(mut readings: Vec<Reading<'a>>, area: &Area) -> Vec<Reading<'a>> {
    // Text in one byte order is also text in the other, a byte along: alignment tells which.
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

struct Claims<'a>(BTreeMap<usize, Reading<'a>>);

impl<'a> Claims<'a> {
    fn is_free(&self, span: &Range<usize>) -> bool {
        let previous = self.0.range(..span.end).next_back();
        previous.is_none_or(|(_, reading)| reading.span.end <= span.start)
    }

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
