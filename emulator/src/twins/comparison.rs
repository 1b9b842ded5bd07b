//! Goes through the moments that a run and its twin have recorded, and compares each pair of them.

use std::collections::HashMap;
use std::io;

use linger_records::{Findings, Row};
use linger_taint_engine::residue::Examiner;

use super::evidence::{Moment, When};
use super::hidden::{HiddenBytes, Search};
use super::public::Public;
use super::recording::{Played, Recording, Spool};
use super::rows::{Moments, Pages, RowJudge, RowsAt};

pub struct Comparison<'a> {
    twin: &'a Played,
    /// For each secret's name, its value in the run and in the twin.
    values: &'a HashMap<String, [Vec<u8>; 2]>,
    /// This is set under `--strict`.
    public: Option<Public>,
}

/// Lists a run's rows in a fixed order.
macro_rules! all_rows {
    ($findings:expr, $iter:ident) => {{
        let snapshots = $findings
            .snapshots
            .$iter()
            .map(|it| (When::Snapshot(it.guest_ns), it.rows.$iter()));
        let releases = $findings
            .releases
            .$iter()
            .map(|it| (When::Release(it.guest_ns), it.rows.$iter()));
        (snapshots.chain(releases)).flat_map(|(when, rows)| rows.map(move |row| (when, row)))
    }};
}

/// A run's rows by their moment, each with its number in the order of [`all_rows`].
struct RowIndex<'a> {
    findings: &'a Findings,
    rows: HashMap<When, Vec<(usize, &'a Row)>>,
}

impl<'a> RowIndex<'a> {
    fn of(findings: &'a Findings) -> Self {
        let mut rows = HashMap::<_, Vec<_>>::new();
        for (number, (when, row)) in all_rows!(findings, iter).enumerate() {
            rows.entry(when).or_default().push((number, row));
        }
        Self { findings, rows }
    }

    fn at(&self, moment: &Moment) -> impl Iterator<Item = (usize, &'a Row)> + use<'a, '_> {
        self.rows.get(&moment.when()).into_iter().flatten().copied()
    }

    fn of_secret(&self, name: &str, moment: &Moment) -> RowsAt<'a> {
        let rows = self.at(moment).map(|(_, row)| row);
        RowsAt::new(self.findings, rows.filter(|row| row.secret == name))
    }
}

impl<'a> Comparison<'a> {
    /// `public` is given for a strict check.
    pub fn new(
        twin: &'a Played,
        values: &'a HashMap<String, [Vec<u8>; 2]>,
        public: Option<Public>,
    ) -> Self {
        Self {
            twin,
            values,
            public,
        }
    }

    /// Gives a finding to each row that can be compared, and has none yet.
    pub fn assess_rows(&self, run: &mut Played, spool: &Spool) -> io::Result<()> {
        let (findings, mut found) = (&run.outcome.findings, HashMap::new());
        let (own_rows, twin_rows) = (
            RowIndex::of(findings),
            RowIndex::of(&self.twin.outcome.findings),
        );
        for recording in &run.recordings {
            let name = &recording.secret;
            let Some([secret, twin_secret]) = self.values.get(name) else {
                continue;
            };
            let twin_examiner = &Examiner::new(name, twin_secret);
            for (_, moments) in paired_moments(recording, self.twin, spool) {
                let judge = RowJudge {
                    moments,
                    findings,
                    twin_rows: twin_rows.of_secret(name, &moments.twin.moment),
                    secret,
                    twin_secret,
                    twin_examiner,
                    public: self.public.as_ref(),
                    pages: Pages::of(moments.own),
                };
                let rows = own_rows.at(&moments.own.moment);
                for (number, row) in
                    rows.filter(|(_, it)| it.secret == *name && it.assessment.twins.is_none())
                {
                    found.extend(judge.judge(row)?.map(|finding| (number, finding)));
                }
            }
        }
        for (number, (_, row)) in all_rows!(run.outcome.findings, iter_mut).enumerate() {
            row.assessment.twins = found.remove(&number).or(row.assessment.twins);
        }
        Ok(())
    }

    /// `retimed` is a replay of `run` with other timing.
    pub fn hidden_bytes(
        &self,
        run: &Played,
        retimed: Option<&Played>,
        spool: &Spool,
    ) -> io::Result<HiddenBytes> {
        let (mut found, index) = (HiddenBytes::default(), RowIndex::of(&run.outcome.findings));
        let Some(public) = &self.public else {
            return Ok(found);
        };
        // Tainted bytes come first, so that each goes to the secret that has tainted it.
        for is_tainted in [true, false] {
            for recording in &run.recordings {
                let retimed = retimed.and_then(|it| it.counterpart(recording));
                let paired = paired_moments(recording, self.twin, spool);
                for (number, moments) in paired.filter(|(_, it)| it.own.moment.is_whole) {
                    let rows = index.at(&moments.own.moment).map(|(_, row)| row);
                    let retimed = retimed.and_then(|it| it.counterpart(moments.own));
                    found.add(&Search {
                        secret: &recording.secret,
                        number,
                        moments,
                        retimed: retimed.map(|twin| Moments { twin, ..moments }),
                        rows: RowsAt::new(index.findings, rows),
                        public,
                        is_tainted,
                    })?;
                }
            }
        }
        Ok(found)
    }
}

/// Gives each moment of a play that the twin has too, with its index.
fn paired_moments<'a>(
    recording: &'a Recording,
    twin: &'a Played,
    spool: &'a Spool,
) -> impl Iterator<Item = (usize, Moments<'a>)> {
    let twin = twin.counterpart(recording);
    recording
        .moments
        .iter()
        .enumerate()
        .filter_map(move |(number, own)| {
            let twin = twin?.counterpart(own)?;
            Some((number, Moments { own, twin, spool }))
        })
}
