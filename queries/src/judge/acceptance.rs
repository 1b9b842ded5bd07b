//! Sorts what checks have found into findings, and excuses those that a baseline accepts.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use linger_records::FlowId;
use linger_scenario_format::{Check, View};

use super::bytes::Tally;
use crate::baseline::Acceptance;
use crate::findings::{Example, Identifier, ItemId, Total};
use crate::store::{CountedFinding, Standing};

/// Whether the checks at this snapshot must be sorted before the others.
pub fn is_of_child(at: &str) -> bool {
    at.ends_with("child-exit")
}

pub struct Sorter<'s, 'a> {
    identifier: &'s mut Identifier<'a>,
    baseline: Option<&'s Acceptance>,
    /// The finding of each copy that a child had when it exited. Whether that copy's page is still
    /// untouched at a later snapshot is chance, so there it belongs to the same finding.
    of_children: HashMap<FlowId, Rc<CountedFinding>>,
}

/// A piece of an item, and the finding that it belongs to.
struct Part {
    item: i64,
    identity: String,
    example: Example,
    /// This is set if the finding is one of an earlier snapshot.
    earlier: Option<Rc<CountedFinding>>,
}

impl<'s, 'a> Sorter<'s, 'a> {
    pub fn new(identifier: &'s mut Identifier<'a>, baseline: Option<&'s Acceptance>) -> Self {
        Self {
            identifier,
            baseline,
            of_children: HashMap::new(),
        }
    }

    /// `checks` must be all those at the snapshot `at`, since an entry limits what they find together.
    pub fn sort(&mut self, at: &str, checks: Vec<(&Check, &mut Tally)>) {
        let mut totals = HashMap::new();
        let parts = Vec::from_iter(checks.iter().map(|it| self.parts(it.0, it.1, &mut totals)));
        let counted = totals
            .into_iter()
            .map(|(identity, total)| (identity, Rc::new(self.compare(at, &total))));
        let counted = HashMap::<_, _>::from_iter(counted);
        for ((check, tally), parts) in checks.into_iter().zip(parts) {
            let (mut own, mut accepted, mut failing) =
                (BTreeMap::new(), HashSet::new(), HashSet::new());
            for part in parts {
                let shared = part
                    .earlier
                    .unwrap_or_else(|| counted[&part.identity].clone());
                let key = (shared.snapshot.clone(), shared.description.identity.clone());
                let finding = own.entry(key).or_insert_with(|| CountedFinding {
                    example: part.example.clone(),
                    ..CountedFinding::clone(&shared)
                });
                finding.example.keep_if_larger(&part.example);
                match finding.standing {
                    Some(Standing::Accepted) => accepted.insert(part.item),
                    _ => failing.insert(part.item),
                };
                if check.is_of_program && is_of_child(at) {
                    self.of_children
                        .extend(part.example.flow.map(|it| (it, shared)));
                }
            }
            // An item is excused only if every part of it is.
            let excused = &accepted - &failing;
            tally.accepted =
                Vec::from_iter(tally.found.extract_if(.., |it| excused.contains(&it.id)));
            tally.findings = own.into_values().collect();
        }
    }

    fn parts(
        &mut self,
        check: &Check,
        tally: &Tally,
        totals: &mut HashMap<String, Total<'a>>,
    ) -> Vec<Part> {
        let mut parts = Vec::new();
        for item in &tally.found {
            let id = match check.view {
                View::Releases => ItemId::Release(item.id),
                _ => ItemId::Row(item.id),
            };
            for piece in self.identifier.pieces(id, check.is_strict) {
                let flow = (piece.example.flow)
                    .filter(|_| check.is_of_program && piece.is_in_returned_page);
                let earlier = flow.and_then(|it| self.of_children.get(&it)).filter(|it| {
                    (&it.description.secret, &it.description.form)
                        == (&piece.description.secret, &piece.description.form)
                });
                let identity = piece.description.identity.clone();
                if earlier.is_none() {
                    let total = totals.entry(identity.clone());
                    total.or_insert_with(|| Total::empty(&piece)).add(&piece);
                }
                parts.push(Part {
                    item: item.id,
                    identity,
                    example: piece.example,
                    earlier: earlier.cloned(),
                });
            }
        }
        parts
    }

    fn compare(&self, at: &str, total: &Total) -> CountedFinding {
        let entry = (self.baseline).and_then(|it| it.entry(at, &total.description.identity));
        let reason = entry.map(|it| &it.reason).filter(|it| !it.is_empty());
        CountedFinding {
            standing: self.baseline.map(|it| it.standing(entry, &total.amount)),
            accepted_bytes: entry.map(|it| it.bytes),
            reason: reason.map(|it| self.identifier.masks.apply(it.clone())),
            ..CountedFinding::of(Some(at), total)
        }
    }
}
