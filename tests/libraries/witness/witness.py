#!/usr/bin/python3 -B
"""A search for a key and for what is made from it, which shares nothing with linger.

usage: witness.py key     OPERATION FORM SEED               prints a key file
       witness.py native  OPERATION FORM KEY PROGRAM ARG... runs a driver, and searches it as it exits
       witness.py output  OPERATION FORM KEY OUTPUT         checks what a driver printed in a guest
       witness.py ram     OPERATION FORM KEY OUTPUT RAM     searches a guest's saved memory
       witness.py finders OPERATION FORM KEY OUTPUT RAM     runs aeskeyfind or rsakeyfind on it

Each find is a line with tabs between its name, its address, its size and its place.
"""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import keys
import machine
import process
from operations import Operation

# A find is this many bytes in a row, or more.
WINDOW = 8


def windows(needles: dict[str, list[bytes]]) -> dict[int, str]:
    """Maps each window of the needles to its name. One with few different bytes could be there by chance."""
    named: dict[int, str] = {}
    for name, values in needles.items():
        for value in values:
            for at in range(len(value) - WINDOW + 1):
                window = value[at : at + WINDOW]
                if len(set(window) - {0}) >= 6:
                    named.setdefault(int.from_bytes(window, "little"), name)
    return named


def search(
    stretches: Iterable[process.Stretch], needles: dict[str, list[bytes]]
) -> Iterator[tuple[str, int, int, str]]:
    named = windows(needles)
    wanted = set(named)
    for place, address, contents in stretches:
        hits: dict[int, str] = {}
        for skip in range(WINDOW):
            words = memoryview(contents)[skip:]
            for word in wanted.intersection(words[: len(words) // WINDOW * WINDOW].cast("Q")):
                at = -1
                while (at := contents.find(word.to_bytes(WINDOW, "little"), at + 1)) >= 0:
                    hits[at] = named[word]
        # Windows of one name that touch are one find.
        runs: list[tuple[str, int, int]] = []
        for at, name in sorted(hits.items()):
            start = runs.pop()[1] if runs and runs[-1][0] == name and at <= runs[-1][2] else at
            runs.append((name, start, at + WINDOW))
        yield from ((name, address + start, end - start, place) for name, start, end in runs)


def main(command: str, name: str, form: str, key: str, *rest: str) -> None:
    if command == "key":
        sys.stdout.buffer.write(keys.key_file(name, form, int(key)))
        return
    key_file = Path(key).read_bytes()
    stretches: Iterable[process.Stretch] = []
    if command == "native":
        printed, stretches = process.run_to_exit(list(rest), key_file)
        output = printed.decode()
    else:
        output = rest[0]
    operation = Operation(name, form, key_file, bytes.fromhex(output))
    if command == "ram":
        # The pipe that brought the key is no part of the kernel's crypto API.
        operation.needles.pop("text", None)
        stretches = machine.used_memory(Path(rest[1]))
    if command == "finders":
        for finder, address, size in machine.finds(Path(rest[1]), operation):
            print(finder, address, size, "RAM", sep="\t")
    for find in search(stretches, operation.needles):
        print(*find, sep="\t")


main(*sys.argv[1:])
