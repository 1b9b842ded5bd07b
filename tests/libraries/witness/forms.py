"""The forms that a key takes in memory, written from FIPS 180-4, FIPS 197 and RFC 2104."""

import math
from collections.abc import Iterator

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

PRIMES = [number for number in range(2, 410) if all(number % it for it in range(2, number))]


def arrangements(value: bytes) -> Iterator[bytes]:
    """Both byte orders, each also with its words of 4 or 8 bytes reversed."""
    for order in value, value[::-1]:
        yield order
        for size in 4, 8:
            yield b"".join(order[at : at + size][::-1] for at in range(0, len(order), size))


def limbs(number: int) -> Iterator[bytes]:
    """The number in limbs that do not fill their words."""
    for bits in 26, 28, 29, 30, 51, 52, 56, 58, 60, 62, 63:
        digits = (number >> at & (1 << bits) - 1 for at in range(0, number.bit_length(), bits))
        yield b"".join(digit.to_bytes(4 if bits < 32 else 8, "little") for digit in digits)


def times(left: int, right: int) -> int:
    """Multiplies in AES's field."""
    product = 0
    for bit in range(8):
        product ^= left * (right >> bit & 1)
        left = left << 1 ^ 0x11B * (left >> 7)
    return product


def substitution_box() -> list[int]:
    powers = [1]
    while len(powers) < 255:
        powers.append(times(powers[-1], 3))
    inverses = [0] + [powers[-powers.index(byte)] for byte in range(1, 256)]
    spread = (it ^ it << 1 ^ it << 2 ^ it << 3 ^ it << 4 for it in inverses)
    return [(it ^ it >> 8 ^ 0x63) & 0xFF for it in spread]


def aes_256_round_keys(key: bytes) -> bytes:
    box, schedule = substitution_box(), bytearray(key)
    while len(schedule) < 240:
        word = schedule[-4:]
        if len(schedule) % 16 == 0:
            word = bytearray(box[byte] for byte in word)
        if len(schedule) % 32 == 0:
            word = word[1:] + word[:1]
            word[0] ^= 1 << len(schedule) // 32 - 1
        schedule += bytes(new ^ old for new, old in zip(word, schedule[-32:]))
    return bytes(schedule)


def for_decryption(round_keys: bytes) -> bytes:
    """Applies InvMixColumns."""
    mixed = bytearray(len(round_keys))
    for at in range(len(mixed)):
        for step, factor in enumerate((14, 11, 13, 9)):
            mixed[at] ^= times(round_keys[at // 4 * 4 + (at + step) % 4], factor)
    return bytes(mixed)


def ghash_keys(key: bytes) -> list[bytes]:
    """H, and H shifted by one bit, as code for carry-less multiplication keeps it."""
    plain = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(bytes(16))
    number = int.from_bytes(plain, "big")
    shifted = number << 1 ^ (0x1C2 << 120 | 1) * (number >> 127)
    return [plain, shifted.to_bytes(16, "big")]


def cube_root(number: int) -> int:
    root = 1 << number.bit_length() // 3 + 1
    while root**3 > number:
        root = (2 * root + number // root**2) // 3
    return root


def sha2_state(block: bytes) -> list[bytes]:
    """The words of SHA-256's state after a first block of 64 bytes, or SHA-512's after one of 128."""
    size = len(block) // 16
    bits, mask = 8 * size, (1 << 8 * size) - 1
    rounds, shifts = {
        4: (64, [(7, 18, 3), (17, 19, 10), (2, 13, 22), (6, 11, 25)]),
        8: (80, [(1, 8, 7), (19, 61, 6), (28, 34, 39), (14, 18, 41)]),
    }[size]

    def sigma(which: int, word: int) -> int:
        first, second, third = shifts[which]
        doubled = word << bits | word
        return (doubled >> first ^ doubled >> second ^ (word if which < 2 else doubled) >> third) & mask

    words = [int.from_bytes(block[at : at + size], "big") for at in range(0, len(block), size)]
    while len(words) < rounds:
        words.append(words[-16] + sigma(0, words[-15]) + words[-7] + sigma(1, words[-2]) & mask)
    start = state = [math.isqrt(prime << 2 * bits) & mask for prime in PRIMES[:8]]
    for prime, word in zip(PRIMES, words):
        a, b, c, d, e, f, g, h = state
        first = h + sigma(3, e) + (e & f ^ ~e & g) + cube_root(prime << 3 * bits) + word
        second = sigma(2, a) + (a & b ^ a & c ^ b & c)
        state = [first + second & mask, a, b, c, d + first & mask, e, f, g]
    return [(old + new & mask).to_bytes(size, "big") for old, new in zip(start, state)]


def hmac_pads(key: bytes) -> list[bytes]:
    """Only the part that the key covers, since the rest is the same for every key."""
    return [bytes(byte ^ constant for byte in key) for constant in (0x36, 0x5C)]


def hmac_states(key: bytes, block_size: int) -> list[bytes]:
    return [b"".join(sha2_state(pad)) for pad in hmac_pads(key.ljust(block_size, b"\0"))]
