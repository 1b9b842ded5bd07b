//! The secret and the public parts of each type of key, in each format.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use linger_records::Decoded;

use crate::samples::*;

fn each_file(key: &str, check: impl Fn(&str, &Decoded)) {
    for name in files_of(key) {
        let decoded = decode(file(&name));
        assert_eq!(decoded.notices, [""; 0], "{name}");
        for value in &decoded.values {
            assert_eq!(value.bytes.len(), value.positions.len(), "{name}");
            let is_tainted =
                |range: &std::ops::Range<u32>| range.clone().any(|at| !decoded.is_public(at));
            assert!(value.positions.iter().all(is_tainted), "{name}");
        }
        check(&name, &decoded);
    }
}

#[test]
fn an_rsa_key_has_the_numbers_that_openssl_prints() {
    let numbers = [
        ("rsa-d", "privateExponent"),
        ("rsa-p", "prime1"),
        ("rsa-q", "prime2"),
        ("rsa-dp", "exponent1"),
        ("rsa-dq", "exponent2"),
        ("rsa-qinv", "coefficient"),
        ("rsa-r3", "prime3"),
        ("rsa-d3", "exponent3"),
        ("rsa-t3", "coefficient3"),
    ];
    for (key, count) in [("rsa", 6), ("rsa3", 9)] {
        each_file(key, |name, decoded| {
            let totients = bytes_of(decoded, "rsa-phi");
            assert_eq!(totients.len(), usize::from(key == "rsa"));
            assert_eq!(decoded.values.len(), count + totients.len(), "{name}");
            for totient in totients {
                let low = |heading| printed_number(key, heading).last().unwrap() - 1;
                assert_eq!(
                    totient.last(),
                    Some(&low("prime1").wrapping_mul(low("prime2")))
                );
            }
            for (material, heading) in &numbers[..count] {
                let expected = [printed_number(key, heading)];
                assert_eq!(bytes_of(decoded, material), expected, "{name} {material}");
            }
            assert_eq!(decoded.public_values, [printed_number(key, "modulus")]);
        });
    }
}

#[test]
fn an_ec_key_has_the_scalar_and_the_point_that_openssl_prints() {
    for key in ["p224", "p256", "p384", "p521", "k256"] {
        each_file(key, |name, decoded| {
            let expected = [printed_number(key, "priv")];
            assert_eq!(bytes_of(decoded, "ec-scalar"), expected, "{name}");
            let point = &printed(key, "pub")[1..];
            assert!(decoded.public_values.concat().ends_with(point), "{name}");
        });
    }
}

#[test]
fn a_key_on_curve25519_has_the_halves_that_openssl_prints() {
    for (key, material) in [("ed25519", "ed25519-seed"), ("x25519", "x25519-scalar")] {
        let (private, public) = (printed(key, "priv"), printed(key, "pub"));
        each_file(key, |name, decoded| {
            assert_eq!(bytes_of(decoded, material), [&private[..]], "{name}");
            assert!(decoded.public_values.contains(&public), "{name}");
        });
        assert!(decode(&private).public_values.contains(&public));
    }
    let pair = ["priv", "pub"].map(|it| printed("ed25519", it));
    assert_eq!(tainted(pair.concat()), pair[0]);
    assert_eq!(tainted(pair[0].repeat(2)).len(), 64);
}

