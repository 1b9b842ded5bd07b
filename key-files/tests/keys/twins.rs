//! The twins of key files. tests/system/key_files.rs has OpenSSL and OpenSSH check them too.

use crate::samples::*;

const TWIN_PASSPHRASE: &[u8] = b"another one";

fn twin(secret: &[u8], seed: u64) -> Vec<u8> {
    linger_key_files::twin(secret, &[PASSPHRASE], &[TWIN_PASSPHRASE], seed).unwrap()
}

#[test]
fn a_twin_has_the_same_layout_and_other_keys() {
    let keys = [
        "rsa3", "p224", "p256", "p384", "p521", "k256", "ed25519", "x25519", "mlkem768", "age",
    ];
    let others = ["rsa.jwk", "wireguard.conf"].map(String::from);
    for name in keys.into_iter().flat_map(files_of).chain(others) {
        let own = decode(file(&name));
        let other = linger_key_files::decode(&twin(&file(&name), 1), &[TWIN_PASSPHRASE]);
        assert_eq!(other.notices, [""; 0], "{name}");
        assert_eq!(other.public_positions, own.public_positions, "{name}");
        assert_eq!(other.values.len(), own.values.len(), "{name}");
        for (own, other) in own.values.iter().zip(&other.values) {
            assert!(
                own.positions == other.positions && own.bytes != other.bytes,
                "{name}"
            );
        }
        let mut public_values = own.public_values.iter().zip(&other.public_values);
        assert!(public_values.all(|(own, other)| own != other), "{name}");
    }
}

#[test]
fn the_seed_and_the_key_choose_the_twin_whatever_the_format() {
    let scalar = |name, seed| decode(twin(&file(name), seed)).values.remove(0).bytes;
    assert_eq!(scalar("p256.jwk", 1), scalar("p256.ssh", 1));
    assert_ne!(scalar("p256.jwk", 1), scalar("p256.jwk", 2));
}

#[test]
fn a_twin_has_its_own_public_key_wherever_the_file_repeats_it() {
    let age = String::from_utf8(twin(&file("age.key"), 1)).unwrap();
    let recipient = age.split_whitespace().rev().nth(1).unwrap();
    assert_eq!(
        decode(&age).public_values,
        [bech32::decode(recipient).unwrap().1]
    );

    let values = |name| {
        decode(twin(&file(name), 1))
            .values
            .into_iter()
            .map(|it| it.bytes)
    };
    assert!(values("mlkem768.both.pem").eq(values("mlkem768.seed.pem")));
}

#[test]
fn other_secrets_get_no_twin_here() {
    for secret in [
        b"Zq7vK2xW9pLm4RtY".into(),
        file("wireguard.key"),
        file("certificate.pem"),
    ] {
        assert_eq!(linger_key_files::twin(&secret, &[], &[], 1), None);
    }
}
