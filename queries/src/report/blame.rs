//! Picks the line to change from a call stack.

use linger_records::is_in_library;

use crate::store::StoredFrame;

const C_LIBRARIES: [&str; 3] = ["/libc.so", "/ld-linux", "/ld-musl-"];
const SYSTEM_FOLDERS: [&str; 3] = ["/lib/", "/lib64/", "/usr/lib/"];
/// Parts of a path that mark a source file as a compiler's, a standard library's or a package's.
const FOREIGN_SOURCES: [&str; 10] = [
    "/usr/include/",
    "/usr/lib/",
    "/usr/local/go/",
    "/usr/share/",
    "/rustc/",
    "/.cargo/registry/",
    "/.rustup/",
    "/rust/deps/",
    "/sysdeps/",
    "/linger.h:",
];

/// `asker` is the function that asked for the copy or the release. For a program's memory, the line to
/// change is the program's own, even if the kernel or a library did the work.
pub fn frame_to_change<'a>(
    stack: &'a [StoredFrame],
    asker: Option<&str>,
    is_of_program: bool,
) -> Option<&'a StoredFrame> {
    let start = stack.iter().position(|it| Some(&*it.function) == asker);
    let callers = &stack[start.unwrap_or(0)..];
    let of_program = || {
        (stack.iter().find(|it| it.is_own_script_line()))
            .or_else(|| own_line(callers))
            .or_else(|| callers.iter().find(|it| is_beyond_libc(it)))
    };
    (is_of_program.then(of_program).flatten()).or(callers.first())
}

/// The innermost frame with a line of the program's own source.
pub fn own_line(stack: &[StoredFrame]) -> Option<&StoredFrame> {
    let is_own = |line: &str| {
        !line.ends_with(":0")
            && !is_in_library(line)
            && !FOREIGN_SOURCES.iter().any(|it| line.contains(it))
    };
    let compiled = |frame: &&StoredFrame| {
        is_beyond_libc(frame)
            && !SYSTEM_FOLDERS.iter().any(|it| frame.object.starts_with(it))
            && frame.source_line.as_deref().is_some_and(is_own)
    };
    (stack.iter().find(|it| it.is_own_script_line())).or_else(|| stack.iter().find(compiled))
}

/// The kernel's and its modules' names are no paths.
fn is_beyond_libc(frame: &StoredFrame) -> bool {
    frame.object.starts_with('/') && !C_LIBRARIES.iter().any(|it| frame.object.contains(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blamed(stack: &str, asker: &str, is_of_program: bool) -> String {
        let frame = |text: &str| {
            let mut parts = text.split(' ').map(str::to_owned);
            StoredFrame {
                function: parts.next().unwrap(),
                object: parts.next().unwrap(),
                source_line: parts.next(),
                inlined: false,
            }
        };
        let stack = Vec::from_iter(stack.split(", ").map(frame));
        let frame = frame_to_change(&stack, Some(asker), is_of_program);
        frame.unwrap().function.clone()
    }

    #[test]
    fn a_programs_copy_is_blamed_on_its_own_line_and_the_kernels_on_the_kernel() {
        let read = "copy vmlinux a.S:1, pipe_read vmlinux pipe.c:2, read /lib/libc.so.6 read.c:3";
        let stack = format!("{read}, BIO_read /usr/lib/libssl.so bio.c:4, load /a main.c:5");
        assert_eq!(blamed(&stack, "pipe_read", true), "load");
        assert_eq!(blamed(&stack, "pipe_read", false), "pipe_read");
        let stripped = format!("{read}, a+0x10 /a, a+0x20 /a");
        assert_eq!(blamed(&stripped, "pipe_read", true), "a+0x10");
        assert_eq!(blamed(read, "pipe_read", true), "pipe_read");
    }

    #[test]
    fn a_script_and_not_a_standard_header_is_blamed() {
        let script = "sv_set /usr/bin/perl sv.c:1, login [perl] login.pl:9";
        assert_eq!(blamed(script, "sv_set", true), "login");
        let inlined = "assign /a /usr/include/c++/14/string:7, main /a main.cc:5";
        assert_eq!(blamed(inlined, "assign", true), "main");
    }
}
