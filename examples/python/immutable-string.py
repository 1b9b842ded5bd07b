#!/usr/bin/env python3
"""A `str` cannot be wiped: dropping the last reference only frees it. For a `str` there is no cure."""

import os
import sys


def leaking() -> None:
    password = input()
    print(len(password), "characters")
    del password


def mended() -> None:
    password = bytearray(64)
    print(os.readv(0, [password]), "characters")
    password[:] = bytes(len(password))


{"leaking": leaking, "mended": mended}[sys.argv[1]]()
