//! Merges a page full of copies into one row.
//!
//! A program that fills its heap with a secret can make millions of copies, which are too many to
//! store as a row each. A *crowd* is 32 or more whole plain copies in one page that have the same
//! holder and were written by the same flows. It becomes a single row that runs from the first copy
//! to the last, including any clean bytes between them.

use linger_records::{Form, Holder, Row};

use super::Area;
use crate::PAGE;

/// The smallest number of whole copies that makes a crowd.
const CROWD: usize = 32;

/// `rows` must lie in `area`, be sorted by address, and have their holders and flows filled in.
pub fn fold(rows: Vec<Row>, area: &Area, secret_length: usize) -> Vec<Row> {
    let is_whole = |row: &&Row| row.form == Form::Plain && row.positions.len() == secret_length;
    let counts = Vec::from_iter(rows.chunk_by(belong_together).map(<[Row]>::len));
    let (mut rows, mut folded) = (rows.into_iter(), Vec::new());
    for count in counts {
        let neighbours = Vec::from_iter(rows.by_ref().take(count));
        match neighbours.iter().filter(is_whole).nth(CROWD - 1) {
            Some(copy) => folded.push(as_one(&neighbours, copy, area)),
            None => folded.extend(neighbours),
        }
    }
    folded
}

fn belong_together(last: &Row, next: &Row) -> bool {
    fn identity(it: &Holder) -> impl PartialEq {
        (
            it.owner,
            it.pid,
            &it.path,
            &it.region,
            it.state,
            it.in_program,
        )
    }
    // Rows that a check could treat differently (by form, writer or holder) are never merged.
    let may_fold = |row: &Row| row.tracked && row.form == Form::Plain;
    last.address / PAGE as u64 == next.address / PAGE as u64
        && last.address + last.length <= next.address
        && may_fold(last)
        && may_fold(next)
        && last.flows == next.flows
        && identity(&last.holder) == identity(&next.holder)
}

/// Makes one row that covers all of `rows`. `copy` is any whole copy among them.
fn as_one(rows: &[Row], copy: &Row, area: &Area) -> Row {
    let (first, last) = (&rows[0], &rows[rows.len() - 1]);
    let [start, end] = [first.address, last.address + last.length];
    let span = (start - area.address) as usize..(end - area.address) as usize;
    Row {
        length: end - start,
        content: area.bytes[span.clone()].to_vec(),
        tags: area.tags[span].to_vec(),
        positions: copy.positions.clone(),
        ..first.clone()
    }
}
