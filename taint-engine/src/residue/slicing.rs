//! Works out which positions of the secret lie in one part of a readable row.
//!
//! A row is split where its holder changes, for example at the end of a heap block. A row lists the
//! positions that it reveals but not where each one lies, so the part has to be matched against the
//! secret again.

use std::ops::Range;

use linger_records::Row;

use super::hit::{Hit, each_position};
use super::seeds::Seeds;
use super::spelling::{PLAIN, Spelling};
use super::{Area, overlaps, scan};

/// This many bytes on each side of the part are scanned with it. No padding is this long.
const CONTEXT_BYTES: usize = 256;

/// Returns the positions that `part` reveals. `area` must cover exactly the row, and `part` is a
/// range of offsets in it.
pub fn positions(
    row: &Row,
    area: &Area,
    part: Range<usize>,
    spellings: &[Spelling],
    seeds: &Seeds,
) -> Vec<u32> {
    let mut positions = match as_one_piece(row, area.bytes, spellings) {
        Some(hit) => positions_in(&[hit], area, &part),
        None => scan_again(row, area, part, spellings, seeds),
    };
    positions.retain(|position| row.positions.binary_search(position).is_ok());
    positions
}

/// Handles the common case of a row that is one piece of the secret, padded with zeros. This does
/// not use tags, so it also works for an untainted copy.
fn as_one_piece<'a>(row: &Row, bytes: &[u8], spellings: &'a [Spelling]) -> Option<Hit<'a>> {
    let positions = *row.positions.first()? as usize..*row.positions.last()? as usize + 1;
    let is_padding = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
    let zeros = bytes
        .iter()
        .take(CONTEXT_BYTES)
        .take_while(|&&byte| byte == 0)
        .count();
    let name = row.encoding.as_deref().unwrap_or(PLAIN);
    spellings
        .iter()
        .filter(|spelling| spelling.name == name)
        .find_map(|spelling| {
            let index = spelling.indices_of(positions.clone()).next()?;
            // Try one byte further too, as a leading base64 digit may belong to the previous byte.
            let starts = 0..bytes.len().min(zeros + 2);
            starts
                .filter_map(|at| Hit::grow(spelling, bytes, at, index, |_, _| true))
                .find(|hit| {
                    hit.positions() == positions
                        && is_padding(&bytes[..hit.span.start])
                        && is_padding(&bytes[hit.span.end..])
                })
        })
}

/// Handles any other row by scanning the part and its surroundings for hits again.
fn scan_again(
    row: &Row,
    area: &Area,
    part: Range<usize>,
    spellings: &[Spelling],
    seeds: &Seeds,
) -> Vec<u32> {
    let window =
        part.start.saturating_sub(CONTEXT_BYTES)..area.bytes.len().min(part.end + CONTEXT_BYTES);
    let sees_whole_row = window.len() == area.bytes.len();
    let area = area.part(window.clone());
    let hits = overlaps::without_overlap(
        scan::hits(
            seeds,
            spellings,
            &area,
            &Vec::from_iter(area.tainted_stretches()),
        ),
        &area,
    );
    let mut positions = positions_in(
        &hits,
        &area,
        &(part.start - window.start..part.end - window.start),
    );
    if sees_whole_row {
        // The scan can miss a fragment that was identified only by bytes outside the row. Its
        // offset is unknown, so every part reports it.
        let placed = positions_in(&hits, &area, &(0..window.len()));
        positions.extend(
            row.positions
                .iter()
                .filter(|position| placed.binary_search(position).is_err()),
        );
        positions.sort_unstable();
    }
    positions
}

fn positions_in(hits: &[Hit], area: &Area, part: &Range<usize>) -> Vec<u32> {
    each_position(hits.iter().flat_map(|hit| {
        (hit.symbols(area.bytes))
            .filter(|(span, _)| span.start.max(part.start) < span.end.min(part.end))
            .map(|(_, index)| hit.spelling.positions(index))
    }))
}
