//! JSON Web Keys (RFC 7517, 7518 and 8037), alone or in a set.

use memchr::memmem;
use serde_json::Value;

use crate::digits::{BASE64, BASE64_URL, Digits};
use crate::keys::{Curve, Ec, Key, MlKem, MlKemSize, Raw, Rsa, RsaPart};
use crate::layers::Span;
use crate::reading::Reading;

/// A key with none of these members is public.
const PRIVATE_MEMBERS: &[&str] = &["d", "p", "q", "dp", "dq", "qi", "oth", "k", "priv"];
/// The other members that the RFCs and WebCrypto define. One that is not listed may be a secret.
const PUBLIC_MEMBERS: &[&str] = &[
    "kty", "use", "key_ops", "alg", "kid", "x5u", "x5c", "x5t", "x5t#S256", "ext", "crv", "x", "y",
    "n", "e", "pub", "exp", "nbf", "iat",
];
/// Each member is searched for in the whole text, so the size of a set must be bounded.
const MAX_SET_KEYS: usize = 256;

pub fn read(reading: &mut Reading, text: &Span) -> Option<()> {
    let json: Value = serde_json::from_slice(reading.layers.get(text)).ok()?;
    let keys = match json.get("keys").unwrap_or(&json) {
        Value::Array(keys) => Vec::from_iter(keys),
        key => vec![key],
    };
    let are_keys = keys.iter().all(|key| key["kty"].is_string());
    (are_keys && (1..=MAX_SET_KEYS).contains(&keys.len())).then_some(())?;

    let mut members = Members {
        reading,
        text: text.clone(),
        kept_secret: Vec::new(),
    };
    if json.get("keys").is_some() {
        members.keep_others(&json, &["keys"]);
    }
    for key in keys {
        if members.reading.has_too_many_keys() {
            break;
        }
        members.keep_others(key, &[PRIVATE_MEMBERS, PUBLIC_MEMBERS].concat());
        if PRIVATE_MEMBERS.iter().all(|name| key.get(name).is_none()) {
            members.reading.has_public_key = true;
        } else if let Some(key) = members.private_key(key) {
            members.reading.add_private_key(key);
        } else {
            members.reading.note_unparsed();
            members.keep_others(key, PUBLIC_MEMBERS);
        }
    }
    members.publish_the_rest();
    Some(())
}

/// Finds the values of members in the text, which `serde_json` does not give the offsets of.
struct Members<'a> {
    reading: &'a mut Reading,
    text: Span,
    /// The values that linger does not understand, each as JSON writes it.
    kept_secret: Vec<String>,
}