#[test]
fn an_ml_kem_key_has_its_expanded_form_even_if_the_file_has_only_the_seed() {
    for (key, polynomials) in [("mlkem512", 2), ("mlkem768", 3), ("mlkem1024", 4)] {
        let (seed, expanded) = (printed(key, "seed"), printed(key, "dk"));
        each_file(key, |name, decoded| {
            let has_seed = !name.contains("expanded");
            assert_eq!(bytes_of(decoded, "ml-kem-d") == [&seed[..32]], has_seed);
            assert_eq!(bytes_of(decoded, "ml-kem-z"), [&seed[32..]]);
            assert_eq!(decoded.public_values[0], printed(key, "ek"));
            let [unsigned, signed, packed] = &bytes_of(decoded, "ml-kem-s")[..] else {
                panic!("{name}");
            };
            assert_eq!(packed, &expanded[..384 * polynomials]);
            let numbers = |bytes: &[u8]| {
                Vec::from_iter(bytes.as_chunks().0.iter().map(|&it| i16::from_le_bytes(it)))
            };
            let (unsigned, signed) = (numbers(unsigned), numbers(signed));
            let pack = |pair: &[i16]| (pair[0] as u32 | (pair[1] as u32) << 12).to_le_bytes();
            let repacked = unsigned
                .chunks(2)
                .flat_map(|it| pack(it).into_iter().take(3));
            assert_eq!(&Vec::from_iter(repacked), packed);
            let mut pairs = signed.iter().zip(&unsigned);
            assert!(pairs.all(|(a, b)| a.abs() <= 1664 && a.rem_euclid(3329) == *b));
        });
    }
}

#[test]
fn the_keys_of_wireguard_and_age_are_found_beside_their_public_keys() {
    let [private, public] =
        ["wireguard.key", "wireguard.pub"].map(|it| STANDARD.decode(text(it).trim()).unwrap());
    for (name, material) in [
        ("wireguard.key", "decoded"),
        ("wireguard.conf", "x25519-scalar"),
    ] {
        let decoded = decode(file(name));
        assert_eq!(bytes_of(&decoded, material), [&private[..]]);
        assert!(decoded.public_values.contains(&public));
    }
    // The configuration also has a preshared key.
    assert_eq!(tainted(file("wireguard.conf")).len(), 2 * 43);

    let age = text("age.key");
    let words = Vec::from_iter(age.split_whitespace().rev().take(2));
    let decoded = decode(&age);
    assert_eq!(decoded.values[0].bytes, bech32::decode(words[0]).unwrap().1);
    assert_eq!(decoded.public_values, [bech32::decode(words[1]).unwrap().1]);
    assert_eq!(
        tainted(&age),
        words[0].as_bytes()["AGE-SECRET-KEY-1".len()..]
    );
}

#[test]
fn only_the_secret_numbers_get_taint() {
    let decoded = decode(file("rsa.pkcs8.der"));
    let spelt = decoded
        .values
        .into_iter()
        .filter(|it| it.material != "rsa-phi");
    let numbers = Vec::from_iter(spelt.flat_map(|it| it.bytes));
    assert_eq!(tainted(file("rsa.pkcs8.der")), numbers);
    // A value's first and last digits may have public bits too.
    for (name, bytes) in [
        ("rsa.pkcs8.pem", numbers.len()),
        ("p256.bundle.pem", 32),
        ("ed25519.ssh", 32),
    ] {
        let (digits, values) = (tainted(file(name)).len(), decode(file(name)).values.len());
        assert!(
            (bytes * 4 / 3 - 2 * values..=bytes * 4 / 3).contains(&digits),
            "{name}"
        );
    }
    let scalar = URL_SAFE_NO_PAD.encode(printed("p256", "priv"));
    assert_eq!(tainted(file("p256.jwk")), scalar.as_bytes());
}

#[test]
fn the_positions_of_a_byte_are_the_digits_that_spell_it() {
    let pem = file("ed25519.pkcs8.pem");
    let seed = decode(&pem).values.remove(0);
    for at in (0..pem.len()).filter(|&at| !decode(&pem).is_public(at as u32)) {
        let mut changed = pem.clone();
        changed[at] = if pem[at] == b'A' { b'B' } else { b'A' };
        let other = decode(&changed).values.remove(0);
        assert_ne!(other.bytes, seed.bytes);
        for (index, range) in seed.positions.iter().enumerate() {
            assert!(range.contains(&(at as u32)) || other.bytes[index] == seed.bytes[index]);
        }
    }
}

