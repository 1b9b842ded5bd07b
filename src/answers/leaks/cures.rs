//! The usual cure for each kind of leak.

use linger_queries::StoredFrame;

use super::Leak;

fn calls(frames: &[StoredFrame], names: &[&str]) -> bool {
    (frames.iter()).any(|frame| names.iter().any(|name| frame.function.contains(name)))
}

pub fn of(leak: &Leak) -> &'static str {
    by_writer(leak).unwrap_or_else(|| by_place(leak))
}

/// For copies that the program's own code did not ask for.
pub fn by_writer(leak: &Leak) -> Option<&'static str> {
    let wrote = |names: &[&str]| calls(&leak.written, names);
    let is_in = |file: &str| leak.written.iter().any(|it| it.object.contains(file));
    let saves_registers = leak
        .instruction
        .as_ref()
        .is_some_and(|it| it.contains("xsave"));
    let is_live = leak.row().state.as_deref() == Some("live");
    let is_in_pool = leak.row().holder.region.as_deref() == Some("s-pool");
    let binds_lazily = wrote(&["_dl_runtime_resolve"]) || saves_registers && is_in("/ld-");
    Some(match () {
        _ if is_in_pool && binds_lazily => {
            "lazy binding saved the registers on a stack that only a shred can reach; link with \
             `-Wl,-z,now`, or let that be with `--allow \"region = 's-pool'\"`"
        }
        _ if is_in_pool => {
            "only a shred can reach this; `--allow \"region = 's-pool'\"` checks the rest of the \
             program's memory"
        }
        _ if leak.is_in_java_heap() && is_live => {
            "the object is in use, or has not been collected yet; `Arrays.fill` an array when you \
             are done with it; a `String` is wiped only by a collection under `--layer jvm`"
        }
        _ if leak.is_in_java_heap() => {
            "the collector never wipes a place that it has emptied; `--layer jvm` loads an agent \
             that does"
        }
        _ if leak.row().holder.region.as_deref() == Some("native") => {
            "fill a direct buffer with zeros when you are done with it; `--layer heap` wipes what \
             the JVM frees"
        }
        _ if leak
            .written
            .iter()
            .any(|it| it.function.starts_with("runtime.")) =>
        {
            "`clear` a slice when you are done with it; but Go moves stacks and never wipes the old \
             ones, so there is no cure for a value that has been on one: keep the secret in a slice \
             from `syscall.Mmap`, and never copy it"
        }
        _ if ["/bash", "/dash", "/perl", "/ruby", "/node", "/php", "/lua"]
            .iter()
            .any(|it| is_in(it)) =>
        {
            "this interpreter never wipes its strings, and there is no cure for that; leave the \
             secret to a program that reads it by itself"
        }
        _ if leak.is_in_register() && wrote(&["std::rt::", "core::ops::"]) => {
            "clear the registers when the work is done: `_mm256_zeroall` from `core::arch` for the \
             vector ones, and `asm!` for the rest"
        }
        _ if leak.is_in_register() => {
            "clear the registers when the work is done: `_mm256_zeroall()` for the vector ones, and \
             `-fzero-call-used-regs=all` or the attribute `zero_call_used_regs` for the rest"
        }
        _ if wrote(&["sigframe", "setup_rt_frame", "arch_do_signal"]) => {
            "a signal saved the registers on the stack; block signals while they hold the secret, \
             and clear them before you unblock"
        }
        _ if binds_lazily => {
            "lazy binding saved the registers on the stack; link with `-Wl,-z,now`"
        }
        _ if wrote(&["copy_strings"]) => {
            "other processes can read this place too; take the secret from a file, a pipe or a \
             terminal, or else overwrite the string as soon as it has been used"
        }
        _ if wrote(&["_IO_file_", "_IO_new_file_", "_IO_default_"]) => {
            "stdio keeps a buffer of its own; use `read` and `write`, or call `setvbuf` with \
             `_IONBF` or with a buffer that you wipe"
        }
        _ if wrote(&["io::buffered::", "io::stdio::"]) => {
            "Rust's standard streams keep buffers that are never wiped; read and write through a \
             `File` that you make from the descriptor"
        }
        _ if is_in("python") => {
            "there is no cure for a `str` or `bytes`, which Python never wipes; `readinto` a \
             `bytearray` from an unbuffered file, never convert it, and overwrite it"
        }
        _ if calls(&leak.freed, &["realloc"]) => {
            "`realloc` moved the block and freed the old one as it was; reserve the full size \
             first, or allocate, copy, wipe and free by hand"
        }
        _ if wrote(&["wp_page_copy", "do_wp_page"]) => FORKED,
        _ => return None,
    })
}

const FORKED: &str = "a forked process has a copy of its own; wipe it in both, or keep the secret in \
                      pages that are marked with `madvise(MADV_WIPEONFORK)`";

fn by_place(leak: &Leak) -> &'static str {
    let row = leak.row();
    let is_rust = calls(&leak.written, &["std::rt::", "core::ops::"]);
    let is_lone_character =
        leak.rows.len() > 1 && leak.rows.iter().all(|it| it.positions.len() == 1);
    match (
        row.holder.region.as_deref().unwrap_or_default(),
        row.state.as_deref(),
    ) {
        _ if row
            .holder
            .pid
            .zip(leak.writer_pid)
            .is_some_and(|(holder, writer)| holder != writer) =>
        {
            FORKED
        }
        _ if leak.is_given_back() => {
            "the kernel does not wipe a page until it hands it out again, or for up to 5 s if it is \
             `secure`; wipe the memory before `free` or `munmap`, and in a child before it exits"
        }
        ("data", _) if leak.written.is_empty() && row.holder.path.is_some() => {
            "this is a mapping of a file that holds the secret; `munmap` it, or `read` the file into \
             a buffer that you wipe"
        }
        _ if is_lone_character => {
            "each character was left in a place of its own; wipe every event or cell that carried one"
        }
        _ if row.encoding.is_some() => {
            "this is the secret in another spelling; wipe the buffer that it was converted into too"
        }
        ("stack", _) if is_rust => {
            "a move copies a value and leaves the old place as it was; keep the secret in a `Box` \
             or `Vec` that you fill in place, and `zeroize` that"
        }
        ("stack", _) => {
            "wipe a variable with `explicit_bzero` before its function returns, as the optimiser \
             may remove a `memset` or a loop; what the compiler spilled has no name, so call a \
             function that wipes a large array on the stack afterwards"
        }
        _ if is_rust => "wrap the value in `zeroize::Zeroizing`, and do not clone it",
        (_, Some("freed" | "reused")) => {
            "wipe the block with `explicit_bzero` before it is freed; the optimiser may remove a \
             `memset` or a loop"
        }
        _ => "wipe it with `explicit_bzero` as soon as it has been used",
    }
}
