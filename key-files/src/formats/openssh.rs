//! OpenSSH's private keys, as `PROTOCOL.key` in its source describes them.

use ssh_cipher::Cipher;

use crate::keys::{Curve, Ec, Key, Raw, Rsa, RsaPart};
use crate::layers::{Layers, Span};
use crate::locks::{Lock, TAG_BYTES};
use crate::reading::Reading;

pub const MAGIC: &[u8] = b"openssh-key-v1\0";

/// Reads the numbers and strings of SSH's wire format, and says where they are.
struct Fields<'a> {
    layers: &'a Layers,
    rest: Span,
}

impl<'a> Fields<'a> {
    fn of(layers: &'a Layers, span: &Span) -> Self {
        let rest = span.clone();
        Self { layers, rest }
    }

    fn take(&mut self, length: usize) -> Option<Span> {
        let span = (length <= self.rest.range.len()).then(|| self.rest.part(0..length))?;
        self.rest.range.start = span.range.end;
        Some(span)
    }

    fn number(&mut self) -> Option<u32> {
        let bytes = self.layers.get(&self.take(4)?);
        Some(u32::from_be_bytes(bytes.try_into().ok()?))
    }

    fn span(&mut self) -> Option<Span> {
        let length = self.number()?;
        self.take(length as usize)
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        Some(self.layers.get(&self.span()?))
    }

    fn name(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }
}

pub fn read(reading: &mut Reading, whole: &Span) -> Option<()> {
    let layers = &reading.layers;
    let mut fields = Fields::of(layers, whole);
    (layers.get(&fields.take(MAGIC.len())?) == MAGIC).then_some(())?;
    let (cipher, kdf, options) = (fields.name()?, fields.name()?, fields.span()?);
    // OpenSSH itself reads only files with one key.
    (fields.number()? == 1).then_some(())?;
    let (_public_key, mut private) = (fields.span()?, fields.span()?);
    if cipher == "none" {
        read_private_part(reading, &private)?;
    } else {
        let cipher = Cipher::new(cipher).ok();
        if cipher.is_some_and(Cipher::has_tag) {
            private.range.end = fields.take(TAG_BYTES)?.range.end;
        }
        let mut options = Fields::of(layers, &options);
        let lock = cipher.filter(|_| kdf == "bcrypt").and_then(|cipher| {
            Some(Lock::OpenSsh {
                cipher,
                salt: options.bytes()?.to_vec(),
                rounds: options.number()?,
            })
        });
        (!private.range.is_empty())
            .then(|| reading.open(private.clone(), lock, read_private_part))?;
    }
    reading.layers.publish(whole.layer, 0..private.range.end);
    Some(())
}

fn read_private_part(reading: &mut Reading, private: &Span) -> Option<()> {
    let layers = &reading.layers;
    let mut fields = Fields::of(layers, private);
    (fields.number()? == fields.number()?).then_some(())?;
    let key: Box<dyn Key> = match fields.name()? {
        "ssh-rsa" => {
            let (modulus, exponent) = (fields.bytes()?, fields.bytes()?);
            let parts = vec![
                (RsaPart::PrivateExponent, fields.span()?),
                (RsaPart::Coefficient(1), fields.span()?),
                (RsaPart::Prime(0), fields.span()?),
                (RsaPart::Prime(1), fields.span()?),
            ];
            Box::new(Rsa::new(modulus, exponent, parts, layers)?)
        }
        "ssh-ed25519" => {
            let (_public_key, pair) = (fields.span()?, fields.span()?);
            (pair.range.len() == 64).then_some(())?;
            Box::new(Raw::ed25519(pair.part(0..32))?)
        }
        name if name.starts_with("ecdsa-sha2-") && !name.contains("-cert-") => {
            let (curve, _point) = (Curve::named(fields.name()?), fields.span()?);
            let mut scalar = fields.span()?;
            scalar.range.start += layers.get(&scalar).iter().position(|&byte| byte != 0)?;
            Box::new(Ec { curve, scalar })
        }
        _ => return None,
    };
    // The comment comes last, and only padding follows it.
    fields.span()?;
    reading.add_private_key(key);
    reading.layers.publish(private.layer, private.range.clone());
    Some(())
}