impl Members<'_> {
    /// Keeps the values of an object's members secret, except those that are `known`.
    fn keep_others(&mut self, object: &Value, known: &[&str]) {
        for (name, value) in object.as_object().into_iter().flatten() {
            if !known.contains(&name.as_str()) {
                self.keep(value);
            }
        }
    }

    fn keep(&mut self, value: &Value) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.keep(item)),
            Value::Object(_) => self.keep_others(value, &[]),
            Value::String(_) | Value::Number(_) => self.kept_secret.push(value.to_string()),
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// If a value that is kept secret is written in an unusual way, nothing around the keys is public.
    fn publish_the_rest(self) {
        let text = self.reading.layers.get(&self.text);
        let mut is_public = vec![true; text.len()];
        for (count, value) in self.kept_secret.iter().enumerate() {
            let starts = Vec::from_iter(memmem::find_iter(text, value));
            if starts.is_empty() || count == MAX_SET_KEYS {
                return;
            }
            for start in starts {
                is_public[start..start + value.len()].fill(false);
            }
        }
        for at in (0..is_public.len()).filter(|&at| is_public[at]) {
            let Span { layer, range } = self.text.part(at..at + 1);
            self.reading.layers.publish(layer, range);
        }
    }

    /// Decodes a string, and gives each place where the text has it.
    fn decode_all(&mut self, value: &Value) -> Vec<Span> {
        let (layers, quoted) = (&mut self.reading.layers, value.to_string());
        let starts = memmem::find_iter(layers.get(&self.text), &quoted);
        let starts = Vec::from_iter(starts.filter(|_| value.is_string()).take(MAX_SET_KEYS));
        let decode = |start| {
            let Span { layer, range } = self.text.part(start + 1..start + quoted.len() - 1);
            let digits = |alphabet| Digits::base64(layers.bytes(layer), range.clone(), alphabet);
            let digits = digits(BASE64_URL).or_else(|| digits(BASE64));
            Some(layers.add_decoded(layer, digits.filter(|it| it.byte_count() > 0)?))
        };
        starts.into_iter().filter_map(decode).collect()
    }

    /// A value that the text repeats is secret in each place, but only the first is returned.
    fn secret(&mut self, value: &Value) -> Option<Span> {
        self.decode_all(value).into_iter().next()
    }

    /// The value gets a layer, so that a twin can replace it.
    fn public(&mut self, value: &Value) -> Option<Vec<u8>> {
        let spans = self.decode_all(value);
        for span in &spans {
            self.reading.layers.publish(span.layer, span.range.clone());
        }
        Some(self.reading.layers.get(spans.first()?).to_vec())
    }

    fn private_key(&mut self, key: &Value) -> Option<Box<dyn Key>> {
        for name in ["x", "y", "pub"] {
            self.public(&key[name]);
        }
        Some(match (key["kty"].as_str()?, key["crv"].as_str()) {
            ("RSA", _) => Box::new(self.rsa(key)?),
            ("EC", Some(curve)) => {
                let (curve, scalar) = (Curve::named(curve), self.secret(&key["d"])?);
                (self.reading.layers.get(&scalar).iter()).find(|&&byte| byte != 0)?;
                Box::new(Ec { curve, scalar })
            }
            ("OKP", Some("Ed25519")) => Box::new(Raw::ed25519(self.secret(&key["d"])?)?),
            ("OKP", Some("X25519")) => Box::new(Raw::x25519(self.secret(&key["d"])?)?),
            ("OKP", _) => Box::new(Raw::decoded(self.secret(&key["d"])?)),
            ("oct", _) => Box::new(Raw::decoded(self.secret(&key["k"])?)),
            ("AKP", _) => {
                let seed = self.secret(&key["priv"])?;
                match key["alg"].as_str().and_then(MlKemSize::named) {
                    Some(size) => Box::new(MlKem::new(size, &[seed])?),
                    None => Box::new(Raw::decoded(seed)),
                }
            }
            _ => return None,
        })
    }

    fn rsa(&mut self, key: &Value) -> Option<Rsa> {
        let mut numbers = vec![
            (RsaPart::PrivateExponent, key.get("d")),
            (RsaPart::Prime(0), key.get("p")),
            (RsaPart::Prime(1), key.get("q")),
            (RsaPart::Exponent(0), key.get("dp")),
            (RsaPart::Exponent(1), key.get("dq")),
            (RsaPart::Coefficient(1), key.get("qi")),
        ];
        let others = key["oth"].as_array().into_iter().flatten();
        for (index, other) in (2..).zip(others) {
            (index < MAX_SET_KEYS).then_some(())?;
            numbers.push((RsaPart::Prime(index), other.get("r")));
            numbers.push((RsaPart::Exponent(index), other.get("d")));
            numbers.push((RsaPart::Coefficient(index), other.get("t")));
        }
        let mut parts = Vec::new();
        for (part, value) in numbers {
            if let Some(value) = value {
                parts.push((part, self.secret(value)?));
            }
        }
        let (modulus, exponent) = (self.public(&key["n"])?, self.public(&key["e"])?);
        (!parts.is_empty()).then_some(())?;
        Rsa::new(&modulus, &exponent, parts, &self.reading.layers)
    }
}
