//! TLS against a rustls server in the mock machine.

use std::sync::{Arc, Mutex};

use linger_scenario_format::script::{Action, Step, Tls, TlsCipher, TlsVersion};
use linger_taint_engine::tag;
use rustls::crypto::ring::{self, kx_group};
use rustls::crypto::{CryptoProvider, SupportedKxGroup};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{KeyLog, ServerConfig, SupportedProtocolVersion, version};
use smoltcp::wire::{Ipv4Packet, TcpPacket};

use crate::guest::{Behaviour, PORT, Record, play};
use crate::{assert_fails, script, step, text};

const KEY_AND_CERTIFICATE: &[u8] =
    include_bytes!("../../../../key-files/tests/samples/p256.bundle.pem");

#[allow(deprecated, reason = "a mock needs no post-quantum algorithms")]
fn server(
    versions: &[&'static SupportedProtocolVersion],
    group: &'static dyn SupportedKxGroup,
) -> ServerConfig {
    let provider = CryptoProvider {
        kx_groups: vec![group],
        ..ring::default_provider()
    };
    ServerConfig::builder_with_provider(provider.into())
        .with_protocol_versions(versions)
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![CertificateDer::from_pem_slice(KEY_AND_CERTIFICATE).unwrap()],
            PrivateKeyDer::from_pem_slice(KEY_AND_CERTIFICATE).unwrap(),
        )
        .unwrap()
}

fn usual_server() -> ServerConfig {
    server(rustls::ALL_VERSIONS, kx_group::X25519)
}

fn answering(server: ServerConfig) -> Behaviour {
    Behaviour {
        tls: Some(server.into()),
        response: Some(b"Welcome".into()),
        ..Behaviour::default()
    }
}

fn with_version(version: TlsVersion) -> Tls {
    Tls {
        version: Some(version),
        keys: Some("session".into()),
        ..Tls::default()
    }
}

fn send(data: &str, tls: Tls) -> Step {
    let action = Action::Send {
        data: text(data),
        port: PORT,
        udp: false,
        tls: Some(tls),
    };
    step(action, Some("Welcome"))
}

/// The bytes and the tags of what the player has sent on its only connection.
fn stream(record: &Record) -> (Vec<u8>, Vec<u8>) {
    let (mut bytes, mut tags, mut first) = (Vec::new(), Vec::new(), None);
    for frame in record.frames.iter().filter(|it| it.bytes[12..14] == [8, 0]) {
        let ip = Ipv4Packet::new_checked(&frame.bytes[14..]).unwrap();
        let tcp = TcpPacket::new_checked(ip.payload()).unwrap();
        let first = *first.get_or_insert(tcp.seq_number() + 1);
        if !tcp.payload().is_empty() && tcp.seq_number() - first == bytes.len() {
            bytes.extend(tcp.payload());
            tags.extend(&frame.tags[34 + usize::from(tcp.header_len())..][..tcp.payload().len()]);
        }
    }
    (bytes, tags)
}

#[test]
fn each_byte_of_the_ciphertext_has_the_tag_of_its_plaintext() {
    let request = "ZaY".repeat(7000) + ".";
    let tag_at = |at: usize| match request.as_bytes()[at] {
        b'Z' => tag::of_position(at),
        _ => 0,
    };
    for (version, cipher, nonce_bytes) in [
        (TlsVersion::V1_2, TlsCipher::Aes128Gcm, 8),
        (TlsVersion::V1_2, TlsCipher::Aes256Gcm, 8),
        (TlsVersion::V1_2, TlsCipher::ChaCha20Poly1305, 0),
        (TlsVersion::V1_3, TlsCipher::Aes128Gcm, 0),
        (TlsVersion::V1_3, TlsCipher::Aes256Gcm, 0),
        (TlsVersion::V1_3, TlsCipher::ChaCha20Poly1305, 0),
    ] {
        let tls = Tls {
            cipher: Some(cipher),
            ..with_version(version)
        };
        let behaviour = Behaviour {
            lost_frame: Some(12),
            ..answering(usual_server())
        };
        let (result, record) = play(script([send(&request, tls)]), behaviour);
        assert_eq!((result, &record.output[..]), (Ok(()), &b"Welcome"[..]));
        assert!(record.requests == request.as_bytes());

        let (bytes, tags) = stream(&record);
        let (mut expected, mut sent) = (Vec::new(), 0);
        while let Some(&[_, _, _, high, low]) = bytes[expected.len()..].first_chunk() {
            let end = expected.len() + 5 + usize::from(u16::from_be_bytes([high, low]));
            // Only the request's records are this long.
            if end - expected.len() > 1000 {
                let part = sent..request.len().min(sent + 16384);
                sent = part.end;
                expected.extend(vec![0; 5 + nonce_bytes]);
                expected.extend(part.map(tag_at));
            }
            expected.resize(end, 0);
        }
        assert!(
            sent == request.len() && tags == expected,
            "{version:?} {cipher:?}"
        );
        assert!(!bytes.windows(6).any(|it| it == b"ZaYZaY"));
    }
}

