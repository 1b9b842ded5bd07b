//! Files that are encrypted, damaged, or have no private key.

use linger_key_files::has_only_public_keys;

use crate::samples::*;

fn assert_notice(secret: impl AsRef<[u8]>, words: &str) {
    let notices = decode(secret).notices;
    assert!(
        matches!(&notices[..], [only] if only.contains(words)),
        "{notices:?}"
    );
}

#[test]
fn an_encrypted_key_is_opened_only_by_its_passphrase() {
    let names = [files_of("p256"), files_of("ed25519")].concat();
    for name in names.iter().filter(|name| name.contains("locked")) {
        let secret = file(name);
        let opened = linger_key_files::decode(&secret, &[b"for-tests-only\r\n"]);
        assert!(opened.notices.is_empty(), "{name}");
        assert!((0..secret.len() as u32).all(|at| opened.is_harmless(at)));
        assert!(!opened.ciphertext_positions.is_empty());

        let closed = linger_key_files::decode(&secret, &[b"wrong"]);
        assert!(closed.notices[0].contains("sees only the ciphertext"));
        assert!(closed.notices[0].contains("declare its passphrase"));
        assert!(closed.ciphertext_positions.is_empty() && closed.is_public(0));
        assert!(!closed.is_public(secret.len() as u32 - 60), "{name}");
    }
}

#[test]
fn a_key_that_cannot_be_read_fully_says_why() {
    assert_notice(file("costly.pem"), "takes too long");
    assert_notice(file("unknown-cipher.pem"), "does not know its cipher");
    assert_notice(file("unknown-type.pem"), "OID 1.3.101.113");
    assert_eq!(decode(file("unknown-type.pem")).values[0].bytes.len(), 57);
    assert_notice(text("x25519.pkcs8.pem").repeat(65), "more than 64 keys");
    assert_notice(format!("Hello\n{}", text("p256.ssh")), "other text");
}

#[test]
fn a_damaged_key_is_plain_bytes_and_says_so() {
    let pem = text("rsa.pkcs8.pem");
    let lines = Vec::from_iter(pem.split_inclusive('\n'));
    for damaged in [
        pem[..900].into(),
        [&lines[..5], &lines[6..]].concat().concat().into_bytes(),
        pem.replacen("MII", "M!I", 1).into(),
        pem.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        file("rsa.pkcs8.der")[..900].into(),
        file("p256.jwk")[1..].into(),
        text("p256.jwk").replace(r#""d":""#, r#""d":"!"#).into(),
        text("age.key").replace("KEY-1", "KEY-1Q").into(),
        b"[Interface]\nPrivateKey = Zq7vK2xW\n".into(),
    ] {
        assert_notice(&damaged, "treated as plain bytes");
        assert_eq!(tainted(&damaged), damaged);
    }
    let mixed = text("p256.pkcs8.pem") + &pem.replacen("MII", "MIJ", 1);
    assert_notice(&mixed, "treated as plain bytes");
    assert!(tainted(&mixed).len() > 1600);
}

#[test]
fn a_file_with_only_public_keys_is_recognised() {
    let recipient = text("age.key")
        .split_whitespace()
        .rev()
        .nth(1)
        .unwrap()
        .to_owned();
    let jwk = r#"{"kty": "RSA", "n": "3q2-7w", "e": "AQAB"}"#.to_owned();
    for public in [text("certificate.pem"), text("ssh.pub"), recipient, jwk] {
        assert!(has_only_public_keys(public.as_bytes()), "{public}");
        assert_notice(&public, "only public keys");
        assert!(!has_only_public_keys(
            format!("{public}\nZq7vK2xW").as_bytes()
        ));
    }
    assert!(!has_only_public_keys(&file("p256.bundle.pem")));
    let mislabelled = text("p256.pkcs8.pem").replace("PRIVATE", "PUBLIC");
    assert_eq!(bytes_of(&decode(mislabelled), "ec-scalar").len(), 1);
}

#[test]
fn no_damage_causes_a_panic_or_a_value_out_of_bounds() {
    let mut random = fastrand::Rng::with_seed(1);
    let keys = ["rsa", "p256", "ed25519", "age", "wireguard", "mlkem512"];
    for original in keys.into_iter().flat_map(files_of).map(|name| file(&name)) {
        for _ in 0..100 {
            let mut damaged = original.clone();
            let at = random.usize(..damaged.len());
            match random.u8(..4) {
                0 => damaged.truncate(at),
                1 => drop(damaged.drain(at..random.usize(at..damaged.len()))),
                2 => damaged[at] = random.alphanumeric() as u8,
                _ => damaged[at] = random.u8(..),
            }
            let values = linger_key_files::decode(&damaged, &[]).values;
            let mut ranges = values.iter().flat_map(|it| &it.positions);
            assert!(ranges.all(|it| it.start < it.end && it.end as usize <= damaged.len()));
        }
    }
}
