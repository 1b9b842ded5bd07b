//! Groups rows and releases into *findings*, each with an identity that another build or seed gives too.
//!
//! A finding is one secret in one form, in one kind of place, that one call path wrote and one call path
//! freed. Addresses, lines and process ids are no part of it. Whatever the identity cannot tell apart adds
//! up in the finding's [`Amount`], so it cannot be added unnoticed.

mod call_path;
mod holder;
mod shares;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use linger_records::{FlowId, Place, Region, Release, ReleaseKind, Row, StackId, Writer};
use linger_scenario_format::Masker;
use sha2::{Digest, Sha256};

use crate::store::write::{self, Blame, SecretsByName};
use crate::store::{Masks, NewRun, is_secret_dependent};
use call_path::{CallPath, Role};
use holder::Whereabouts;

/// The `form` of bytes that depend on a secret, but do not give it away.
pub const DERIVED: &str = "derived";
const IDENTITY_BYTES: usize = 8;

/// A finding's identity, and what that stands for. Secrets are masked in these texts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Description {
    pub identity: String,
    /// The secret that the user knows. For a key by use, this is the one that it was made from.
    pub secret: String,
    /// This is set for a key by use.
    pub used_as: Option<String>,
    /// `plain`, an encoding, a kind of key material, or [`DERIVED`].
    pub form: String,
    pub holder: String,
    /// This is set if the finding is made of releases.
    pub release_kind: Option<String>,
    pub written_by: Option<String>,
    pub freed_by: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    /// The size of all the copies together.
    pub bytes: u64,
    /// The offsets in the secret that they reveal.
    pub positions: BTreeSet<u32>,
}

/// A row of residue or a release, by its `id` in a store that holds only this run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum ItemId {
    Row(i64),
    Release(i64),
}

/// The part of an item that belongs to one finding.
pub(crate) struct Piece<'a> {
    pub description: Rc<Description>,
    pub example: Example,
    pub is_in_returned_page: bool,
    bytes: u64,
    positions: Vec<u32>,
    copy: CopyKey<'a>,
}

/// The piece that stands for a finding.
#[derive(Clone)]
pub(crate) struct Example {
    pub item: ItemId,
    pub flow: Option<FlowId>,
    /// The `FILE:LINE` to change.
    pub source_line: Option<Rc<str>>,
    size: (usize, u64),
}

impl Example {
    pub fn keep_if_larger(&mut self, other: &Self) {
        if other.size > self.size {
            other.clone_into(self);
        }
    }
}

/// Tells copies apart. One that several processes share, or that several snapshots see, counts once.
#[derive(Clone, PartialEq, Eq, Hash)]
struct CopyKey<'a> {
    secret: &'a str,
    extent: (Place, Option<&'a Region>, u64, u64),
    flow: Option<FlowId>,
    /// The snapshot or release, unless `flow` shows that another one has the same copy.
    moment: Option<usize>,
}

/// Adds up the pieces of one finding.
pub(crate) struct Total<'a> {
    pub description: Rc<Description>,
    pub example: Example,
    pub amount: Amount,
    copies: HashSet<CopyKey<'a>>,
}

impl<'a> Total<'a> {
    pub fn empty(piece: &Piece) -> Self {
        Self {
            description: piece.description.clone(),
            example: piece.example.clone(),
            amount: Amount::default(),
            copies: HashSet::new(),
        }
    }

    pub fn add(&mut self, piece: &Piece<'a>) {
        self.example.keep_if_larger(&piece.example);
        self.amount.positions.extend(&piece.positions);
        if self.copies.insert(piece.copy.clone()) {
            self.amount.bytes += piece.bytes;
        }
    }
}

/// The call paths that wrote and freed some bytes.
type Paths = [Option<Rc<CallPath>>; 2];