#[derive(Debug, Default)]
struct Logged(Mutex<Vec<(String, Vec<u8>)>>);

impl KeyLog for Logged {
    fn log(&self, label: &str, _: &[u8], secret: &[u8]) {
        self.0.lock().unwrap().push((label.into(), secret.into()));
    }
}

#[test]
fn the_keys_that_are_searched_for_are_the_servers() {
    for (version, count) in [(TlsVersion::V1_2, 4), (TlsVersion::V1_3, 18)] {
        let (mut server, logged) = (usual_server(), Arc::new(Logged::default()));
        (server.key_log, server.enable_secret_extraction) = (logged.clone(), true);
        let (result, record) = play(
            script([send("a.", with_version(version))]),
            answering(server),
        );
        assert_eq!((result, record.session_keys.len()), (Ok(()), count));
        let key = |label: &str| {
            let label = format!("the {label} in step 1");
            let key = record.session_keys.iter().find(|it| it.label == label);
            key.expect(&label).value.clone()
        };
        for (label, value) in &*logged.0.lock().unwrap() {
            let own = key(match &**label {
                "CLIENT_RANDOM" => "master secret",
                "CLIENT_HANDSHAKE_TRAFFIC_SECRET" => "client's handshake traffic secret",
                "SERVER_HANDSHAKE_TRAFFIC_SECRET" => "server's handshake traffic secret",
                "CLIENT_TRAFFIC_SECRET_0" => "client's traffic secret",
                "SERVER_TRAFFIC_SECRET_0" => "server's traffic secret",
                _ => "exporter secret",
            });
            assert_eq!(&own, value);
        }
        let own = ["client's traffic key", "server's traffic key"].map(key);
        assert_eq!(record.traffic_keys, own);
    }
    let unnamed = script([send("a.", Tls::default())]);
    assert_eq!(play(unnamed, answering(usual_server())).1.session_keys, []);
}

#[test]
fn every_group_agrees_on_a_key() {
    for group in [kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1] {
        for &version in TlsVersion::ALL {
            let behaviour = answering(server(rustls::ALL_VERSIONS, group));
            assert_eq!(
                play(script([send("a.", with_version(version))]), behaviour).0,
                Ok(())
            );
        }
    }
}

#[test]
fn a_hello_depends_only_on_the_seed_and_the_sessions_number() {
    let hellos = || {
        let steps = [send("a.", Tls::default()), send("a.", Tls::default())];
        let (result, record) = play(script(steps), answering(usual_server()));
        assert_eq!(result, Ok(()));
        let payloads = record.frames.iter().map(|it| it.bytes[54..].to_vec());
        Vec::from_iter(payloads.filter(|it| it.starts_with(&[22, 3, 1])))
    };
    let first = hellos();
    assert!(first.len() == 2 && first[0] != first[1] && first == hellos());
}

#[test]
fn the_hello_has_the_servers_name_and_the_protocol() {
    let tls = Tls {
        server_name: Some("shop.test".into()),
        alpn: Some("postgresql".into()),
        ..Tls::default()
    };
    let (result, record) = play(script([send("a.", tls)]), answering(usual_server()));
    let sent = String::from_utf8_lossy(&stream(&record).0).into_owned();
    assert!(result.is_ok() && sent.contains("shop.test") && sent.contains("postgresql"));
}

#[test]
fn a_handshake_that_fails_says_why() {
    let request = || script([send("a.", with_version(TlsVersion::V1_3))]);
    let old = answering(server(&[&version::TLS12], kx_group::X25519));
    assert_fails(request(), old, &["the alert ProtocolVersion"]);
    assert_fails(
        request(),
        Behaviour::default(),
        &["timed out", "TLS handshake"],
    );
    for (greeting, words) in [
        (&b"HTTP/1.1 400 Bad Request\r\n"[..], "is not TLS"),
        (b"\x16\x03\x03\x00\x04\x02\x00\x00\x00", "TLS failed"),
        (b"\x16\x03\x03\xff\xff\x02", "closed the connection during"),
    ] {
        let behaviour = Behaviour {
            greeting: Some(greeting.into()),
            ..Behaviour::default()
        };
        assert_fails(request(), behaviour, &[words]);
    }
}
