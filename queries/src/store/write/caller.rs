//! Finds the function that asked for a copy, which says more about a bug than `memcpy` does.

use linger_records::Frame;

/// A function is a copy routine if its name is in this list, with or without a suffix,
/// as in `__memmove_avx_unaligned` and `memcpy_orig`.
const COPY_ROUTINES: &str = include_str!("copy_routines.txt");
/// Every function in a file whose path ends like one of these is a copy routine. Most are inlined
/// wrappers, whose names change from one version to the next.
const COPY_FILES: &str = include_str!("copy_files.txt");

/// The index of the first frame that is not a copy routine, or of the last frame if all are.
pub fn caller_depth(stack: &[Frame]) -> usize {
    let first = stack.iter().position(|it| !is_copy_code(it));
    first.unwrap_or(stack.len().saturating_sub(1))
}

pub fn is_copy_code(frame: &Frame) -> bool {
    let file = frame.source.as_ref().map_or("", |(file, _)| file);
    is_copy_routine(&frame.function) || words(COPY_FILES).any(|it| file.ends_with(it))
}

fn words(list: &str) -> impl Iterator<Item = &str> {
    let lines = list.lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(str::split_whitespace)
}

fn is_copy_routine(function: &str) -> bool {
    let name = function.trim_start_matches('_');
    let name = name.strip_prefix("GI_").unwrap_or(name);
    let name = name.trim_start_matches('_');
    words(COPY_ROUTINES)
        .filter_map(|routine| name.strip_prefix(routine))
        .any(|suffix| suffix.is_empty() || suffix.starts_with(['_', '.', '<', '(', '@']))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn caller(stack: &str) -> String {
        let frame = |text: &str| Frame {
            function: text.split('@').next().unwrap().into(),
            object: String::new(),
            source: text.split_once('@').map(|(_, file)| (file.into(), 1)),
            is_inlined: false,
            unresolved: None,
            shape: None,
        };
        let stack: Vec<_> = stack.split(' ').map(frame).collect();
        stack[caller_depth(&stack)].function.clone()
    }

    #[test]
    fn copy_routines_are_passed_over_and_their_namesakes_are_not() {
        for (stack, expected) in [
            ("__memmove_avx_unaligned __GI___strdup parse main", "parse"),
            ("memcpy apr_pstrdup ap_parse", "ap_parse"),
            ("rep_movs_alternative _copy_to_iter pipe_read", "pipe_read"),
            (
                "core::ptr::copy_nonoverlapping<u8> vault::open",
                "vault::open",
            ),
            ("insert_char memcpy main", "insert_char"),
            ("copy_process kernel_clone", "copy_process"),
            ("memcpy strdup", "strdup"),
            ("memcpy_orig _inline_copy_from_user keep", "keep"),
            ("any@./include/linux/fortify-string.h keep@keep.c", "keep"),
            ("any@lib/iov_iter.c pipe_write@fs/pipe.c", "pipe_write"),
            ("own@src/uaccess.h main", "own"),
        ] {
            assert_eq!(caller(stack), expected);
        }
    }
}
