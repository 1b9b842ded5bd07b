//! Decides what the tracing play is to follow.

use std::collections::HashSet;

use linger_records::{Place as Part, Row};
use linger_scenario_format::script::Secret;
use memchr::memmem;

use super::orders::{Log, Orders, Place, Role, UsedKey};
use crate::job::{Job, Outcome};

const PAGE: u64 = 4096;
/// Each watched page slows the play, so only this many rows are given a writer.
const MAX_ROWS: usize = 4096;
/// The first bytes of a row are enough to tell when it is written.
const MAX_PLACE_BYTES: usize = 64;
/// A key that has this many bytes of a public value in a row is made of that value.
const PUBLIC_WINDOW: usize = 16;

/// Gives `None` if there is nothing to follow.
pub fn orders(job: &Job, outcome: &mut Outcome) -> Option<Orders> {
    let found = std::mem::take(&mut outcome.key_findings);
    let followed = [&job.script.secrets[..], &outcome.born].concat();
    let mut seen = HashSet::new();
    let mut keys = found.used;
    keys.sort_by_key(|key| key.guest_ns);
    keys.retain(|key| !is_of_random_generator(key));
    keys.retain(|key| is_new(key, &followed) && seen.insert(key.value.clone()));
    let keys = Vec::from_iter((1..).zip(keys).map(|(it, key)| (format!("key {it}"), key)));

    let places_of = |(name, key): &(String, UsedKey)| {
        Vec::from_iter(key.places.iter().map(|it| (name.clone(), it.clone())))
    };
    let mut places = Vec::from_iter(keys.iter().flat_map(places_of));
    let mut rows = Vec::new();
    for (index, snapshot) in outcome.findings.snapshots.iter().enumerate() {
        let wanted = snapshot
            .rows
            .iter()
            .filter(|it| needs_writer(it, &found.logs));
        for row in wanted.take(MAX_ROWS - rows.len()) {
            places.push((row.secret.clone(), place_of(row, snapshot.guest_ns)));
            rows.push((index, row.clone()));
        }
    }
    if keys.is_empty() && rows.is_empty() && found.logs.is_empty() {
        return None;
    }
    let lengths = keys.iter().map(|(_, key)| key.value.len());
    let lengths = lengths.chain(outcome.logged.iter().map(|it| it.value.len()));
    Some(Orders {
        stand_in: Secret::new("a key", vec![0; lengths.fold(MAX_PLACE_BYTES, usize::max)]),
        keys,
        logs: found.logs,
        places,
        rows,
    })
}

/// OpenSSL's generator is tainted once it is asked for as many bytes as a secret prime has. Its own
/// keys give nothing of that prime away.
fn is_of_random_generator(key: &UsedKey) -> bool {
    (key.used_by.iter()).any(|frame| frame.function == "EVP_RAND_generate")
}

/// A secret that has a play of its own needs no other, and a public key is no secret, even if it is
/// the salt of an HKDF and so the key of an HMAC.
fn is_new(key: &UsedKey, followed: &[Secret]) -> bool {
    let has = |value: &[u8], part: &[u8]| memmem::find(value, part).is_some();
    followed.iter().all(|secret| {
        let mut values = secret.decoded.values.iter().map(|it| &it.bytes);
        let mut public = secret.decoded.public_values.iter();
        !has(&secret.value, &key.value)
            && !values.any(|it| has(it, &key.value))
            && !public.any(|it| {
                key.value
                    .chunks_exact(PUBLIC_WINDOW)
                    .any(|part| has(it, part))
            })
    })
}

fn needs_writer(row: &Row, logs: &[Log]) -> bool {
    let is_logged = || logs.iter().any(|log| log.name == row.secret);
    row.place == Part::Ram
        && row.flows.is_empty()
        && (row.assessment.material.is_some() || is_logged())
}

fn place_of(row: &Row, seen_ns: u64) -> Place {
    let size = MAX_PLACE_BYTES.min((PAGE - row.address % PAGE) as usize);
    Place {
        address: row.address,
        bytes: row.content[..size.min(row.content.len())].to_vec(),
        role: match row.positions.first() {
            Some(&first) if row.form.is_readable() => Role::Copy(first as usize),
            _ => Role::Material,
        },
        written_ns: None,
        seen_ns,
    }
}
