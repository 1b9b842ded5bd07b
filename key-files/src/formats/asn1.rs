//! DER: private keys in PKCS#1, PKCS#8 and SEC1, and the public things that are saved beside them.

use pkcs1::{RsaPrivateKeyRef, RsaPublicKeyRef};
use pkcs5::pbes2;
use pkcs8::der::asn1::{AnyRef, BitStringRef, OctetStringRef};
use pkcs8::der::{Decode, Reader, SliceReader, Tag, Tagged};
use pkcs8::{AlgorithmIdentifierRef, PrivateKeyInfoRef, SubjectPublicKeyInfoRef};
use sec1::EcPrivateKey;

use crate::keys::{Curve, Ec, Key, MlKem, MlKemSize, Raw, Rsa, RsaPart};
use crate::layers::{Layers, Span};
use crate::locks::Lock;
use crate::reading::Reading;

const RSA: &str = "1.2.840.113549.1.1.1";
const RSA_PSS: &str = "1.2.840.113549.1.1.10";
const EC: &str = "1.2.840.10045.2.1";
const X25519: &str = "1.3.101.110";
const ED25519: &str = "1.3.101.112";
/// The OIDs of the ways to encrypt under a passphrase start with those of PKCS#5 or PKCS#12.
const LOCKS: [&str; 2] = ["1.2.840.113549.1.5.", "1.2.840.113549.1.12.1."];

/// Reads one document or several in a row. White space may follow them.
pub fn read(reading: &mut Reading, whole: &Span) -> Option<()> {
    let mut rest = whole.clone();
    while !reading.has_too_many_keys()
        && let Some(document) = first_document(&reading.layers, &rest)
        && read_document(reading, &document).is_some()
    {
        rest.range.start = document.range.end;
    }
    if rest.range == whole.range {
        return None;
    }
    if reading.layers.get(&rest).trim_ascii().is_empty() {
        reading.layers.publish(rest.layer, rest.range);
    } else if looks_like_a_key(reading.layers.get(&rest)) {
        reading.note_unparsed();
    }
    Some(())
}

/// Reads a decrypted key, which the cipher's padding may follow.
pub fn read_plaintext(reading: &mut Reading, whole: &Span) -> Option<()> {
    let document = first_document(&reading.layers, whole)?;
    read_private_key(reading, &document)?;
    reading.layers.publish(whole.layer, whole.range.clone());
    Some(())
}

/// Whether the bytes start as keys and PKCS#12 files do, with a sequence and a version number.
pub fn looks_like_a_key(bytes: &[u8]) -> bool {
    matches!(
        bytes,
        [0x30, 0x82, _, _, 2, 1, 0..=3, ..]
            | [0x30, 0x81, _, 2, 1, 0..=3, ..]
            | [0x30, _, 2, 1, 0..=3, ..]
    )
}

fn first_document(layers: &Layers, span: &Span) -> Option<Span> {
    let mut reader = SliceReader::new(layers.get(span)).ok()?;
    Some(span.part(0..reader.tlv_bytes().ok()?.len()))
}

fn read_document(reading: &mut Reading, document: &Span) -> Option<()> {
    if is_public(reading.layers.get(document)) {
        reading.has_public_key = true;
    } else {
        read_private_key(reading, document).or_else(|| read_encrypted(reading, document))?;
    }
    (reading.layers).publish(document.layer, document.range.clone());
    Some(())
}

/// Gives the elements of a sequence.
fn elements(der: &[u8]) -> Option<Vec<AnyRef<'_>>> {
    Vec::from_der(der).ok()
}

/// Recognises a public key, and anything that is signed as a certificate is.
fn is_public(der: &[u8]) -> bool {
    let is_signed = matches!(elements(der).as_deref(), Some([body, algorithm, signature])
        if body.tag() == Tag::Sequence
            && algorithm.decode_as::<AlgorithmIdentifierRef>().is_ok()
            && signature.decode_as::<BitStringRef>().is_ok());
    // Any two numbers have the form of an RSA public key, but few have such a short second one.
    let is_rsa = RsaPublicKeyRef::from_der(der).is_ok_and(|key| {
        key.modulus.as_bytes().len() >= 64 && key.public_exponent.as_bytes().len() <= 8
    });
    is_signed || is_rsa || SubjectPublicKeyInfoRef::from_der(der).is_ok()
}

fn read_encrypted(reading: &mut Reading, document: &Span) -> Option<()> {
    let layers = &reading.layers;
    let [algorithm, data] = elements(layers.get(document))?[..] else {
        return None;
    };
    let algorithm: AlgorithmIdentifierRef = algorithm.decode_as().ok()?;
    let oid = algorithm.oid.to_string();
    if data.tag() != Tag::OctetString || !LOCKS.iter().any(|it| oid.starts_with(it)) {
        return None;
    }
    let parameters = algorithm
        .parameters
        .filter(|_| algorithm.oid == pbes2::PBES2_OID);
    let lock = parameters
        .and_then(|it| it.try_into().ok())
        .map(Lock::Pbes2);
    let ciphertext = Der::of(layers, document).span(data.value())?;
    reading.open(ciphertext, lock, read_plaintext);
    Some(())
}

