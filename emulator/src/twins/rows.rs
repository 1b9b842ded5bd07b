//! Compares the bytes of a row with those at the same place in the twin.
//!
//! A row that spells a piece of the secret is excused only if the same code has put the same kind of
//! taint there in the twin. Otherwise the twin may just have its copy somewhere else, or none.

use std::collections::HashMap;
use std::io;
use std::ops::Range;

use linger_records::{Findings, Row, TwinFinding, Writer};
use linger_taint_engine::offset::{self, Offset};
use linger_taint_engine::residue::{Area, Examiner};
use linger_taint_engine::tag;

use super::altered::has_replaced_bit;
use super::evidence::{Home, Site, is_doubtful};
use super::public::{Pair, Public, WINDOW, pairs};
use super::recording::{KeptBlock, KeptMoment, Spool};

const PAGE: u64 = 4096;

/// The same moment in the run and in its twin.
#[derive(Clone, Copy)]
pub struct Moments<'a> {
    pub own: &'a KeptMoment,
    pub twin: &'a KeptMoment,
    pub spool: &'a Spool,
}

impl Moments<'_> {
    /// Gives the pairs of a block. A block that one of the runs lacks counts as zeros there.
    pub fn pairs(&self, home: &Home) -> io::Result<Vec<Pair>> {
        let bytes = |moment: &KeptMoment| match moment.blocks.get(home) {
            Some(block) => self.spool.read(block.bytes),
            None => Ok(Vec::new()),
        };
        Ok(pairs(&bytes(self.own)?, &bytes(self.twin)?))
    }

    /// Tells for each byte of a block whether it differs and is not public.
    pub fn secret_bytes(&self, home: &Home, public: &Public) -> io::Result<Vec<bool>> {
        let within = self.pairs(home)?;
        let Home::Memory { pid, address } = *home else {
            return Ok(public.secret_bytes(&within));
        };
        // A public value may continue in the page before or after this one.
        let earlier = self.own.blocks.range(..home).next_back();
        let before = match earlier {
            Some((earlier, block))
                if *earlier
                    == (Home::Memory {
                        pid,
                        address: address.wrapping_sub(block.bytes.size as u64),
                    }) =>
            {
                self.pairs(earlier)?
            }
            _ => Vec::new(),
        };
        let before = &before[before.len().saturating_sub(WINDOW)..];
        let address = address.wrapping_add(within.len() as u64);
        let after = self.pairs(&Home::Memory { pid, address })?;
        let all = [before, &within, &after[..after.len().min(WINDOW)]].concat();
        Ok(public.secret_bytes(&all)[before.len()..][..within.len()].to_vec())
    }
}

/// The rows that one play has at one moment, and the flows that they refer to.
pub struct RowsAt<'a> {
    pub findings: &'a Findings,
    /// Each row with its site, sorted by that. Two rows have the same bytes or none in common.
    rows: Vec<(Site, &'a Row)>,
}

impl<'a> RowsAt<'a> {
    pub fn new(findings: &'a Findings, rows: impl Iterator<Item = &'a Row>) -> Self {
        let mut rows = Vec::from_iter(rows.filter_map(|row| Some((Site::of(row)?, row))));
        rows.sort_by(|a, b| a.0.cmp(&b.0));
        Self { findings, rows }
    }

    pub fn overlapping(&self, start: &Site, length: usize) -> impl Iterator<Item = &'a Row> {
        let end = start.at(start.address + length as u64);
        let before_end = &self.rows[..self.rows.partition_point(|(site, _)| *site < end)];
        let overlaps = move |(site, row): &&(Site, &Row)| {
            site.register == start.register && row.address + row.length > start.address
        };
        before_end.iter().rev().take_while(overlaps).map(|it| it.1)
    }
}

/// The names of the functions that have written a row's bytes.
fn writers<'a>(row: &'a Row, findings: &'a Findings) -> impl Iterator<Item = &'a str> {
    row.flows
        .iter()
        .filter_map(|&id| match &findings.flows.get(id as usize)?.writer {
            Writer::Code(code) => {
                Some(&*findings.stacks.get(code.stack as usize)?.first()?.function)
            }
            Writer::Device(name) => Some(&**name),
        })
}

/// Judges the rows that one secret has at one moment.
pub struct RowJudge<'a> {
    pub moments: Moments<'a>,
    pub findings: &'a Findings,
    pub twin_rows: RowsAt<'a>,
    pub secret: &'a [u8],
    pub twin_secret: &'a [u8],
    /// This finds the twin's secret.
    pub twin_examiner: &'a Examiner,
    /// This is set under `--strict`.
    pub public: Option<&'a Public>,
    pub pages: Pages<'a>,
}

/// The run's blocks, by the page or register that they lie in.
pub struct Pages<'a>(HashMap<Site, Vec<(&'a Home, &'a KeptBlock)>>);

/// The part of a row that lies in one block.
struct Piece<'a> {
    home: &'a Home,
    within: Range<usize>,
}

impl<'a> Pages<'a> {
    pub fn of(moment: &'a KeptMoment) -> Self {
        let mut pages = HashMap::<_, Vec<_>>::new();
        for (home, block) in &moment.blocks {
            let page = block.site.at(block.site.address / PAGE * PAGE);
            pages.entry(page).or_default().push((home, block));
        }
        Self(pages)
    }

