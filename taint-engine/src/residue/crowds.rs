//! Folds a page that is crowded with copies into one row, so that millions of them fit in a run.

use linger_records::{Form, Holder, Row};

use super::Area;
use crate::PAGE;

/// Fewer whole copies than this in a page keep a row each.
const CROWD: usize = 32;

/// `rows` are of `area`, have their holders, and ascend.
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
    // What a check may tell apart stays apart: forms, writers and holders.
    let may_fold = |row: &Row| row.tracked && row.form == Form::Plain;
    last.address / PAGE as u64 == next.address / PAGE as u64
        && last.address + last.length <= next.address
        && may_fold(last)
        && may_fold(next)
        && last.flows == next.flows
        && identity(&last.holder) == identity(&next.holder)
}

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
