"""Reads a guest's saved RAM, and runs Debian's key finders on it."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from operations import Operation
from process import PAGE_SIZE, Stretch


def used_memory(ram: Path) -> Iterator[Stretch]:
    """Leaves out the pages of zeros, which are most of RAM."""
    contents, zeros = ram.read_bytes(), bytes(PAGE_SIZE)
    is_used = bytes(contents[at : at + PAGE_SIZE] != zeros for at in range(0, len(contents), PAGE_SIZE))
    for pages in re.finditer(b"\1+", is_used):
        # A page on each side keeps a key whole that begins or ends with zeros.
        start, end = max(pages.start() - 1, 0) * PAGE_SIZE, (pages.end() + 1) * PAGE_SIZE
        yield "RAM", start, contents[start:end]


def finds(ram: Path, operation: Operation) -> Iterator[tuple[str, int, int]]:
    """Runs the finder for the operation's kind of key. Yields its name, and the place and size of each find."""
    stretches = list(used_memory(ram))

    def in_ram(offset: int) -> int:
        for _, address, contents in stretches:
            if offset < len(contents):
                return address + offset
            offset -= len(contents)
        raise ValueError("a find is outside the memory")

    with tempfile.NamedTemporaryFile(dir=ram.parent) as image:
        image.writelines(contents for _, _, contents in stretches)
        image.flush()
        # The guest has keys of its own, as in self-tests. Only the operation's keys count.
        if operation.aes_keys:
            report = subprocess.check_output(["aeskeyfind", "-v", "-q", image.name], text=True)
            for offset, key in re.findall(r"KEY AT BYTE (\w+)\s+KEY: (\w+)", report):
                if bytes.fromhex(key) in operation.aes_keys:
                    yield "aeskeyfind", in_ram(int(offset, 16)), 240
        if operation.rsa_prime:
            report = subprocess.check_output(["rsakeyfind", image.name], text=True)
            for find in report.split("FOUND PRIVATE KEY AT ")[1:]:
                offset, numbers = find.split(maxsplit=1)
                if f"{operation.rsa_prime:x}" in "".join(numbers.split()):
                    yield "rsakeyfind", in_ram(int(offset, 16)), 1190
