//! Keys on the NIST curves and secp256k1. All that linger computes is a key's public point, which
//! needs neither speed nor constant time.

use linger_records::{DecodedValue, ValueKind};
use num_bigint::{BigInt, Sign};
use num_integer::Integer;

use super::key::{Key, spelt_value};
use crate::dice::Dice;
use crate::layers::{Layers, Span};

/// Half of all new scalars are fit for a twin.
const MAX_TRIES: usize = 100;

/// The curve y² = x³ + ax + b with its generator, in hex, as `openssl ecparam` prints them.
pub struct Curve {
    /// Its name in JWK, its OID, and its name in OpenSSH.
    names: &'static [&'static str],
    prime: &'static str,
    minus_a: u8,
    x: &'static str,
    y: &'static str,
    order: &'static str,
}

const CURVES: &[Curve] = &[
    Curve {
        names: &["P-224", "1.3.132.0.33"],
        prime: "ffffffffffffffffffffffffffffffff000000000000000000000001",
        minus_a: 3,
        x: "b70e0cbd6bb4bf7f321390b94a03c1d356c21122343280d6115c1d21",
        y: "bd376388b5f723fb4c22dfe6cd4375a05a07476444d5819985007e34",
        order: "ffffffffffffffffffffffffffff16a2e0b8f03e13dd29455c5c2a3d",
    },
    Curve {
        names: &["P-256", "1.2.840.10045.3.1.7", "nistp256"],
        prime: "ffffffff00000001000000000000000000000000ffffffffffffffffffffffff",
        minus_a: 3,
        x: "6b17d1f2e12c4247f8bce6e563a440f277037d812deb33a0f4a13945d898c296",
        y: "4fe342e2fe1a7f9b8ee7eb4a7c0f9e162bce33576b315ececbb6406837bf51f5",
        order: "ffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551",
    },
    Curve {
        names: &["P-384", "1.3.132.0.34", "nistp384"],
        prime: "fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffeffffffff\
            0000000000000000ffffffff",
        minus_a: 3,
        x: "aa87ca22be8b05378eb1c71ef320ad746e1d3b628ba79b9859f741e082542a385502f25d\
            bf55296c3a545e3872760ab7",
        y: "3617de4a96262c6f5d9e98bf9292dc29f8f41dbd289a147ce9da3113b5f0b8c00a60b1ce\
            1d7e819d7a431d7c90ea0e5f",
        order: "ffffffffffffffffffffffffffffffffffffffffffffffffc7634d81f4372ddf581a0db2\
            48b0a77aecec196accc52973",
    },
    Curve {
        names: &["P-521", "1.3.132.0.35", "nistp521"],
        prime: "1fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff\
            fffffffffffffffffffffffffffffffffffffffffffffffffffffffffff",
        minus_a: 3,
        x: "c6858e06b70404e9cd9e3ecb662395b4429c648139053fb521f828af606b4d3dbaa14b5e\
            77efe75928fe1dc127a2ffa8de3348b3c1856a429bf97e7e31c2e5bd66",
        y: "11839296a789a3bc0045c8a5fb42c7d1bd998f54449579b446817afbd17273e662c97ee7\
            2995ef42640c550b9013fad0761353c7086a272c24088be94769fd16650",
        order: "1fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffa51868\
            783bf2f966b7fcc0148f709a5d03bb5c9b8899c47aebb6fb71e91386409",
    },
    Curve {
        names: &["secp256k1", "1.3.132.0.10"],
        prime: "fffffffffffffffffffffffffffffffffffffffffffffffffffffffefffffc2f",
        minus_a: 0,
        x: "79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798",
        y: "483ada7726a3c4655da4fbfc0e1108a8fd17b448a68554199c47d08ffb10d4b8",
        order: "fffffffffffffffffffffffffffffffebaaedce6af48a03bbfd25e8cd0364141",
    },
];

fn number(hex: &str) -> BigInt {
    BigInt::parse_bytes(hex.as_bytes(), 16).expect("the constants are hex")
}

