#!/usr/bin/env python3
"""Python's `cryptography`. See driver.h for what a driver does.

The library cannot wipe a key. So the careful mode drops each object, and the careless mode keeps it.
"""

import binascii
import ctypes
import gc
import os
import sys
from collections.abc import Callable
from typing import Any

import cryptography
from cryptography.hazmat.primitives import hashes, hmac, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, x25519
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.kdf.pbkdf2 import PBKDF2HMAC

MESSAGE = b"The minutes of the meeting are in the blue safe."
SALT, INFO, NONCE = b"a pinch of salt.", b"minutes", b"used once..."
PEER = bytes.fromhex("de9edb7d7b7dc1b4d35b61c2ece435373f8343c85b78674dadfc7e146f882b4f")
SHA256 = hashes.SHA256()

# The library's objects, and the driver's own buffers.
objects: list[Any] = []
buffers: list[bytes] = []


def keep(made: Any) -> Any:
    objects.append(made)
    return made


def own(buffer: bytes) -> bytes:
    buffers.append(buffer)
    return buffer


def read_input() -> bytes:
    return own(os.read(0, 4096))


def read_hex() -> bytes:
    return own(binascii.unhexlify(memoryview(read_input())[:64]))


def read_key() -> Any:
    return keep(serialization.load_pem_private_key(read_input(), None))


def seal(cipher: Any, key: bytes) -> Any:
    return keep(cipher(own(key))).encrypt(NONCE, MESSAGE, None)


def authenticate() -> bytes:
    context: hmac.HMAC = keep(hmac.HMAC(read_input(), SHA256)).copy()
    context.update(MESSAGE)
    return context.finalize()


OPERATIONS: dict[str, Callable[[], Any]] = {
    "aes-gcm": lambda: seal(AESGCM, read_hex()),
    "chacha20-poly1305": lambda: seal(ChaCha20Poly1305, read_input()),
    "hmac": authenticate,
    "hkdf": lambda: seal(ChaCha20Poly1305, HKDF(SHA256, 32, SALT, INFO).derive(read_hex())),
    "pbkdf2": lambda: seal(AESGCM, PBKDF2HMAC(SHA256, 32, SALT, 10).derive(read_input())),
    "x25519": lambda: seal(AESGCM, read_key().exchange(x25519.X25519PublicKey.from_public_bytes(PEER))),
    "ed25519": lambda: read_key().sign(MESSAGE),
    "ecdsa": lambda: read_key().sign(MESSAGE, ec.ECDSA(SHA256)),
    "rsa": lambda: read_key().sign(MESSAGE, padding.PKCS1v15(), SHA256),
}

if sys.argv[1] == "version":
    print(f"{cryptography.__version__}, on Python {sys.version.split()[0]}")
    sys.exit()
result = OPERATIONS[sys.argv[1]]()
for buffer in buffers:
    ctypes.memset(ctypes.c_char_p(buffer), 0, len(buffer))
if {"careful": True, "careless": False}[sys.argv[2]]:
    objects.clear()
    gc.collect()
print(result.hex(), flush=True)
# An ordinary exit would drop the careless mode's objects too.
os._exit(0)
