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
/// This many bytes in a row tell a public value from other data.
const PUBLIC_WINDOW: usize = 16;

/// Gives `None` if there is nothing to follow.
pub fn orders(job: &Job, outcome: &mut Outcome) -> Option<Orders> {
    let found = std::mem::take(&mut outcome.key_findings);
    let followed = [&job.script.secrets[..], &outcome.born].concat();
    let mut seen = HashSet::new();
    let mut keys = found.used;
    keys.sort_by_key(|key| key.guest_ns);
    keys.retain_mut(|key| !is_of_random_generator(key) && leave_out_public_parts(key, &followed));
    keys.retain(|key| is_new(key, &followed) && seen.insert(key.value.clone()));
    add_session_keys(&mut keys, &found.logs);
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

/// The keys of the player's sessions are followed as keys too, which finds their material. Some may be
/// in `keys` already, as a handshake hashes the server's signature and so taints them. They give nothing
/// of the server's private key away, so they are not counted as made from it.
fn add_session_keys(keys: &mut Vec<UsedKey>, logs: &[Log]) {
    for log in logs {
        for value in &log.values {
            let Some(used_as) = value.used_as.clone() else {
                continue;
            };
            let seen = keys.extract_if(.., |it| it.value == value.bytes).next();
            let (guest_ns, used_by, places) =
                seen.map_or_else(Default::default, |it| (it.guest_ns, it.used_by, it.places));
            keys.push(UsedKey {
                value: value.bytes.clone(),
                clean: Vec::new(),
                made_from: log.name.clone(),
                uses: vec![used_as],
                label: Some(value.label.clone()),
                guest_ns,
                used_by,
                places,
            });
        }
    }
}

/// OpenSSL's generator is tainted once it is asked for as many bytes as a secret prime has. Its own
/// keys give nothing of that prime away.
fn is_of_random_generator(key: &UsedKey) -> bool {
    (key.used_by.iter()).any(|frame| frame.function == "EVP_RAND_generate")
}

fn has(value: &[u8], part: &[u8]) -> bool {
    memmem::find(value, part).is_some()
}

/// A secret that has a play of its own needs no other.
fn is_new(key: &UsedKey, followed: &[Secret]) -> bool {
    followed.iter().all(|secret| {
        let mut values = secret.decoded.values.iter().map(|it| &it.bytes);
        !has(&secret.value, &key.value) && !values.any(|it| has(it, &key.value))
    })
}

/// A public key is tainted if it was computed from its private half, but it is no secret, even as a
/// part of a KDF's input or as a salt. Counts such parts as clean, and tells whether a key is left.
fn leave_out_public_parts(key: &mut UsedKey, followed: &[Secret]) -> bool {
    let public = Vec::from_iter(followed.iter().flat_map(|it| &it.decoded.public_values));
    let known = key.clean.len();
    for (start, part) in (0..).zip(key.value.windows(PUBLIC_WINDOW)) {
        let is_public = public.iter().any(|it| has(it, part));
        (key.clean).extend(is_public.then_some(start..start + PUBLIC_WINDOW as u32));
    }
    let is_secret = |at: &u32| !key.clean.iter().any(|it| it.contains(at));
    key.clean.len() == known
        || (0..key.value.len() as u32).filter(is_secret).count() >= PUBLIC_WINDOW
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_has_a_public_key_in_it_still_counts() {
        let followed = [Secret::new("private", [0x91; 32])];
        let public = &followed[0].decoded.public_values[0];
        let used = |value: Vec<u8>| UsedKey {
            value,
            clean: Vec::new(),
            made_from: "private".into(),
            uses: vec!["an HMAC key".into()],
            label: None,
            guest_ns: 0,
            used_by: Vec::new(),
            places: Vec::new(),
        };
        assert!(!leave_out_public_parts(
            &mut used(public.clone()),
            &followed
        ));
        let mut key = used([&b"a shared secret, of 28 bytes"[..], public].concat());
        assert!(leave_out_public_parts(&mut key, &followed));
        let is_clean = |at| key.clean.iter().any(|it| it.contains(&at));
        assert!(!is_clean(27) && is_clean(28) && is_clean(59));
    }
}
