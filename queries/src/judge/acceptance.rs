//! Sorts what the checks at one snapshot have found into findings, and excuses those that a baseline accepts.

use std::collections::{BTreeMap, HashMap, HashSet};

use linger_scenario_format::{Check, View};

use super::bytes::Tally;
use crate::baseline::Acceptance;
use crate::findings::{Identifier, ItemId, Total};
use crate::store::{CountedFinding, Standing};

pub fn apply(
    mut checks: Vec<(&Check, &mut Tally)>,
    at: &str,
    identifier: &mut Identifier,
    baseline: Option<&Acceptance>,
) {
    let mut totals = HashMap::<String, Total>::new();
    let mut pieces_by_check = Vec::new();
    for (check, tally) in &checks {
        let mut pieces = Vec::new();
        for item in &tally.found {
            let id = match check.view {
                View::Releases => ItemId::Release(item.id),
                _ => ItemId::Row(item.id),
            };
            for piece in identifier.pieces(id, check.is_strict) {
                let total = totals.entry(piece.description.identity.clone());
                total.or_insert_with(|| Total::empty(&piece)).add(&piece);
                pieces.push((item.id, piece.description, piece.example));
            }
        }
        pieces_by_check.push(pieces);
    }

    let counted = HashMap::<&str, _>::from_iter(totals.iter().map(|(identity, total)| {
        let entry = baseline.and_then(|it| it.entry(at, identity));
        let reason = entry.map(|it| &it.reason).filter(|it| !it.is_empty());
        let finding = CountedFinding {
            standing: baseline.map(|it| it.standing(entry, &total.amount)),
            accepted_bytes: entry.map(|it| it.bytes),
            reason: reason.map(|it| identifier.masks.apply(it.clone())),
            ..CountedFinding::of(Some(at), total)
        };
        (&**identity, finding)
    }));
    for ((_, tally), pieces) in checks.iter_mut().zip(pieces_by_check) {
        let (mut own, mut accepted, mut failing) =
            (BTreeMap::new(), HashSet::new(), HashSet::new());
        for (item, description, example) in &pieces {
            let finding = own
                .entry(&description.identity)
                .or_insert_with(|| CountedFinding {
                    example: example.clone(),
                    ..counted[&*description.identity].clone()
                });
            finding.example.keep_if_larger(example);
            match finding.standing {
                Some(Standing::Accepted) => accepted.insert(*item),
                _ => failing.insert(*item),
            };
        }
        // An item is excused only if every part of it is.
        let excused = &accepted - &failing;
        tally.accepted = tally
            .found
            .extract_if(.., |it| excused.contains(&it.id))
            .collect();
        tally.findings = own.into_values().collect();
    }
}
