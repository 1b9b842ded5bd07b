//! RSA keys, with two primes or more.

use linger_records::{DecodedValue, ValueKind};
use num_bigint::BigUint;
use num_integer::Integer;

use super::key::{Key, spelt_value};
use crate::dice::Dice;
use crate::layers::{Layers, Span};

/// A larger key takes minutes to make, and a smaller prime has too few others of its size.
const MAX_TWIN_BITS: u64 = 8192;
const MIN_TWIN_PRIME_BITS: u64 = 128;
/// These bound the search for a key with the same layout. The usual layouts need about 5,000
/// candidates for a prime, and one with a number that happens to be a byte short needs 500,000.
const MAX_CANDIDATES: usize = 1 << 19;
const MAX_RESTARTS: usize = 2;
const SIEVE_LIMIT: u32 = 2000;

/// A secret number of the key. The primes are counted from 0, so p is `Prime(0)`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RsaPart {
    PrivateExponent,
    Prime(usize),
    /// The private exponent modulo that prime minus one.
    Exponent(usize),
    /// The coefficient that recombines that prime with the earlier ones.
    Coefficient(usize),
}

impl RsaPart {
    /// Gives the material and the description, with the names of RFC 8017.
    fn names(self) -> (String, String) {
        let (role, name) = match self {
            Self::PrivateExponent => ("private exponent", "d".into()),
            Self::Prime(0) => ("prime", "p".into()),
            Self::Prime(1) => ("prime", "q".into()),
            Self::Prime(index) => ("prime", format!("r{}", index + 1)),
            Self::Exponent(0) => ("CRT exponent", "dP".into()),
            Self::Exponent(1) => ("CRT exponent", "dQ".into()),
            Self::Exponent(index) => ("CRT exponent", format!("d{}", index + 1)),
            Self::Coefficient(1) => ("CRT coefficient", "qInv".into()),
            Self::Coefficient(index) => ("CRT coefficient", format!("t{}", index + 1)),
        };
        let material = format!("rsa-{}", name.to_lowercase());
        (material, format!("the {role} {name}"))
    }

    /// Computes the part from the public exponent and the primes that it depends on. Returns `None`
    /// unless it has the same layout as `old`.
    fn compute_like(
        self,
        old: &BigUint,
        exponent: &BigUint,
        primes: &[BigUint],
    ) -> Option<BigUint> {
        let is_like_old = |new: &BigUint| layout(new) == layout(old);
        let new = match self {
            // Some tools reduce it by the least common multiple of the orders, and some by their product.
            Self::PrivateExponent => {
                let orders = || primes.iter().map(|prime| prime - 1u8);
                let least = exponent.modinv(&orders().reduce(|lcm, it| lcm.lcm(&it))?);
                (least.filter(is_like_old)).or_else(|| exponent.modinv(&orders().product()))
            }
            Self::Prime(index) => primes.get(index).cloned(),
            Self::Exponent(index) => exponent.modinv(&(primes.get(index)? - 1u8)),
            Self::Coefficient(1) => primes.get(1)?.modinv(&primes[0]),
            Self::Coefficient(index) => {
                let earlier: BigUint = primes.iter().take(index).product();
                earlier.modinv(primes.get(index)?)
            }
        };
        new.filter(is_like_old)
    }
}

pub struct Rsa {
    modulus: BigUint,
    exponent: BigUint,
    /// The parts that the file has, without leading zeros.
    parts: Vec<(RsaPart, Span)>,
}

impl Rsa {
    /// Returns `None` if one of the numbers is zero.
    pub fn new(
        modulus: &[u8],
        exponent: &[u8],
        mut parts: Vec<(RsaPart, Span)>,
        layers: &Layers,
    ) -> Option<Self> {
        for (_, span) in &mut parts {
            span.range.start += layers.get(span).iter().position(|&byte| byte != 0)?;
        }
        parts.sort_by_key(|(part, _)| *part);
        let [modulus, exponent] = [modulus, exponent].map(BigUint::from_bytes_be);
        (modulus.bits() > 0 && exponent.bits() > 0).then_some(Self {
            modulus,
            exponent,
            parts,
        })
    }

    fn numbers(&self, layers: &Layers) -> Vec<(RsaPart, BigUint)> {
        let parts = self.parts.iter();
        Vec::from_iter(parts.map(|(part, span)| (*part, BigUint::from_bytes_be(layers.get(span)))))
    }

    /// Gives the primes, or numbers of their size if the file has only the private exponent.
    fn primes(&self, layers: &Layers) -> Vec<BigUint> {
        let numbers = self.numbers(layers).into_iter();
        let primes = numbers.filter(|(part, _)| matches!(part, RsaPart::Prime(_)));
        match Vec::from_iter(primes.map(|(_, prime)| prime)) {
            primes if primes.len() >= 2 => primes,
            _ => vec![self.modulus.sqrt(); 2],
        }
    }

