//! The tainted keys that are given to key-taking functions.

use linger_observers::{Effect, Event};

use super::harness::Harness;
use crate::machines::{IN_SYSTEM_CALL, fact};

/// The bytes 0 to 63 lie at the start of a page, and the first `tainted` of them are tainted.
fn holding_key(tainted: u64) -> (Harness, u64) {
    let (mut play, key) = (Harness::new(&IN_SYSTEM_CALL), fact("anon"));
    play.hear(Event::TrackingBegan).effects();
    play.write(key, &Vec::from_iter(0..64));
    for at in (0..tainted).step_by(8) {
        play.taint(key + at);
    }
    (play, key)
}

fn keys(play: &mut Harness, function: &str, key: u64, length: u64) -> Vec<(Vec<u8>, String)> {
    let effects = play.call(function, &[0, key, length]).effects();
    let each = effects.into_iter().map(|effect| match effect {
        Effect::KeyUsed(key) => (key.value, key.used_as),
        other => panic!("{other:?}"),
    });
    each.collect()
}

#[test]
fn a_key_is_reported_once_if_most_of_it_is_tainted() {
    let (mut play, key) = holding_key(16);
    let mut call = |length| keys(&mut play, "crypto_shash_setkey", key, length);
    assert_eq!(call(32), []);
    // The upper half of the register is no part of an `unsigned int`.
    assert_eq!(
        call(1 << 32 | 31),
        [((0..31).collect(), "a MAC key".into())]
    );
    assert_eq!(call(31), []);
}

#[test]
fn another_use_of_a_known_key_is_reported_too() {
    let (mut play, key) = holding_key(32);
    let mut uses = |function| {
        Vec::from_iter(
            keys(&mut play, function, key, 32)
                .into_iter()
                .map(|it| it.1),
        )
    };
    assert_eq!(uses("crypto_shash_setkey"), ["a MAC key"]);
    assert_eq!(uses("crypto_skcipher_setkey"), ["a cipher key"]);
    assert_eq!(uses("crypto_shash_setkey"), [""; 0]);
}

#[test]
fn each_half_of_an_xts_key_is_a_key() {
    let (mut play, key) = holding_key(64);
    let halves = [0..32, 32..64].map(|it| (it.collect(), "a cipher key".into()));
    assert_eq!(keys(&mut play, "crypto_skcipher_setkey", key, 64), halves);
}

#[test]
fn a_key_that_is_too_short_too_long_or_unreadable_is_ignored() {
    let (mut play, key) = holding_key(264);
    for (key, length, count) in [
        (key, 11, 0),
        (key, 12, 1),
        (key, 256, 1),
        (key, 257, 0),
        (0, 32, 0),
        (u64::MAX, 32, 0),
    ] {
        let found = keys(&mut play, "crypto_aead_setkey", key, length);
        assert_eq!(found.len(), count, "{key:#x}, {length}");
    }
}

#[test]
fn thousands_of_keys_are_all_reported() {
    let (mut play, key) = holding_key(16);
    for count in 0..5000u16 {
        play.write(key, &count.to_le_bytes());
        assert_eq!(keys(&mut play, "crypto_aead_setkey", key, 16).len(), 1);
    }
}