/// Finds the findings in the items of one run.
pub(crate) struct Identifier<'a> {
    run: &'a NewRun<'a>,
    pub masks: Masks,
    secrets: SecretsByName<'a>,
    blame: Vec<Blame>,
    /// Each row with the index of its snapshot. These and the releases are in the order of their ids.
    rows: Vec<(usize, &'a Row)>,
    releases: Vec<&'a Release>,
    paths: HashMap<(Option<StackId>, &'a str, Role), Rc<CallPath>>,
    descriptions: HashMap<String, Rc<Description>>,
}

impl<'a> Identifier<'a> {
    pub fn new(run: &'a NewRun<'a>, masker: &Masker) -> Self {
        let snapshots = run.findings.snapshots.iter().enumerate();
        let rows = snapshots.flat_map(|(at, it)| it.rows.iter().map(move |row| (at, row)));
        let releases = run.findings.releases.iter();
        let secrets = run.scenario.script.secrets.iter();
        Self {
            run,
            masks: write::masks_of_run(run, masker),
            secrets: secrets.map(|it| (&*it.name, it)).collect(),
            blame: write::blame(&run.findings.flows),
            rows: rows.collect(),
            releases: releases.filter(|it| it.rows.iter().any(counts)).collect(),
            paths: HashMap::new(),
            descriptions: HashMap::new(),
        }
    }

    /// All the run's findings, each with its snapshot's name. Those of releases have none.
    pub fn of_run(&mut self) -> Vec<(Option<&'a str>, Total<'a>)> {
        let snapshots = &self.run.findings.snapshots;
        let rows = (1..).zip(&self.rows).filter(|(_, it)| counts(it.1));
        let rows = rows.map(|(id, it)| {
            (
                Some(first_of_series(&snapshots[it.0].name)),
                ItemId::Row(id),
            )
        });
        let releases = (1..=self.releases.len() as i64).map(|id| (None, ItemId::Release(id)));
        let (mut totals, mut places) = (Vec::new(), HashMap::new());
        for (snapshot, item) in Vec::from_iter(rows.chain(releases)) {
            for piece in self.pieces(item, true) {
                let key = (snapshot, piece.description.identity.clone());
                let at = *places.entry(key).or_insert_with(|| {
                    totals.push((snapshot, Total::empty(&piece)));
                    totals.len() - 1
                });
                totals[at].1.add(&piece);
            }
        }
        totals
    }

    /// Every item has at least one piece. Unless `is_strict`, a release that gives the secret away has
    /// none for the bytes that merely depend on it.
    pub fn pieces(&mut self, item: ItemId, is_strict: bool) -> Vec<Piece<'a>> {
        match item {
            ItemId::Row(id) => {
                let (snapshot, row) = self.rows[id as usize - 1];
                self.pieces_of_row((item, snapshot), row, None)
            }
            ItemId::Release(id) => {
                let at = id as usize - 1;
                let release = self.releases[at];
                let takes_all = is_strict || !release.rows.iter().any(Row::is_recoverable);
                let rows = release.rows.iter();
                rows.filter(|row| row.is_recoverable() || takes_all && counts(row))
                    .flat_map(|row| self.pieces_of_row((item, at), row, Some(release)))
                    .collect()
            }
        }
    }

    /// Neighbouring copies make one row, so a row has a piece for each call path that wrote a part of it.
    fn pieces_of_row(
        &mut self,
        (item, moment): (ItemId, usize),
        row: &'a Row,
        release: Option<&Release>,
    ) -> Vec<Piece<'a>> {
        let flows = &self.run.findings.flows;
        let (mut writers, mut groups) = (Vec::<(Option<FlowId>, Paths)>::new(), Vec::new());
        for &id in row.flows.iter().filter(|&&it| (it as usize) < flows.len()) {
            let paths = self.paths_of(row, Some(id), release);
            let known = writers.iter().position(|it| it.1 == paths);
            groups.push((known.unwrap_or(writers.len()), &flows[id as usize]));
            writers.extend(known.is_none().then_some((Some(id), paths)));
        }
        if writers.is_empty() {
            writers.push((None, self.paths_of(row, None, release)));
        }
        let shares = shares::divide(row, write::whole_copies(row, &self.secrets), &groups);
        let register = (row.holder.region.as_ref()).filter(|_| row.place == Place::Register);
        let pieces = writers
            .into_iter()
            .zip(shares)
            .map(|((flow, paths), share)| {
                let [written, freed] = paths.each_ref().map(|it| it.as_ref()?.source_line.clone());
                let source_line = match release {
                    Some(_) => freed.or(written),
                    None => written.or(freed),
                };
                Piece {
                    description: self.describe(row, flow, release, &paths),
                    example: Example {
                        item,
                        flow,
                        source_line,
                        size: (share.positions.len(), share.bytes),
                    },
                    is_in_returned_page: self.whereabouts(row, flow, release).is_in_returned_page(),
                    bytes: share.bytes,
                    positions: share.positions,
                    copy: CopyKey {
                        secret: &row.secret,
                        extent: (row.place, register, row.address, row.length),
                        flow,
                        moment: (flow.is_none() || release.is_some()).then_some(moment),
                    },
                }
            });
        pieces.collect()
    }

    fn whereabouts(
        &self,
        row: &'a Row,
        flow: Option<FlowId>,
        release: Option<&Release>,
    ) -> Whereabouts<'a> {
        let flow = flow.map(|id| &self.run.findings.flows[id as usize]);
        Whereabouts::of(row, flow, release.is_some())
    }

    fn paths_of(&mut self, row: &'a Row, flow: Option<FlowId>, release: Option<&Release>) -> Paths {
        let (findings, place) = (self.run.findings, self.whereabouts(row, flow, release));
        let is_of_process = place.is_of_process();
        let blame = flow.map(|id| self.blame[id as usize]);
        let original = blame.and_then(|it| it.original).or(flow);
        let written = original.map(|id| {
            let (flow, role) = (&findings.flows[id as usize], Role::Writer { is_of_process });
            let loader = flow.loaded_by.filter(|_| place.is_in_registers());
            match &flow.writer {
                Writer::Device(name) => self.path(None, name, role),
                Writer::Code(code) => self.path(loader.or(Some(code.stack)), "", role),
            }
        });
        let freeing = match release {
            Some(it) => Some((it.freed_by.stack, it.kind)),
            None => (blame.and_then(|it| it.freed_by))
                .filter(|&it| place.was_freed_by(&findings.stacks[it as usize]))
                .map(|it| match is_of_process {
                    true => (it, ReleaseKind::Munmap),
                    false => (it, ReleaseKind::Slab),
                }),
        };
        let freed = freeing.map(|(stack, kind)| self.path(Some(stack), "", Role::Freer(kind)));
        [written, freed]
    }

    fn path(&mut self, stack: Option<StackId>, device: &'a str, role: Role) -> Rc<CallPath> {
        let path = self.paths.entry((stack, device, role)).or_insert_with(|| {
            let frames = stack.and_then(|it| self.run.findings.stacks.get(it as usize));
            Rc::new(match frames {
                Some(frames) => CallPath::of(frames, role, (&self.run.scenario.name, &self.masks)),
                None => CallPath::of_device(device),
            })
        });
        path.clone()
    }

    fn describe(
        &mut self,
        row: &'a Row,
        flow: Option<FlowId>,
        release: Option<&Release>,
        paths: &Paths,
    ) -> Rc<Description> {
        let origin = (self.secrets.get(&*row.secret)).and_then(|it| it.key_origin.as_ref());
        let secret = origin.map_or(&row.secret, |it| &it.made_from);
        let used_as = origin.map(|it| &*it.used_as);
        let form = match row.is_recoverable() {
            true => (row.assessment.material.as_deref())
                .or(row.encoding.as_deref())
                .unwrap_or(row.form.name()),
            false => DERIVED,
        };
        let place = self.whereabouts(row, flow, release);
        let holder = place.words(&self.run.scenario.name, &self.masks);
        let kind = release.map(|it| it.kind.name());
        let [written, freed] = paths.each_ref().map(|it| it.as_ref().map(|it| &*it.key));
        let parts = [
            Some(&**secret),
            used_as,
            Some(form),
            Some(&holder),
            kind,
            written,
            freed,
        ];
        // Users' baselines hold these hashes. A change to what is hashed makes all their findings new.
        let key = parts.map(Option::unwrap_or_default).join("\0");
        let description = self.descriptions.entry(key).or_insert_with_key(|key| {
            let [written_by, freed_by] = paths.each_ref().map(|it| Some(it.as_ref()?.text.clone()));
            Rc::new(Description {
                identity: short_hash(key),
                secret: secret.clone(),
                used_as: used_as.map(|it| self.masks.apply(it.to_owned())),
                form: form.to_owned(),
                holder,
                release_kind: kind.map(str::to_owned),
                written_by,
                freed_by,
            })
        });
        description.clone()
    }
}

/// Whether the row belongs to a finding even if no check asks for its form.
fn counts(row: &Row) -> bool {
    row.is_recoverable() || is_secret_dependent(row.assessment.twins)
}

fn short_hash(text: &str) -> String {
    let digest = Sha256::digest(text);
    let bytes = digest.iter().take(IDENTITY_BYTES);
    bytes.map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn is_identity(text: &str) -> bool {
    text.len() == 2 * IDENTITY_BYTES
        && text
            .bytes()
            .all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
}

/// Turns the snapshot `NAME#2` into `NAME`. Which child or call comes second may change from run to run.
pub(crate) fn first_of_series(snapshot: &str) -> &str {
    match snapshot.rsplit_once('#') {
        Some((name, number)) if number.parse::<u32>().is_ok() => name,
        _ => snapshot,
    }
}