    /// Gives `None` if some of the row's bytes were not recorded.
    fn pieces(&self, row: &Row) -> Option<Vec<Piece<'a>>> {
        let (site, mut pieces) = (Site::of(row)?, Vec::new());
        let (mut at, end) = (row.address, row.address + row.length);
        while at < end {
            let blocks = self.0.get(&site.at(at / PAGE * PAGE))?.iter();
            let holds = |it: &KeptBlock| at.wrapping_sub(it.site.address) < it.bytes.size as u64;
            let (home, block) = (blocks.filter(|(_, block)| holds(block)))
                .min_by_key(|(home, _)| (home.pid() != row.holder.pid, home.pid().is_none()))?;
            let offset = |address: u64| (address - block.site.address) as usize;
            let within = offset(at)..offset(end).min(block.bytes.size);
            at += within.len() as u64;
            pieces.push(Piece { home, within });
        }
        Some(pieces)
    }
}

impl RowJudge<'_> {
    /// Gives `None` if the row cannot be compared.
    pub fn judge(&self, row: &Row) -> io::Result<Option<TwinFinding>> {
        if row.is_recoverable() && !is_doubtful(row, self.secret) {
            return Ok(Some(TwinFinding::Differs));
        }
        let Some(pieces) = self.pages.pieces(row) else {
            return Ok(None);
        };
        let (mut differs, mut is_public) = (false, self.public.is_some());
        for Piece { home, within } in &pieces {
            let is_zeros = self.moments.twin.moment.is_whole && matches!(home, Home::Memory { .. });
            if !self.moments.twin.blocks.contains_key(home) && !is_zeros {
                return Ok(None);
            }
            let pairs = self.moments.pairs(home)?;
            if pairs[within.clone()]
                .iter()
                .any(|[own, other]| own != other)
            {
                differs = true;
                if let Some(public) = self.public.filter(|_| is_public) {
                    is_public =
                        !self.moments.secret_bytes(home, public)?[within.clone()].contains(&true);
                }
            }
        }
        Ok(Some(match row.is_recoverable() {
            true if !self.is_excused(row, &pieces, differs)? => TwinFinding::Differs,
            _ if !differs => TwinFinding::Same,
            _ if is_public => TwinFinding::Public,
            true => TwinFinding::Chance,
            false => TwinFinding::Differs,
        }))
    }

    fn is_excused(&self, row: &Row, pieces: &[Piece], differs: bool) -> io::Result<bool> {
        let (mut bytes, mut tags, mut rows) = (Vec::new(), Vec::new(), Vec::new());
        for Piece { home, within } in pieces {
            let block = self.moments.twin.blocks.get(home);
            let Some(block) = block.filter(|it| within.end <= it.bytes.size) else {
                return Ok(false);
            };
            bytes.extend(&self.moments.spool.read(block.bytes)?[within.clone()]);
            tags.extend(&self.moments.spool.read(block.tags)?[within.clone()]);
            let start = block.site.at(block.site.address + within.start as u64);
            rows.extend(self.twin_rows.overlapping(&start, within.len()));
        }
        // The twin's own rows miss a character that the noise around it could explain, so its bytes
        // are examined alone as well.
        let examine = |near: Offset| {
            let area = Area {
                place: row.place,
                address: 0,
                bytes: &bytes,
                tags: &tags,
                offsets: Some(&|_| near),
                public: &[],
                pages: None,
            };
            Vec::from_iter(self.twin_examiner.examine(&area).flat_map(|it| it.rows))
        };
        let alone = match offset::is_needed_for(self.secret.len()) {
            // The twin's offsets are not recorded, so each of the row's few positions is tried.
            true => Vec::from_iter(
                (row.positions.iter()).flat_map(|&it| examine(Offset::at(it as usize).doubted())),
            ),
            false => examine(Offset::UNKNOWN),
        };
        // Bytes that are the same in both runs may spell the twin's secret in some other encoding.
        let spells_twin =
            |it: &Row| it.is_recoverable() && (differs || it.encoding == row.encoding);
        let character = |&position: &u32| {
            let at = position as usize;
            Some([*self.secret.get(at)?, *self.twin_secret.get(at)?])
        };
        let characters = row.positions.iter().filter_map(character);
        let has_own_copy = rows.iter().copied().chain(&alone).any(spells_twin)
            || has_replaced_bit(&row.content, &bytes, characters);
        Ok(
            !has_own_copy
                && are_tainted_alike(&row.tags, &tags)
                && self.has_same_writer(row, &rows),
        )
    }

    /// This is taken to be so where a writer is not known.
    fn has_same_writer(&self, row: &Row, twin_rows: &[&Row]) -> bool {
        let in_twin = twin_rows
            .iter()
            .flat_map(|it| writers(it, self.twin_rows.findings));
        let mut in_twin = in_twin.peekable();
        match writers(row, self.findings).next() {
            Some(writer) if in_twin.peek().is_some() => in_twin.any(|it| it == writer),
            _ => true,
        }
    }
}

/// Mixed tags count as alike, because which positions they mix depends on the values.
fn are_tainted_alike(own: &[u8], other: &[u8]) -> bool {
    let kind = |&tag: &u8| match tag == 0 || tag::is_single(tag) {
        true => tag,
        false => u8::MAX,
    };
    own.iter().map(kind).eq(other.iter().map(kind))
}
