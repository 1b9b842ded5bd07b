//! Puts the settings of one session together for rustls.

use std::sync::Arc;
use std::time::Duration;

use linger_scenario_format::script::{Tls, TlsCipher, TlsVersion};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ClientConfig, Resumption};
use rustls::crypto::ring::cipher_suite;
use rustls::crypto::{
    CipherSuiteCommon, CryptoProvider, KeyProvider, SupportedKxGroup, WebPkiSupportedAlgorithms,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::SigningKey;
use rustls::time_provider::TimeProvider;
use rustls::{
    DigitallySignedStruct, Error, SignatureScheme, SupportedCipherSuite, Tls12CipherSuite,
    Tls13CipherSuite, version,
};

use super::dice::Dice;
use super::exchange::Group;
use super::keys::{Keyring, NotingHkdf, NotingPrf};
use crate::clock::POWER_ON;

/// rustls takes its algorithms only by `'static` references. A session leaks a few KiB this way, and
/// the process ends with its play.
pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// `now_ns` is the guest's time when the session begins.
pub fn of(
    tls: &Tls,
    dice: Dice,
    keyring: &'static Keyring,
    now_ns: u64,
) -> Result<ClientConfig, Error> {
    let dice = leak(dice);
    let ciphers = TlsCipher::ALL.iter().copied();
    let ciphers = ciphers.filter(|&it| tls.cipher.is_none_or(|chosen| chosen == it));
    let suites = ciphers.flat_map(|cipher| suites_of(cipher).map(|it| noting(it, cipher, keyring)));
    let groups = Group::all(dice, keyring).map(|it| leak(it) as &dyn SupportedKxGroup);
    let provider = CryptoProvider {
        cipher_suites: suites.collect(),
        kx_groups: groups.collect(),
        secure_random: dice,
        // These two are never used, as the player neither verifies nor signs.
        signature_verification_algorithms: WebPkiSupportedAlgorithms {
            all: &[],
            mapping: &[],
        },
        key_provider: &NoClientKey,
    };
    let versions: &[_] = match tls.version {
        None => &[&version::TLS13, &version::TLS12],
        Some(TlsVersion::V1_2) => &[&version::TLS12],
        Some(TlsVersion::V1_3) => &[&version::TLS13],
    };
    let clock = GuestClock(POWER_ON + Duration::from_nanos(now_ns));
    let mut config = ClientConfig::builder_with_details(provider.into(), Arc::new(clock))
        .with_protocol_versions(versions)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(AnyServer))
        .with_no_client_auth();
    config.resumption = Resumption::disabled();
    config.alpn_protocols = Vec::from_iter(tls.alpn.clone().map(String::into_bytes));
    Ok(config)
}

fn suites_of(cipher: TlsCipher) -> [SupportedCipherSuite; 3] {
    match cipher {
        TlsCipher::Aes128Gcm => [
            cipher_suite::TLS13_AES_128_GCM_SHA256,
            cipher_suite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
            cipher_suite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
        ],
        TlsCipher::Aes256Gcm => [
            cipher_suite::TLS13_AES_256_GCM_SHA384,
            cipher_suite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
            cipher_suite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
        ],
        TlsCipher::ChaCha20Poly1305 => [
            cipher_suite::TLS13_CHACHA20_POLY1305_SHA256,
            cipher_suite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
            cipher_suite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
        ],
    }
}

/// The same suite, whose keys are added to `keyring`.
fn noting(
    suite: SupportedCipherSuite,
    cipher: TlsCipher,
    keyring: &'static Keyring,
) -> SupportedCipherSuite {
    match suite {
        SupportedCipherSuite::Tls12(suite) => SupportedCipherSuite::Tls12(leak(Tls12CipherSuite {
            common: CipherSuiteCommon { ..suite.common },
            prf_provider: leak(NotingPrf {
                inner: suite.prf_provider,
                key_bytes: suite.aead_alg.key_block_shape().enc_key_len,
                cipher,
                keyring,
            }),
            ..*suite
        })),
        SupportedCipherSuite::Tls13(suite) => SupportedCipherSuite::Tls13(leak(Tls13CipherSuite {
            common: CipherSuiteCommon { ..suite.common },
            hkdf_provider: leak(NotingHkdf {
                inner: suite.hkdf_provider,
                hash_bytes: suite.common.hash_provider.output_len(),
                cipher,
                keyring,
            }),
            ..*suite
        })),
    }
}

#[derive(Debug)]
struct GuestClock(Duration);

impl TimeProvider for GuestClock {
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(self.0))
    }
}

#[derive(Debug)]
struct NoClientKey;

impl KeyProvider for NoClientKey {
    fn load_private_key(&self, _: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, Error> {
        Err(Error::General("the player has no certificate".into()))
    }
}

/// Accepts any certificate. The guest is the only host that the player can reach, and a test
/// certificate is rarely valid for the guest's address and date.
#[derive(Debug)]
struct AnyServer;

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![
            SignatureScheme::ECDSA_NISTP256_SHA256,
            SignatureScheme::ECDSA_NISTP384_SHA384,
            SignatureScheme::ECDSA_NISTP521_SHA512,
            SignatureScheme::ED25519,
            SignatureScheme::ED448,
            SignatureScheme::RSA_PSS_SHA256,
            SignatureScheme::RSA_PSS_SHA384,
            SignatureScheme::RSA_PSS_SHA512,
            SignatureScheme::RSA_PKCS1_SHA256,
            SignatureScheme::RSA_PKCS1_SHA384,
            SignatureScheme::RSA_PKCS1_SHA512,
        ]
    }
}