fn read_private_key(reading: &mut Reading, document: &Span) -> Option<()> {
    let (der, bytes) = (
        Der::of(&reading.layers, document),
        reading.layers.get(document),
    );
    let Ok(info) = PrivateKeyInfoRef::from_der(bytes) else {
        let key = der.pkcs1(bytes).or_else(|| der.sec1(bytes, None))?;
        reading.add_private_key(key);
        return Some(());
    };
    let (inner, oid) = (info.private_key.as_bytes(), info.algorithm.oid.to_string());
    let octets = || der.span(<&OctetStringRef>::from_der(inner).ok()?.as_bytes());
    let key: Box<dyn Key> = match (&*oid, MlKemSize::named(&oid)) {
        (RSA | RSA_PSS, _) => der.pkcs1(inner)?,
        (EC, _) => {
            let curve = info.algorithm.parameters_oid().ok();
            der.sec1(inner, curve.map(|it| it.to_string()))?
        }
        (X25519, _) => Box::new(Raw::x25519(octets()?)?),
        (ED25519, _) => Box::new(Raw::ed25519(octets()?)?),
        (_, Some(size)) => Box::new(der.ml_kem(inner, size)?),
        _ => {
            let span = der.span(AnyRef::from_der(inner).map_or(inner, |it| it.value()))?;
            reading.note(format!(
                "has a private key of a type that linger does not know (OID {oid}), so the key's \
                 bytes are looked for as one value"
            ));
            Box::new(Raw::decoded(span))
        }
    };
    reading.add_private_key(key);
    Some(())
}

/// One layer, from which the parsers borrow the parts of a key.
struct Der<'a> {
    layers: &'a Layers,
    layer: usize,
}

impl<'a> Der<'a> {
    fn of(layers: &'a Layers, document: &Span) -> Self {
        let layer = document.layer;
        Self { layers, layer }
    }

    /// Returns `None` for an empty part, which no key has.
    fn span(&self, part: &[u8]) -> Option<Span> {
        (!part.is_empty()).then(|| Span::of(self.layer, self.layers.bytes(self.layer), part))
    }

    fn pkcs1(&self, der: &[u8]) -> Option<Box<dyn Key>> {
        let key = RsaPrivateKeyRef::from_der(der).ok()?;
        let mut numbers = vec![
            (RsaPart::PrivateExponent, key.private_exponent),
            (RsaPart::Prime(0), key.prime1),
            (RsaPart::Prime(1), key.prime2),
            (RsaPart::Exponent(0), key.exponent1),
            (RsaPart::Exponent(1), key.exponent2),
            (RsaPart::Coefficient(1), key.coefficient),
        ];
        for (index, other) in (2..).zip(key.other_prime_infos.iter().flatten()) {
            numbers.push((RsaPart::Prime(index), other.prime));
            numbers.push((RsaPart::Exponent(index), other.exponent));
            numbers.push((RsaPart::Coefficient(index), other.coefficient));
        }
        let parts = (numbers.iter()).map(|(part, it)| Some((*part, self.span(it.as_bytes())?)));
        let (modulus, exponent) = (key.modulus.as_bytes(), key.public_exponent.as_bytes());
        let parts = parts.collect::<Option<_>>()?;
        Some(Box::new(Rsa::new(modulus, exponent, parts, self.layers)?))
    }

    fn sec1(&self, der: &[u8], curve: Option<String>) -> Option<Box<dyn Key>> {
        let key = EcPrivateKey::from_der(der).ok()?;
        let own_curve = key.parameters.and_then(|it| it.named_curve());
        let curve = curve.or(own_curve.map(|it| it.to_string()));
        key.private_key.iter().find(|&&byte| byte != 0)?;
        Some(Box::new(Ec {
            curve: curve.and_then(|oid| Curve::named(&oid)),
            scalar: self.span(key.private_key)?,
        }))
    }

    /// The key is a seed, an expanded key, or a sequence of both. Early tools wrote them with no tag.
    fn ml_kem(&self, der: &[u8], size: MlKemSize) -> Option<MlKem> {
        let tagged = || {
            let parts = elements(der).or_else(|| Some(vec![AnyRef::from_der(der).ok()?]))?;
            let spans: Option<Vec<_>> = parts.iter().map(|it| self.span(it.value())).collect();
            MlKem::new(size, &spans?)
        };
        tagged().or_else(|| MlKem::new(size, &[self.span(der)?]))
    }
}
