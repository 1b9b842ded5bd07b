"""Makes the key files that the drivers read. The same seed gives the same file."""

import math
import random
import string

from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa, x25519
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

RSA_EXPONENT = 65537
PrivateKey = (
    rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey | x25519.X25519PrivateKey
)


def prime(generator: random.Random) -> int:
    small_factors = math.factorial(2000)
    while True:
        number = generator.getrandbits(1024) | 3 << 1022 | 1
        if math.gcd(number, small_factors) == 1 and number % RSA_EXPONENT != 1:
            if all(pow(base, number - 1, number) == 1 for base in (2, 3, 5)):
                return number


def private_key(operation: str, generator: random.Random) -> PrivateKey:
    if operation == "rsa":
        q, p = sorted([prime(generator), prime(generator)])
        d = pow(RSA_EXPONENT, -1, math.lcm(p - 1, q - 1))
        public = rsa.RSAPublicNumbers(RSA_EXPONENT, p * q)
        return rsa.RSAPrivateNumbers(p, q, d, d % (p - 1), d % (q - 1), pow(q, -1, p), public).private_key()
    return from_bytes(operation, generator.randbytes(32))


def from_bytes(operation: str, key: bytes) -> PrivateKey:
    if operation == "ecdsa":
        return ec.derive_private_key(int.from_bytes(key, "big"), ec.SECP256R1())
    if operation == "ed25519":
        return ed25519.Ed25519PrivateKey.from_private_bytes(key)
    return x25519.X25519PrivateKey.from_private_bytes(key)


def key_file(operation: str, form: str, seed: int) -> bytes:
    generator = random.Random(f"{operation} {seed}")
    if form == "password":
        return "".join(generator.choices(string.ascii_letters + string.digits, k=20)).encode()
    if form in ("pkcs8", "pkcs1"):
        layout = PrivateFormat.PKCS8 if form == "pkcs8" else PrivateFormat.TraditionalOpenSSL
        return private_key(operation, generator).private_bytes(Encoding.PEM, layout, NoEncryption())
    key = generator.randbytes(64 if operation == "fscrypt" else 32)
    return {"raw": key, "hex": key.hex().encode() + b"\n"}[form]
