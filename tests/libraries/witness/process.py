"""Runs a program on the host, and reads its memory and registers as it exits."""

import ctypes
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

PAGE_SIZE = 4096
TRACEME, CONT, SETOPTIONS, GETREGSET = 0, 7, 0x4200, 0x4204
OPTION_TRACEEXIT, OPTION_EXITKILL, EVENT_EXIT = 0x40, 0x100000, 6
REGISTER_SETS = {"general registers": 1, "vector registers": 0x202}

# These make libraries choose the code that they choose for the guest's CPU, since other code leaves
# other copies.
ENVIRONMENT = {
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ,-AVX512CD,-ERMS,-FSRM,-XSAVEC,"
    "-RTM,Fast_Unaligned_Load",
    "OPENSSL_ia32cap": "~0:~0x700d0230000",
    "GODEBUG": "cpu.avx512f=off,cpu.avx512bw=off,cpu.avx512vl=off,cpu.erms=off",
    "GOMAXPROCS": "1",
    "CRYPTOGRAPHY_OPENSSL_NO_LEGACY": "1",
}

# A name for a stretch of memory, its address, and its bytes.
Stretch = tuple[str, int, bytes]

libc = ctypes.CDLL(None, use_errno=True)


def ptrace(request: int, pid: int, address: int = 0, data: int = 0) -> None:
    if libc.ptrace(*map(ctypes.c_long, (request, pid, address, data))) < 0:
        raise OSError(ctypes.get_errno(), "the witness needs ptrace, which failed")


def registers(pid: int) -> Iterator[Stretch]:
    for name, number in REGISTER_SETS.items():
        buffer = ctypes.create_string_buffer(1 << 14)
        vector = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), len(buffer))
        ptrace(GETREGSET, pid, number, ctypes.addressof(vector))
        yield name, 0, buffer.raw[: vector[1]]


def resident_memory(pid: int) -> Iterator[Stretch]:
    """Reads the resident pages of each mapping that the process has written to."""
    folder = Path(f"/proc/{pid}")
    mappings = re.findall(
        r"^(\w+)-(\w+)(?: \S+){4} *(.*)\n(?:.*\n)*?Anonymous: *(\d+)", (folder / "smaps").read_text(), re.M
    )
    with open(folder / "pagemap", "rb", 0) as pagemap, open(folder / "mem", "rb", 0) as memory:
        for first, last, name, anonymous_kib in mappings:
            if anonymous_kib == "0":
                continue
            start, end = int(first, 16), int(last, 16)
            entries = os.pread(pagemap.fileno(), (end - start) // PAGE_SIZE * 8, start // PAGE_SIZE * 8)
            # The top bit of an entry says that its page is resident.
            for pages in re.finditer(rb"[\x80-\xff]+", entries[7::8]):
                address = start + pages.start() * PAGE_SIZE
                yield name or "anonymous memory", address, os.pread(
                    memory.fileno(), len(pages[0]) * PAGE_SIZE, address
                )


def run_to_exit(command: list[str], standard_input: bytes) -> tuple[bytes, list[Stretch]]:
    """Returns the program's output, and what it held as it began to exit."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, env=ENVIRONMENT, preexec_fn=lambda: ptrace(TRACEME, 0)
    ) as program:
        assert program.stdin and program.stdout
        os.waitpid(program.pid, 0)
        ptrace(SETOPTIONS, program.pid, 0, OPTION_TRACEEXIT | OPTION_EXITKILL)
        program.stdin.write(standard_input)
        program.stdin.close()
        status = 0
        while status >> 16 != EVENT_EXIT:
            # A signal that stopped the program is passed on to it.
            ptrace(CONT, program.pid, 0, os.WSTOPSIG(status))
            status = os.waitpid(program.pid, 0)[1]
        held = [*registers(program.pid), *resident_memory(program.pid)]
        ptrace(CONT, program.pid)
        output = program.stdout.read()
    if program.returncode:
        raise subprocess.CalledProcessError(program.returncode, command)
    return output, held
