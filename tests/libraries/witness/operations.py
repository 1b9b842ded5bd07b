"""Does each driver's operation again, to learn which values give the key away and what must be printed."""

import base64
import hashlib
import hmac
from collections.abc import Iterable
from typing import Any

from argon2.low_level import Type, hash_secret_raw  # type: ignore
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, utils, x25519
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, ChaCha20Poly1305

import forms
import keys

MESSAGE = b"The minutes of the meeting are in the blue safe."
SALT, INFO, NONCE = b"a pinch of salt.", b"minutes", b"used once..."
PEER = bytes.fromhex("de9edb7d7b7dc1b4d35b61c2ece435373f8343c85b78674dadfc7e146f882b4f")
RAW = serialization.Encoding.Raw, serialization.PrivateFormat.Raw, serialization.NoEncryption()


class Operation:
    """Raises an error unless `output` is the right result. That shows that the driver had these values."""

    def __init__(self, name: str, form: str, key_file: bytes, output: bytes) -> None:
        self.output = output
        # The byte strings to search for, under the name of what each one is.
        self.needles: dict[str, list[bytes]] = {}
        self.aes_keys: list[bytes] = []
        self.rsa_prime: int | None = None
        key: Any = key_file
        if form == "hex":
            self.needles["text"] = [key_file]
            key = bytes.fromhex(key_file.decode())
        if form in ("pkcs8", "pkcs1"):
            key = serialization.load_pem_private_key(key_file, None)
        elif name in ("x25519", "ed25519", "ecdsa"):
            key = keys.from_bytes(name, key)
        getattr(self, name.replace("-", "_"))(key)
        if form in ("pkcs8", "pkcs1"):
            self.add_base64(b"".join(key_file.splitlines()[1:-1]))

    def add_base64(self, text: bytes) -> None:
        """Adds the parts of a PEM file's text that spell a needle."""
        der = base64.b64decode(text)
        values = {value.lstrip(b"\0") for values in self.needles.values() for value in values}
        spans = [(der.index(value), len(value)) for value in values if value in der]
        self.needles["text"] = [text[(at * 4 + 2) // 3 : (at + size) * 4 // 3] for at, size in spans]
        # glibc's `strstr` leaves the text in registers, XORed with the character that it looks for.
        self.needles["text"] += [bytes(it ^ ord("-") for it in part) for part in self.needles["text"]]

    def add(self, name: str, values: Iterable[bytes]) -> None:
        self.needles.setdefault(name, []).extend(it for value in values for it in forms.arrangements(value))

    def add_number(self, name: str, number: int) -> None:
        self.add(name, [number.to_bytes((number.bit_length() + 63) // 64 * 8, "little")])
        self.needles[name].extend(forms.limbs(number))

    def add_aes_key(self, name: str, key: bytes) -> None:
        round_keys = forms.aes_256_round_keys(key)
        self.aes_keys.append(key)
        self.add(name, [key])
        self.add("round keys", [round_keys[32:], forms.for_decryption(round_keys[16:-16])])

    def add_hmac_key(self, name: str, key: bytes, block_size: int = 64) -> None:
        self.add(name, [key])
        self.add("HMAC pads", forms.hmac_pads(key))
        self.add("HMAC states", forms.hmac_states(key, block_size))

    def expect(self, right: bytes) -> None:
        if self.output != right:
            raise ValueError(f"the driver printed {self.output.hex()}, and the right result is {right.hex()}")

    def aes_gcm(self, key: bytes, name: str = "key") -> None:
        self.add_aes_key(name, key)
        self.add("GHASH key", forms.ghash_keys(key))
        self.expect(AESGCM(key).encrypt(NONCE, MESSAGE, None))

    def chacha20_poly1305(self, key: bytes, name: str = "key") -> None:
        self.add(name, [key])
        self.expect(ChaCha20Poly1305(key).encrypt(NONCE, MESSAGE, None))

    def hmac(self, key: bytes) -> None:
        self.add_hmac_key("key", key)
        self.expect(hmac.digest(key, MESSAGE, "sha256"))

    def hkdf(self, key: bytes) -> None:
        extracted = hmac.digest(SALT, key, "sha256")
        self.add("key", [key])
        self.add_hmac_key("extracted key", extracted)
        self.chacha20_poly1305(hmac.digest(extracted, INFO + b"\1", "sha256"), "derived key")

    def pbkdf2(self, password: bytes) -> None:
        self.add_hmac_key("password", password)
        self.aes_gcm(hashlib.pbkdf2_hmac("sha256", password, SALT, 10), "derived key")

    def argon2(self, password: bytes) -> None:
        self.add("password", [password])
        self.aes_gcm(hash_secret_raw(password, SALT, 1, 64, 1, 32, Type.ID), "derived key")

    def x25519(self, key: Any) -> None:
        scalar = int.from_bytes(key.private_bytes(*RAW), "little")
        shared = key.exchange(x25519.X25519PublicKey.from_public_bytes(PEER))
        self.add_number("key", scalar)
        self.add_number("key", clamped(scalar))
        self.aes_gcm(shared, "derived key")

    def ed25519(self, key: Any) -> None:
        seed = key.private_bytes(*RAW)
        digest = hashlib.sha512(seed).digest()
        scalar = clamped(int.from_bytes(digest[:32], "little"))
        self.add("key", [seed])
        self.add("expanded key", [digest])
        self.add_number("expanded key", scalar)
        self.add_number("expanded key", scalar % (2**252 + 27742317777372353535851937790883648493))
        self.expect(key.sign(MESSAGE))

    def ecdsa(self, key: Any) -> None:
        signature = self.output
        if len(signature) == 64:
            r, s = int.from_bytes(signature[:32], "big"), int.from_bytes(signature[32:], "big")
            signature = utils.encode_dss_signature(r, s)
        self.add_number("key", key.private_numbers().private_value)
        key.public_key().verify(signature, MESSAGE, ec.ECDSA(hashes.SHA256()))

    def rsa(self, key: Any) -> None:
        numbers = key.private_numbers()
        self.rsa_prime = numbers.p
        for name, fields in {"primes": "p q", "exponents": "d dmp1 dmq1", "coefficient": "iqmp"}.items():
            for field in fields.split():
                self.add_number(name, getattr(numbers, field))
        self.expect(key.sign(MESSAGE, padding.PKCS1v15(), hashes.SHA256()))

    def fscrypt(self, key: bytes) -> None:
        """See Documentation/filesystems/fscrypt.rst in Linux. The output is two nonces."""
        extracted = hmac.digest(bytes(64), key, "sha512")
        folder, file = (
            hmac.digest(extracted, b"fscrypt\0\2" + it + b"\1", "sha512")
            for it in (self.output[:16], self.output[16:])
        )
        self.add("key", [key])
        self.add_hmac_key("extracted key", extracted, 128)
        for derived in folder[:32], file[:32], file[32:]:
            self.add_aes_key("derived key", derived)


def clamped(scalar: int) -> int:
    return scalar & (1 << 254) - 8 | 1 << 254