#[test]
fn a_file_gives_the_same_keys_however_it_was_saved() {
    let changes: [fn(&str) -> String; 7] = [
        |it| it.replace('\n', "\r\n"),
        |it| format!("\u{feff}{it}"),
        |it| it.trim_end().into(),
        |it| format!("\n\n{it}\n\n"),
        |it| it.lines().map(|line| format!("  \t{line} \n")).collect(),
        |it| STANDARD.encode(it),
        |it| hex::encode(it),
    ];
    let values = |text: &str| Vec::from_iter(decode(text).values.into_iter().map(|it| it.bytes));
    let names = [
        "rsa.traditional.pem",
        "p256.bundle.pem",
        "p256.locked-aes256.pem",
        "ed25519.ssh",
        "p256.jwk",
        "age.key",
        "wireguard.conf",
    ];
    for (name, original) in names.map(|name| (name, text(name))) {
        for (number, changed) in changes.iter().map(|change| change(&original)).enumerate() {
            assert_eq!(values(&changed), values(&original), "{name} {number}");
            assert_eq!(decode(&changed).notices, [""; 0], "{name} {number}");
            if number < 5 {
                assert_eq!(tainted(&changed), tainted(&original), "{name} {number}");
            }
        }
    }
    let der = file("p256.pkcs8.der");
    for written in [
        hex::encode(&der),
        URL_SAFE_NO_PAD.encode(&der),
        text("p256.pkcs8.pem").replace('\n', " "),
    ] {
        assert_eq!(values(&written), [printed_number("p256", "priv")]);
    }
}

#[test]
fn a_file_may_have_several_keys() {
    let pem = ["certificate.pem", "p256.traditional.pem", "ed25519.ssh"].map(text);
    let (ec, ed) = (text("p256.jwk"), text("ed25519.jwk"));
    let set = format!(r#"{{"keys": [{ec}, {{"kty": "RSA", "n": "3q2-7w", "e": "AQAB"}}, {ed}]}}"#);
    for file in [pem.concat(), set] {
        let names = Vec::from_iter(decode(file).values.into_iter().map(|it| it.description));
        assert_eq!(
            names,
            ["the private scalar of key 1", "the Ed25519 seed of key 2"]
        );
    }
    let symmetric = r#"{"kty":"oct","kid":"one","k":"WnE3dksyeFc5cExtNFJ0WQ"}"#;
    assert_eq!(
        bytes_of(&decode(symmetric), "decoded"),
        [b"Zq7vK2xW9pLm4RtY"]
    );
    assert_eq!(tainted(symmetric), b"WnE3dksyeFc5cExtNFJ0WQ");
}

#[test]
fn other_text_beside_a_key_stays_secret() {
    let (pem, jwk) = (text("p256.pkcs8.pem"), text("p256.jwk"));
    let has_password = |file: &str| {
        String::from_utf8(tainted(file))
            .unwrap()
            .contains("Zq7vK2xW")
    };
    for file in [
        format!("PASSWORD=Zq7vK2xW\n{pem}"),
        format!("{}Zq7vK2xW\n", text("p256.bundle.pem")),
        serde_json::json!({"password": "Zq7vK2xW", "private_key": pem}).to_string(),
        jwk.replacen('{', r#"{"password": "Zq7vK2xW", "#, 1),
        jwk.replacen('{', r#"{"password": "Zq7vK2xW\u0041", "#, 1),
    ] {
        assert!(has_password(&file), "{file}");
        assert_eq!(bytes_of(&decode(&file), "ec-scalar").len(), 1);
    }
    assert_eq!(tainted(format!("# Zq7vK2xW\n{pem}")), tainted(&pem));
    let dump = String::from_utf8(tainted(pem + &text("p256.txt")))
        .unwrap()
        .replace(':', "");
    let has = |heading| dump.contains(&hex::encode(&printed("p256", heading)[..8]));
    assert!(has("priv") && !has("pub"));
}
