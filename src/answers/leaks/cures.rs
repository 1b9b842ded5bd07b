//! The usual cure for each kind of leak.
//!
//! The first entry whose condition holds decides, so a specific entry must come before a general
//! one. To add a kind, add it to [`LeakKind`], to one of the two tables, and to the tests.

use linger_records::{Region, ReleaseKind, State};

use super::leak::Leak;
use super::location::Location;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeakKind {
    DependentRegisters,
    DependentStack,
    HiddenFlow,
    Dependent,
    PrivateFileCopy,
    LazyBindingInShred,
    ShredPool,
    LiveJavaObject,
    CollectedJavaObject,
    JvmNativeMemory,
    GoRuntime,
    Interpreter,
    RustRegisters,
    Registers,
    SignalFrame,
    LazyBinding,
    ArgumentsOrEnvironment,
    StdioBuffer,
    RustStreamBuffer,
    PythonObject,
    Realloc,
    CopyOnWrite,
    Untracked,
    UnmappedMemory,
    InheritedByFork,
    ReleasedPage,
    MappedFile,
    ScatteredCharacters,
    Encoded,
    RustStack,
    Stack,
    RustValue,
    FreedBlock,
    NotWiped,
}

pub struct Cure {
    pub kind: LeakKind,
    applies: fn(&Leak) -> bool,
    pub advice: &'static str,
}

pub fn of(leak: &Leak) -> &'static Cure {
    let by_location = || first_that_applies(BY_LOCATION, leak);
    by_mechanism(leak).or_else(by_location).unwrap_or(&FALLBACK)
}

pub fn by_mechanism(leak: &Leak) -> Option<&'static Cure> {
    first_that_applies(BY_MECHANISM, leak)
}

