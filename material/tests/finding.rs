//! Puts what programs make of a key among tainted noise, and checks what is found.

use std::ops::Range;

use linger_material::{Finder, Match, Memory, Subject};
use linger_records::{Decoded, DecodedValue, ValueKind};
use num_bigint::BigUint;
use sha2::block_api::compress256;
use sha2::{Digest, Sha256, Sha512};

const MIXED: u8 = 0xff;
/// Each sample is put at this offset.
const AT: usize = 96;

fn random(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn tags(length: usize) -> Vec<u8> {
    (0..length).map(|at| (at % 70) as u8 + 1).collect()
}

fn subject(value: &[u8]) -> Subject {
    Subject {
        value: value.to_vec(),
        tags: tags(value.len()),
        ..Subject::default()
    }
}

/// A secret that spells a number in hex.
fn prime(bytes: &[u8]) -> Subject {
    let value = DecodedValue {
        material: "rsa-p".into(),
        description: "the prime p".into(),
        kind: ValueKind::Number,
        bytes: bytes.to_vec(),
        positions: (0..bytes.len() as u32)
            .map(|at| 2 * at..2 * at + 2)
            .collect(),
    };
    Subject {
        decoded: Decoded {
            values: vec![value],
            ..Decoded::default()
        },
        ..subject(hex::encode(bytes).as_bytes())
    }
}

fn find_in(subject: &Subject, bytes: &[u8], tags: &[u8]) -> linger_material::Found {
    let mut end = 0;
    let runs = tags
        .chunk_by(|a, b| (*a == 0) == (*b == 0))
        .filter_map(|run| {
            end += run.len();
            (run[0] != 0).then_some(end - run.len()..end)
        });
    let stretches: Vec<Range<usize>> = runs.collect();
    Finder::new(std::slice::from_ref(subject)).find(Memory {
        address: 0,
        bytes,
        tags,
        stretches: &stretches,
    })
}

fn find_tagged(subject: &Subject, sample: &[u8], sample_tags: &[u8], around: u8) -> Vec<Match> {
    let bytes = [&random(1000, AT), sample, &random(1001, AT)].concat();
    let tags = [&[around; AT], sample_tags, &[around; AT]].concat();
    find_in(subject, &bytes, &tags).matches
}

fn find(subject: &Subject, sample: &[u8]) -> Vec<Match> {
    find_tagged(subject, sample, &vec![MIXED; sample.len()], MIXED)
}

fn words(matches: &[Match]) -> Vec<String> {
    let line = |it: &Match| {
        format!(
            "{}: {}",
            it.material.as_deref().unwrap_or("-"),
            it.description
        )
    };
    matches.iter().map(line).collect()
}

#[test]
fn a_number_is_found_in_each_arrangement_and_notation() {
    let p = random(1, 128);
    let reversed = Vec::from_iter(p.iter().rev().copied());
    let found = find(&prime(&p), &reversed[16..]);
    assert_eq!(
        words(&found),
        ["rsa-p: 112 of the 128 bytes of the prime p, in reverse order"]
    );
    assert_eq!(found[0].positions, Vec::from_iter(0..224));

    let swapped = Vec::from_iter(p.chunks(4).flat_map(|it| it.iter().rev().copied()));
    let decimal = BigUint::from_bytes_be(&p).to_string().into_bytes();
    for (sample, how) in [
        (p.clone(), ""),
        (swapped, ", in byte-swapped 32-bit words"),
        (decimal, ", in decimal"),
        (
            p.iter().flat_map(|it| [it & 15, it >> 4]).collect(),
            ", with 4 bits in each byte",
        ),
        (
            Vec::from_iter(p.iter().map(|it| format!("{it:02X}")))
                .join(":")
                .into(),
            ", in hex",
        ),
    ] {
        assert_eq!(
            words(&find(&prime(&p), &sample)),
            [format!("rsa-p: the prime p{how}")]
        );
    }
}

#[test]
fn limbs_of_any_width_are_found_in_either_order() {
    for width in 4..64usize {
        for (size, is_descending) in [(8, false), (4, false), (2, false), (8, true)] {
            if width >= 8 * size || is_descending && width < 24 {
                continue;
            }
            let p = random(width as u64, 64);
            let number = BigUint::from_bytes_be(&p);
            let limb = |at: usize| {
                (&number >> (at * width))
                    .iter_u64_digits()
                    .next()
                    .unwrap_or(0)
                    & ((1 << width) - 1)
            };
            let mut limbs = Vec::from_iter((0..512usize.div_ceil(width)).map(limb));
            if is_descending {
                limbs.reverse();
            }
            let sample = Vec::from_iter(
                limbs
                    .iter()
                    .flat_map(|it| it.to_le_bytes()[..size].to_vec()),
            );
            let tags = Vec::from_iter(
                (0..sample.len()).map(|at| MIXED * u8::from(8 * (at % size) < width)),
            );
            let found = find_tagged(&prime(&p), &sample, &tags, MIXED);
            let covered: usize = found.iter().map(|it| it.positions.len()).sum();
            assert!(
                covered >= 116,
                "{width} bits in {size} bytes: {:?}",
                words(&found)
            );
        }
    }
}

#[test]
fn a_shifted_number_and_a_lone_wide_limb_are_found() {
    let p = random(2, 32);
    let number = BigUint::from_bytes_be(&p);
    assert_eq!(find(&prime(&p), &(&number >> 3u8).to_bytes_le()).len(), 1);
    let limb = |bits: u32| {
        ((&number >> 51u8).iter_u64_digits().next().unwrap() & ((1 << bits) - 1)).to_le_bytes()
    };
    assert_eq!(find(&prime(&p), &limb(51)).len(), 1);
    assert_eq!(find(&prime(&p), &limb(26)), []);
}

#[test]
fn byte_wise_maps_are_found_by_content_or_by_tags() {
    type Map = fn(&u8) -> u8;
    let maps: [(&str, Map); 4] = [
        ("hmac-pad", |it| it ^ 0x5c),
        ("xor-masked", |it| it ^ 0xa7),
        ("add-masked", |it| it.wrapping_add(0xd3)),
        ("case-changed", u8::to_ascii_uppercase),
    ];
    for (material, map) in maps {
        let long = b"wintry-Kestrel/70341";
        let found = find(&subject(long), &Vec::from_iter(long.iter().map(map)));
        assert_eq!(found[0].material.as_deref(), Some(material));
        assert_eq!(found[0].positions.len(), long.len());

        let short = b"moth";
        let sample = Vec::from_iter(short.iter().map(map));
        assert_eq!(
            find(&subject(short), &sample),
            [],
            "its content alone could be chance"
        );
        for width in [1, 2, 4] {
            let wide = |bytes: &[u8]| {
                Vec::from_iter(bytes.iter().flat_map(|&it| [it, 0, 0, 0][..width].to_vec()))
            };
            let found = find_tagged(&subject(short), &wide(&sample), &wide(&tags(4)), MIXED);
            assert_eq!(found[0].material.as_deref(), Some(material));
        }
    }
}

#[test]
fn a_piece_of_a_megabyte_is_found() {
    let secret = random(3, 1 << 20);
    let sample = Vec::from_iter(secret[700_000..700_032].iter().map(|it| it ^ 0x11));
    assert_eq!(
        find(&subject(&secret), &sample)[0].positions,
        Vec::from_iter(700_000..700_032)
    );
}

/// This is the key of appendix A.1 of FIPS 197, with its round keys 1 and 2.
const AES_KEY: &str = "2b7e151628aed2a6abf7158809cf4f3c";
const ROUND_KEYS: &str = "a0fafe1788542cb123a339392a6c7605f2c295f27a96b9435935807a7359f67f";

#[test]
fn round_keys_give_the_key_whether_or_not_it_is_known() {
    let (key, sample) = (
        hex::decode(AES_KEY).unwrap(),
        hex::decode(ROUND_KEYS).unwrap(),
    );
    let expected = ["aes-round-keys: AES-128 round keys 1 to 2, from which the key follows"];
    assert_eq!(words(&find(&subject(&key), &sample)), expected);

    let transposed =
        Vec::from_iter((0..32).map(|at| sample[at / 16 * 16 + at % 4 * 4 + at / 4 % 4]));
    assert_eq!(words(&find(&subject(&key), &transposed)), expected);
    let last = linger_material::last_round_key(&[&b"hunter2"[..], &[0; 25]].concat());
    assert_eq!(
        words(&find(&subject(b"hunter2"), &last)),
        ["aes-round-keys: AES-256 round key 14"]
    );

    let longer = [b"key=", &key[..], b";and more"].concat();
    let found = find(&subject(&longer), &sample);
    assert_eq!(words(&found), expected);
    assert_eq!(found[0].positions, Vec::from_iter(4..20));

    let found = find_in(&subject(b"another"), &sample, &[MIXED; 32]);
    assert_eq!(
        (found.matches, &found.new_keys[0].value),
        (Vec::new(), &key)
    );
    assert_eq!(
        find_in(&subject(b"another"), &sample, &[0; 32]).new_keys,
        []
    );
}

#[test]
fn a_chacha_state_and_an_hmac_pad_give_a_key_that_is_not_known() {
    let key = random(9, 32);
    let pad = Vec::from_iter(key.iter().map(|it| it ^ 0x5c));
    let new_keys = |before: &[u8], tainted: &[u8], after: &[u8]| {
        let tags = [vec![0; before.len()], vec![MIXED; 32], vec![0; after.len()]].concat();
        let found = find_in(
            &subject(b"another"),
            &[before, tainted, after].concat(),
            &tags,
        );
        Vec::from_iter(
            found
                .new_keys
                .into_iter()
                .map(|it| (it.used_as(), it.value)),
        )
    };
    assert_eq!(
        new_keys(b"expand 32-byte k", &key, &[]),
        [("a ChaCha key".into(), key.clone())]
    );
    for filling in [32, 96] {
        assert_eq!(
            new_keys(&[], &pad, &vec![0x5c; filling]),
            [("an HMAC key".into(), key.clone())]
        );
    }
    assert_eq!(new_keys(b"a hash follows: ", &pad, &[0x5c; 8]), []);
}

#[test]
fn the_hash_key_of_gcm_counts_but_not_the_ciphertext_that_equals_it() {
    use aes::cipher::{BlockCipherEncrypt, KeyInit};
    let (key, mut block) = (random(4, 16), [0; 16].into());
    aes::Aes128::new_from_slice(&key)
        .unwrap()
        .encrypt_block(&mut block);
    assert_eq!(find(&subject(&key), &block), []);
    let used_for_gcm = Subject {
        used_keys: vec![(key.clone(), "an AES-GCM key".into())],
        ..subject(&key)
    };
    assert_eq!(
        words(&find(&used_for_gcm, &block)),
        ["ghash-key: GCM's hash key"]
    );
    block.reverse();
    assert_eq!(
        words(&find(&subject(&key), &block)),
        ["ghash-key: GCM's hash key"]
    );
}

#[test]
fn the_states_and_pads_of_hmac_count_but_not_a_hash() {
    let mut state = [
        0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab,
        0x5be0cd19,
    ];
    let pad = std::array::from_fn(|at| b"hunter2".get(at).unwrap_or(&0) ^ 0x36);
    compress256(&mut state, &[pad]);
    assert_eq!(
        words(&find(
            &subject(b"hunter2\n"),
            state.map(u32::to_le_bytes).as_flattened()
        )),
        ["hmac-state: the hash state after HMAC-SHA-256's inner pad"]
    );

    let long = random(5, 100);
    let hash = Sha256::digest(&long);
    assert_eq!(find(&subject(&long), &hash), []);
    let used = Subject {
        used_keys: vec![(long.clone(), "an HMAC key".into())],
        ..subject(&long)
    };
    assert_eq!(find(&used, &hash).len(), 1);
    let found = find(
        &subject(&long),
        &Vec::from_iter(hash.iter().map(|it| it ^ 0x5c)),
    );
    assert_eq!(words(&found), ["hmac-pad: HMAC-SHA-256's outer pad"]);
}

#[test]
fn the_scalar_of_ed25519_counts_and_the_bare_hash_only_for_a_known_seed() {
    let seed = random(6, 32);
    let mut hash = Sha512::digest(&seed).to_vec();
    for other in (100..140).map(|it| random(it, 32)) {
        assert_eq!(find(&subject(&other), &Sha512::digest(&other)), []);
    }
    let used = Subject {
        used_keys: vec![(seed.clone(), "an Ed25519 seed".into())],
        ..subject(&seed)
    };
    assert_eq!(find(&used, &hash).len(), 2);
    (hash[0], hash[31]) = (hash[0] & 0xf8, hash[31] & 0x7f | 0x40);
    assert_eq!(
        words(&find(&subject(&seed), &hash[..32])),
        ["ed25519-scalar: the Ed25519 scalar"]
    );
}

#[test]
fn a_decoded_value_is_found_without_taint_unless_the_guest_had_it_before() {
    let p = random(7, 64);
    let (bytes, tags) = ([&[1; 3], &p[5..25], &[0; 2000]].concat(), [0; 2023]);
    assert_eq!(find_in(&prime(&p), &bytes, &tags).matches[0].span, 3..23);
    assert_eq!(find_in(&subject(&p), &bytes, &tags).matches, []);

    let mut finder = Finder::new(&[prime(&p)]);
    let mut count_after = |existing: &[u8]| {
        finder.exclude_existing(existing);
        let (bytes, tags) = (&bytes[..], &tags[..]);
        finder
            .find(Memory {
                address: 0,
                bytes,
                tags,
                stretches: &[],
            })
            .matches
            .len()
    };
    assert_eq!(count_after(hex::encode(&p).as_bytes()), 1);
    assert_eq!(count_after(&p), 0);
}

#[test]
fn public_and_predictable_bytes_are_no_evidence() {
    let secret = [&b"-----BEGIN PRIVATE KEY-----"[..], &random(8, 32)].concat();
    let mut labelled = subject(&secret);
    let label = b"-----begin private key-----";
    assert_eq!(find(&labelled, label).len(), 1);
    labelled.decoded.public_positions.push(0..27);
    assert_eq!(find(&labelled, label), []);

    let counting = Vec::from_iter(0..64u8);
    assert_eq!(find(&subject(&counting), &Vec::from_iter(100..164u8)), []);
}

#[test]
fn megabytes_of_tainted_noise_match_nothing() {
    const SIZE: usize = 4 << 20;
    let masked = |seed: u64, mask: u64| {
        let noise = random(seed, SIZE)
            .into_iter()
            .zip(mask.to_le_bytes().into_iter().cycle());
        Vec::from_iter(noise.map(|(byte, mask)| byte & mask))
    };
    let noises = [
        masked(10, u64::MAX),
        masked(11, (1 << 51) - 1),
        masked(12, 0x03ff_ffff_03ff_ffff),
        masked(13, 0x0fff_0fff_0fff_0fff)[..SIZE / 4].to_vec(),
        hex::encode(random(14, SIZE / 8)).into_bytes(),
    ];
    for subject in [
        subject(b"Zq7vK2xW9pLm4RtY"),
        subject(&random(20, 32)),
        prime(&random(21, 2048)),
    ] {
        for noise in &noises {
            let found = find_in(&subject, noise, &vec![MIXED; noise.len()]);
            assert_eq!((found.matches, found.new_keys), (Vec::new(), Vec::new()));
        }
        // A stream cipher leaves each byte of the ciphertext the tag of its position.
        let tags = Vec::from_iter(subject.tags.iter().copied().cycle().take(SIZE / 4));
        assert_eq!(find_in(&subject, &noises[0][..SIZE / 4], &tags).matches, []);
    }
}