impl Curve {
    pub fn named(name: &str) -> Option<&'static Self> {
        CURVES.iter().find(|curve| curve.names.contains(&name))
    }

    /// Multiplies the generator by `scalar`, and gives the coordinates. Returns `None` if the scalar
    /// is out of range.
    fn public_point(&self, scalar: &[u8]) -> Option<[Vec<u8>; 2]> {
        let scalar = BigInt::from_bytes_be(Sign::Plus, scalar);
        if scalar.bits() == 0 || scalar >= number(self.order) {
            return None;
        }
        let [prime, base_x, base_y] = [self.prime, self.x, self.y].map(number);
        let reduce = |value: BigInt| value.mod_floor(&prime);
        // The point is (x / z², y / z³). No partial sum is the generator's negative or infinity,
        // because the scalar is less than the order.
        let (mut x, mut y, mut z) = (base_x.clone(), base_y.clone(), BigInt::from(1));
        for bit in (0..scalar.bits() - 1).rev() {
            let (yy, zz) = (reduce(&y * &y), reduce(&z * &z));
            let slope = reduce(3 * &x * &x - self.minus_a * &zz * &zz);
            let scaled_x = reduce(4 * &x * &yy);
            z = reduce(2 * &y * &z);
            x = reduce(&slope * &slope - 2 * &scaled_x);
            y = reduce(slope * (scaled_x - &x) - 8 * &yy * &yy);
            if scalar.bit(bit) {
                let zz = reduce(&z * &z);
                let (run, rise) = (reduce(&base_x * &zz - &x), reduce(&base_y * zz * &z - &y));
                let square = reduce(&run * &run);
                let (cube, scaled_x) = (reduce(&square * &run), reduce(square * &x));
                x = reduce(&rise * &rise - &cube - 2 * &scaled_x);
                y = reduce(rise * (scaled_x - &x) - &y * cube);
                z = reduce(z * run);
            }
        }
        let inverse = z.modinv(&prime)?;
        let width = prime.bits().div_ceil(8) as usize;
        Some([x * inverse.pow(2), y * inverse.pow(3)].map(|coordinate| {
            let (_, bytes) = reduce(coordinate).to_bytes_be();
            [vec![0; width - bytes.len()], bytes].concat()
        }))
    }
}

pub struct Ec {
    /// This is `None` for a curve that linger does not know.
    pub curve: Option<&'static Curve>,
    pub scalar: Span,
}

impl Key for Ec {
    fn secret_spans(&self) -> Vec<Span> {
        vec![self.scalar.clone()]
    }

    fn values(&self, layers: &Layers) -> Vec<DecodedValue> {
        // Formats differ in whether they write leading zeros.
        let bytes = layers.get(&self.scalar);
        let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
        let span = self.scalar.part(zeros..bytes.len());
        let names = ("ec-scalar", "the private scalar");
        vec![spelt_value(names, ValueKind::Number, &span, layers)]
    }

    fn public_values(&self, layers: &Layers) -> Vec<Vec<u8>> {
        let point = (self.curve).and_then(|curve| curve.public_point(layers.get(&self.scalar)));
        point.map(Vec::from).unwrap_or_default()
    }

    fn renew(&mut self, layers: &mut Layers, dice: &mut Dice) -> Option<()> {
        let (curve, old) = (self.curve?, layers.get(&self.scalar));
        // A compressed point has the parity of y in its header.
        let parity = |scalar: &[u8]| Some(curve.public_point(scalar)?[1].last()? & 1);
        let old_parity = parity(old)?;
        // The highest bit that is set stays so, because lengths and sign bytes depend on it.
        let top = old.iter().position(|&byte| byte != 0)?;
        let top_bit = 1 << old[top].ilog2();
        let mut candidates = (0..MAX_TRIES).map(|_| {
            let mut rest = dice.unlike(&old[top..]);
            rest[0] = top_bit | rest[0] & (top_bit - 1);
            [&old[..top], &rest].concat()
        });
        let new = candidates.find(|new| parity(new) == Some(old_parity))?;
        layers.set(&self.scalar, &new);
        Some(())
    }
}