fn first_that_applies(cures: &'static [Cure], leak: &Leak) -> Option<&'static Cure> {
    cures.iter().find(|cure| (cure.applies)(leak))
}

const INTERPRETERS: &[&str] = &["/bash", "/dash", "/perl", "/ruby", "/node", "/php", "/lua"];

const FORK_ADVICE: &str = "a forked process has its own copy of the secret; wipe it in both \
    processes, or keep the secret in pages that are marked with `madvise(MADV_WIPEONFORK)`";

/// Copies that a runtime, a library or the kernel made on the program's behalf. A condition here
/// must look only at the leak's first row, because it also decides which rows form one leak.
const BY_MECHANISM: &[Cure] = &[
    Cure {
        kind: LeakKind::DependentRegisters,
        applies: |leak| leak.row().only_differs() && leak.location() == Location::Registers,
        advice: "a strict check counts whatever was computed from the secret; clear the registers \
                 when the work is done, with `_mm256_zeroall()` and `-fzero-call-used-regs=all`",
    },
    Cure {
        kind: LeakKind::HiddenFlow,
        applies: |leak| leak.row().only_differs() && !leak.has_history(),
        advice: "a strict check counts whatever depends on the secret, even through a branch or an \
                 address; wipe these bytes, or pass them to `linger_declare_public` if anyone may \
                 know them",
    },
    Cure {
        kind: LeakKind::DependentStack,
        applies: |leak| leak.row().only_differs() && leak.is_in(Region::Stack),
        advice: "a strict check counts whatever was computed from the secret; wipe the variables with \
                 `explicit_bzero`, and afterwards call a function that zeroes a large local array, \
                 to wipe what the compiler and the libraries left on the stack",
    },
    Cure {
        kind: LeakKind::Dependent,
        applies: |leak| leak.row().only_differs(),
        advice: "a strict check counts whatever was computed from the secret; wipe these bytes with \
                 `explicit_bzero` once they have been used, or pass them to `linger_declare_public` \
                 if anyone may know them",
    },
    Cure {
        kind: LeakKind::PrivateFileCopy,
        applies: |leak| leak.is_copy_of_file,
        advice: "a write to a private mapping of a file made the kernel copy the page, with the \
                 secret in it; wipe the copy before `munmap` or exit, or `read` the file into a \
                 buffer that you wipe",
    },
    Cure {
        kind: LeakKind::LazyBindingInShred,
        applies: |leak| leak.is_in(Region::Pool) && leak.was_written_by_lazy_binding(),
        advice: "lazy binding saved the registers on a stack that only a shred can reach; link with \
                 `-Wl,-z,now`, or accept this copy with `--allow \"region = 's-pool'\"`",
    },
    Cure {
        kind: LeakKind::ShredPool,
        applies: |leak| leak.is_in(Region::Pool),
        advice: "only a shred can reach this memory; add `--allow \"region = 's-pool'\"` to check \
                 just the rest of the program's memory",
    },
    Cure {
        kind: LeakKind::LiveJavaObject,
        applies: |leak| leak.is_in_java_heap() && leak.has_state(State::Live),
        advice: "the object is in use, or has not been collected yet; clear an array with \
                 `Arrays.fill` when you are done with it; a `String` cannot be cleared, so it is \
                 wiped only when it is collected under `--layer jvm`",
    },
    Cure {
        kind: LeakKind::CollectedJavaObject,
        applies: Leak::is_in_java_heap,
        advice: "the garbage collector does not wipe an object that it has moved or freed; \
                 `--layer jvm` loads an agent that does",
    },
    Cure {
        kind: LeakKind::JvmNativeMemory,
        applies: |leak| leak.is_in(Region::Native),
        advice: "fill a direct buffer with zeros when you are done with it; `--layer heap` wipes \
                 the native memory that the JVM frees",
    },
    Cure {
        kind: LeakKind::GoRuntime,
        applies: Leak::was_written_by_go,
        advice: "wipe a slice with `clear` when you are done with it; Go moves stacks without wiping \
                 the old ones, so there is no cure for a value that has been on a stack: keep the \
                 secret in a slice from `syscall.Mmap`, and never copy it",
    },
    Cure {
        kind: LeakKind::Interpreter,
        applies: |leak| leak.was_written_in(INTERPRETERS),
        advice: "this interpreter never wipes its strings, and a script cannot make it do so; keep \
                 the secret out of the script, and let the program that needs it read it directly",
    },
    Cure {
        kind: LeakKind::RustRegisters,
        applies: |leak| leak.location() == Location::Registers && leak.was_written_by_rust(),
        advice: "clear the registers when the work is done: use `_mm256_zeroall` from `core::arch` \
                 for the vector registers, and `asm!` for the others",
    },
    Cure {
        kind: LeakKind::Registers,
        applies: |leak| leak.location() == Location::Registers,
        advice: "clear the registers when the work is done: use `_mm256_zeroall()` for the vector \
                 registers, and `-fzero-call-used-regs=all` or the attribute `zero_call_used_regs` \
                 for the others",
    },
    Cure {
        kind: LeakKind::SignalFrame,
        applies: |leak| leak.was_written_by(&["sigframe", "setup_rt_frame", "arch_do_signal"]),
        advice: "the kernel saved the registers on the stack to deliver a signal; block signals \
                 while the registers hold the secret, and clear the registers before you unblock \
                 the signals",
    },
    Cure {
        kind: LeakKind::LazyBinding,
        applies: Leak::was_written_by_lazy_binding,
        advice: "the dynamic loader saved the registers on the stack during lazy binding; link with \
                 `-Wl,-z,now`",
    },
    Cure {
        kind: LeakKind::ArgumentsOrEnvironment,
        applies: |leak| leak.was_written_by(&["copy_strings"]),
        advice: "other processes can read a program's arguments and environment too; read the secret \
                 from a file, a pipe or a terminal instead, or overwrite the string as soon as it \
                 has been used",
    },
    Cure {
        kind: LeakKind::StdioBuffer,
        applies: |leak| leak.was_written_by(&["_IO_file_", "_IO_new_file_", "_IO_default_"]),
        advice: "stdio keeps a copy in its own buffer; use `read` and `write`, or call `setvbuf` with \
                 `_IONBF` or with a buffer that you wipe",
    },
    Cure {
        kind: LeakKind::RustStreamBuffer,
        applies: |leak| leak.was_written_by(&["io::buffered::", "io::stdio::"]),
        advice: "Rust's standard streams keep buffers that are never wiped; read and write through a \
                 `File` that you make from the file descriptor",
    },
    Cure {
        kind: LeakKind::PythonObject,
        applies: |leak| leak.was_written_in(&["python"]),
        advice: "there is no cure for a `str` or `bytes`, which Python never wipes; use `readinto` to \
                 read from an unbuffered file into a `bytearray`, never convert that to another \
                 type, and overwrite it when you are done",
    },
    Cure {
        kind: LeakKind::Realloc,
        applies: |leak| {
            leak.was_freed_by(&["realloc"]) || leak.was_released_by(&[ReleaseKind::Realloc])
        },
        advice: "`realloc` moved the block and freed the old one without wiping it; reserve the full \
                 size first, or allocate, copy, wipe and free by hand",
    },
    Cure {
        kind: LeakKind::CopyOnWrite,
        applies: |leak| leak.was_written_by(&["wp_page_copy", "do_wp_page"]),
        advice: FORK_ADVICE,
    },
];

/// Copies that the program's own code made, for which the cure depends on where they are.
const BY_LOCATION: &[Cure] = &[
    Cure {
        kind: LeakKind::Untracked,
        applies: |leak| !leak.row().tracked,
        advice: "the secret got here in a way that taint cannot follow, such as through branches; \
                 find the code that fills this address, and wipe its copy with `explicit_bzero`",
    },
    Cure {
        kind: LeakKind::UnmappedMemory,
        applies: |leak| {
            leak.was_released_by(&[ReleaseKind::Munmap, ReleaseKind::Brk, ReleaseKind::Madvise])
        },
        advice: "the kernel does not wipe a page that it gets back until it reuses it; wipe the \
                 memory with `explicit_bzero` before you give it back",
    },
    Cure {
        kind: LeakKind::InheritedByFork,
        applies: Leak::was_written_by_another_process,
        advice: FORK_ADVICE,
    },
    Cure {
        kind: LeakKind::ReleasedPage,
        applies: |leak| leak.location() == Location::ReleasedPage,
        advice: "the kernel does not wipe a freed page until it reuses it, and even the kernel \
                 `secure` takes up to 5 s; wipe the memory before `free` or `munmap`, and before a \
                 child process exits",
    },
    Cure {
        kind: LeakKind::MappedFile,
        applies: |leak| {
            let is_from_device = leak.has_history() && leak.written.is_empty();
            leak.is_in(Region::Data) && is_from_device && leak.row().holder.path.is_some()
        },
        advice: "this is a mapping of a file that holds the secret; `munmap` it, or `read` the file \
                 into a buffer that you wipe",
    },
    Cure {
        kind: LeakKind::ScatteredCharacters,
        applies: Leak::is_scattered_characters,
        advice: "each character was left in a place of its own; wipe every structure that held a \
                 character, such as a key event or a screen cell",
    },
    Cure {
        kind: LeakKind::Encoded,
        applies: |leak| leak.row().encoding.is_some(),
        advice: "this is the secret in another spelling (encoding); also wipe the buffer that \
                 received the converted copy",
    },
    Cure {
        kind: LeakKind::RustStack,
        applies: |leak| leak.is_in(Region::Stack) && leak.was_written_by_rust(),
        advice: "a move copies a value and does not wipe the original; keep the secret in a `Box` or \
                 `Vec` that you fill in place, and `zeroize` that",
    },
    Cure {
        kind: LeakKind::Stack,
        applies: |leak| leak.is_in(Region::Stack),
        advice: "wipe a variable with `explicit_bzero` before its function returns, as the optimiser \
                 may remove a `memset` or a loop; registers that the compiler spilled have no \
                 variable, so to wipe those, afterwards call a function that zeroes a large local array",
    },
    Cure {
        kind: LeakKind::RustValue,
        applies: Leak::was_written_by_rust,
        advice: "wrap the value in `zeroize::Zeroizing`, and do not clone it",
    },
    Cure {
        kind: LeakKind::FreedBlock,
        applies: |leak| {
            leak.release.is_some() || leak.has_state(State::Freed) || leak.has_state(State::Reused)
        },
        advice: "wipe the block with `explicit_bzero` before it is freed; the optimiser may remove a \
                 `memset` or a loop",
    },
];

const FALLBACK: Cure = Cure {
    kind: LeakKind::NotWiped,
    applies: |_| true,
    advice: "wipe this copy with `explicit_bzero` as soon as it has been used",
};

#[cfg(test)]
mod tests;
