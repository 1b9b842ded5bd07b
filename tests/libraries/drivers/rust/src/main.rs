//! RustCrypto, and dalek's crates for Curve25519, with their `zeroize` features. See driver.h for
//! what a driver does. The careful mode drops each key, and the careless mode forgets it.

use std::fs::File;
use std::hint::black_box;
use std::io::Read;
use std::os::fd::AsFd;

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, KeyInit};
use argon2::{Algorithm, Argon2, Params, Version};
use chacha20poly1305::ChaCha20Poly1305;
use hkdf::Hkdf;
use hmac::{Hmac, Mac};
use p256::ecdsa::signature::Signer;
use p256::pkcs8::DecodePrivateKey;
use rsa::Pkcs1v15Sign;
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

const MESSAGE: &[u8] = b"The minutes of the meeting are in the blue safe.";
const SALT: &[u8] = b"a pinch of salt.";
const INFO: &[u8] = b"minutes";
const NONCE: &[u8] = b"used once...";
const PEER: &str = "de9edb7d7b7dc1b4d35b61c2ece435373f8343c85b78674dadfc7e146f882b4f";

type Buffer = Zeroizing<Vec<u8>>;

fn buffer(size: usize) -> Buffer {
    Zeroizing::new(vec![0; size])
}

/// Reads past the buffer of `Stdin`, which nothing could wipe.
fn read_input() -> Buffer {
    let mut input = buffer(4096);
    let descriptor = std::io::stdin().as_fd().try_clone_to_owned().unwrap();
    let size = File::from(descriptor).read(&mut input).unwrap();
    input.truncate(size);
    input
}

fn read_hex() -> Buffer {
    let mut key = buffer(32);
    hex::decode_to_slice(&read_input()[..64], &mut key).unwrap();
    key
}

fn read_pem<Key: DecodePrivateKey>() -> Key {
    Key::from_pkcs8_pem(str::from_utf8(&read_input()).unwrap()).unwrap()
}

/// Does `work` with the key, which is on the heap as in a program that keeps it.
fn using<Key, Made>(key: Key, work: impl FnOnce(&Key) -> Made) -> Made {
    let key = black_box(Box::new(key));
    let made = work(&key);
    if std::env::args().nth(2).unwrap() != "careful" {
        Box::leak(key);
    }
    made
}

fn seal<Cipher: Aead + KeyInit>(key: &[u8]) -> Vec<u8> {
    using(Cipher::new_from_slice(key).unwrap(), |cipher| {
        cipher.encrypt(NONCE.try_into().unwrap(), MESSAGE).unwrap()
    })
}

fn run(operation: &str) -> Vec<u8> {
    let mut derived = buffer(32);
    match operation {
        "aes-gcm" => seal::<Aes256Gcm>(&read_hex()),
        "chacha20-poly1305" => seal::<ChaCha20Poly1305>(&read_input()),
        "hmac" => using(
            Hmac::<Sha256>::new_from_slice(&read_input()).unwrap(),
            |mac| {
                mac.clone()
                    .chain_update(MESSAGE)
                    .finalize()
                    .into_bytes()
                    .to_vec()
            },
        ),
        "hkdf" => using(Hkdf::<Sha256>::new(Some(SALT), &read_hex()), |hkdf| {
            hkdf.expand(INFO, &mut derived).unwrap();
            seal::<ChaCha20Poly1305>(&derived)
        }),
        "argon2" => {
            let costs = Params::new(64, 1, 1, None).unwrap();
            let argon2 = Argon2::new(Algorithm::Argon2id, Version::V0x13, costs);
            argon2
                .hash_password_into(&read_input(), SALT, &mut derived)
                .unwrap();
            seal::<Aes256Gcm>(&derived)
        }
        "x25519" => {
            let peer: [u8; 32] = hex::decode(PEER).unwrap().try_into().unwrap();
            let key =
                x25519_dalek::StaticSecret::from(<[u8; 32]>::try_from(&read_hex()[..]).unwrap());
            using(key, |key| {
                seal::<Aes256Gcm>(key.diffie_hellman(&peer.into()).as_bytes())
            })
        }
        "ed25519" => using(read_pem(), |key: &ed25519_dalek::SigningKey| {
            key.sign(MESSAGE).to_bytes().to_vec()
        }),
        "ecdsa" => using(read_pem(), |key: &p256::ecdsa::SigningKey| {
            Signer::<p256::ecdsa::Signature>::sign(key, MESSAGE)
                .to_bytes()
                .to_vec()
        }),
        "rsa" => using(read_pem(), |key: &rsa::PrivateKey| {
            key.sign(Pkcs1v15Sign::new::<Sha256>(), &Sha256::digest(MESSAGE))
                .unwrap()
        }),
        _ => panic!("there is no operation named {operation}"),
    }
}

fn main() {
    match std::env::args().nth(1).unwrap().as_str() {
        "version" => println!("`aes-gcm` 0.11, `rsa` 0.10 and others"),
        operation => println!("{}", hex::encode(run(operation))),
    }
}
