//! Key exchanges with seeded private keys. Those that come with rustls ask the host for randomness.

use curve25519_dalek::MontgomeryPoint;
use p256::elliptic_curve::sec1::ToSec1Point;
use rustls::crypto::{ActiveKeyExchange, SharedSecret, SupportedKxGroup};
use rustls::{Error, NamedGroup, PeerMisbehaved};

use super::dice::Dice;
use super::keys::Keyring;

/// Makes a public key, and the function that agrees on a secret with a peer's public key.
type Generate = fn(&Dice) -> (Vec<u8>, Agree);
type Agree = Box<dyn FnOnce(&[u8]) -> Option<Vec<u8>> + Send + Sync>;

macro_rules! nist_curve {
    ($curve:ident, $bytes:literal) => {
        |dice| {
            let tries = std::iter::repeat_with(|| dice.roll::<$bytes>());
            let own = tries
                .filter_map(|it| $curve::SecretKey::from_slice(&it).ok())
                .next();
            let own = own.expect("the tries never end");
            let public = own.public_key().to_sec1_point(false).as_bytes().to_vec();
            let agree = move |peer: &[u8]| {
                let peer = $curve::PublicKey::from_sec1_bytes(peer).ok()?;
                let shared =
                    $curve::ecdh::diffie_hellman(own.to_nonzero_scalar(), peer.as_affine());
                Some(shared.raw_secret_bytes().to_vec())
            };
            (public, Box::new(agree))
        }
    };
}

const GROUPS: [(NamedGroup, Generate); 3] = [
    (NamedGroup::X25519, x25519),
    (NamedGroup::secp256r1, nist_curve!(p256, 32)),
    (NamedGroup::secp384r1, nist_curve!(p384, 48)),
];

fn x25519(dice: &Dice) -> (Vec<u8>, Agree) {
    let own = dice.roll();
    let agree = move |peer: &[u8]| {
        let shared = MontgomeryPoint(peer.try_into().ok()?).mul_clamped(own).0;
        (shared != [0; 32]).then(|| shared.to_vec())
    };
    let public = MontgomeryPoint::mul_base_clamped(own).0.to_vec();
    (public, Box::new(agree))
}

#[derive(Debug)]
pub struct Group {
    name: NamedGroup,
    generate: Generate,
    dice: &'static Dice,
    keyring: &'static Keyring,
}

impl Group {
    pub fn all(dice: &'static Dice, keyring: &'static Keyring) -> impl Iterator<Item = Self> {
        GROUPS.into_iter().map(move |(name, generate)| Self {
            name,
            generate,
            dice,
            keyring,
        })
    }
}

impl SupportedKxGroup for Group {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let (public, agree) = (self.generate)(self.dice);
        Ok(Box::new(Exchange {
            group: self.name,
            public,
            agree,
            keyring: self.keyring,
        }))
    }

    fn name(&self) -> NamedGroup {
        self.name
    }
}

struct Exchange {
    group: NamedGroup,
    public: Vec<u8>,
    agree: Agree,
    keyring: &'static Keyring,
}

impl ActiveKeyExchange for Exchange {
    fn complete(self: Box<Self>, peer: &[u8]) -> Result<SharedSecret, Error> {
        let shared = (self.agree)(peer).ok_or(PeerMisbehaved::InvalidKeyShare)?;
        self.keyring
            .add_secret("the key exchange's shared secret", &shared);
        Ok(shared.into())
    }

    fn pub_key(&self) -> &[u8] {
        &self.public
    }

    fn group(&self) -> NamedGroup {
        self.group
    }
}