    /// Finds primes for which every number of the key is as long as it is in this key. Testing for
    /// primality is slow, so the lengths are compared first.
    fn new_primes(&self, layers: &Layers, dice: &mut Dice) -> Option<Vec<BigUint>> {
        let (old_primes, old_numbers) = (self.primes(layers), self.numbers(layers));
        let sieve = (3..SIEVE_LIMIT).filter(|&it| (2..=it.isqrt()).all(|below| it % below != 0));
        let sieve = Vec::from_iter(sieve);
        let fits = |primes: &[BigUint]| {
            let (last, is_complete) = (primes.len() - 1, primes.len() == old_primes.len());
            let is_as_long = |part: RsaPart| {
                let old = old_numbers.iter().find(|(known, _)| *known == part);
                old.is_none_or(|(_, old)| part.compute_like(old, &self.exponent, primes).is_some())
            };
            let modulus_bits = || primes.iter().product::<BigUint>().bits();
            (&primes[last] - 1u8).gcd(&self.exponent).bits() == 1
                && is_as_long(RsaPart::Exponent(last))
                && (!is_complete
                    || modulus_bits() == self.modulus.bits()
                        && is_as_long(RsaPart::PrivateExponent))
                && is_as_long(RsaPart::Coefficient(last))
        };
        let mut primes = Vec::new();
        for old in &old_primes {
            let candidates = (0..MAX_CANDIDATES).map(|_| odd_number_like(old, dice));
            primes = candidates
                .filter(|it| sieve.iter().all(|&small| (it % small).bits() > 0))
                .map(|it| [&primes[..], &[it]].concat())
                .find(|primes| fits(primes) && primes.last().is_some_and(is_prime))?;
        }
        Some(primes)
    }
}

/// The number of bytes in a number, and whether DER and OpenSSH put a sign byte before them.
fn layout(number: &BigUint) -> (u64, bool) {
    (number.bits().div_ceil(8), number.bits().is_multiple_of(8))
}

/// Keeps the highest bits, so that the modulus is likely to keep its size.
fn odd_number_like(old: &BigUint, dice: &mut Dice) -> BigUint {
    let low_bits = old.bits() - 6;
    let bytes = low_bits.div_ceil(8);
    let random = BigUint::from_bytes_be(&dice.bytes(bytes as usize)) >> (bytes * 8 - low_bits);
    old >> low_bits << low_bits | random | BigUint::from(1u8)
}

/// Fermat's test is enough for large numbers that are chosen at random.
fn is_prime(number: &BigUint) -> bool {
    let passes = |base: u8| BigUint::from(base).modpow(&(number - 1u8), number).bits() == 1;
    passes(2) && passes(3)
}

/// Key generation and key checks compute (p-1)(q-1), from which the primes follow. Its upper half is
/// that of the modulus, and so is public.
fn low_half_of_totient(primes: [&Span; 2], layers: &Layers) -> Option<DecodedValue> {
    let [p, q] = primes.map(|it| BigUint::from_bytes_be(layers.get(it)));
    (p.bits() > 1 && q.bits() > 1).then_some(())?;
    let mut bytes = ((p - 1u8) * (q - 1u8)).to_bytes_le();
    bytes.truncate(primes[0].range.len().min(primes[1].range.len()));
    bytes.reverse();
    Some(DecodedValue {
        material: "rsa-phi".into(),
        description: "the lower half of (p-1)(q-1)".into(),
        kind: ValueKind::Number,
        positions: vec![layers.positions(primes[0]); bytes.len()],
        bytes,
    })
}

impl Key for Rsa {
    fn secret_spans(&self) -> Vec<Span> {
        self.parts.iter().map(|(_, span)| span.clone()).collect()
    }

    fn values(&self, layers: &Layers) -> Vec<DecodedValue> {
        let value = |part: RsaPart, span| {
            let (material, description) = part.names();
            spelt_value((&material, &description), ValueKind::Number, span, layers)
        };
        let mut values = Vec::from_iter(self.parts.iter().map(|(part, span)| value(*part, span)));
        // OpenSSH's format leaves out the CRT exponents, which a program computes when it loads the key.
        let span_of = |wanted| Some(&self.parts.iter().find(|(part, _)| *part == wanted)?.1);
        for index in [0, 1] {
            if let (None, Some(prime), Some(d)) = (
                span_of(RsaPart::Exponent(index)),
                span_of(RsaPart::Prime(index)),
                span_of(RsaPart::PrivateExponent),
            ) && let [d, order] = [d, prime].map(|it| BigUint::from_bytes_be(layers.get(it)))
                && order.bits() > 1
            {
                let bytes = (d % (order - 1u8)).to_bytes_be();
                values.push(DecodedValue {
                    positions: vec![layers.positions(prime); bytes.len()],
                    bytes,
                    ..value(RsaPart::Exponent(index), prime)
                });
            }
        }
        if let (Some(p), Some(q), None) = [0, 1, 2].map(|it| span_of(RsaPart::Prime(it))).into() {
            values.extend(low_half_of_totient([p, q], layers));
        }
        values
    }

    fn public_values(&self, _: &Layers) -> Vec<Vec<u8>> {
        vec![self.modulus.to_bytes_be()]
    }

    fn renew(&mut self, layers: &mut Layers, dice: &mut Dice) -> Option<()> {
        let old_primes = self.primes(layers);
        // A damaged key may have no other with its layout, and the search would take long to give up.
        let is_sound = |(part, number): &(RsaPart, BigUint)| match part {
            RsaPart::Prime(_) => self.modulus.is_multiple_of(number),
            _ => number.bits() >= MIN_TWIN_PRIME_BITS / 2,
        };
        if self.modulus.bits() > MAX_TWIN_BITS
            || self.exponent.is_even()
            || old_primes.iter().any(|it| it.bits() < MIN_TWIN_PRIME_BITS)
            || !self.numbers(layers).iter().all(is_sound)
        {
            return None;
        }
        let primes = (0..MAX_RESTARTS).find_map(|_| self.new_primes(layers, dice))?;
        for ((part, old), (_, span)) in self.numbers(layers).iter().zip(&self.parts) {
            let new = part.compute_like(old, &self.exponent, &primes)?;
            layers.set(span, &new.to_bytes_be());
        }
        self.modulus = primes.iter().product();
        Some(())
    }
}
