//! Finds the function that asked for a release, which says more about a bug than `kfree` does.

use linger_records::{Frame, ReleaseKind};

const FREE_ROUTINES: &str = include_str!("free_routines.txt");
const KERNEL: &str = "vmlinux";
const C_LIBRARIES: [&str; 3] = ["/libc.so", "/ld-linux", "/ld-musl-"];

/// The index of the first frame that is not a part of the allocator, or of the last frame if all are.
/// For a program's memory, the kernel, the C library and its loader count as the allocator. In a script,
/// so does its interpreter.
pub fn freer_depth(stack: &[Frame], kind: ReleaseKind) -> usize {
    use ReleaseKind::{KernelStack, Pages, Slab, Vfree};
    let is_of_kernel = matches!(kind, Slab | Vfree | Pages | KernelStack);
    let is_system = |frame: &Frame| is_in_kernel(frame) || is_in_c_library(frame);
    let is_freer = |frame: &Frame| !is_free_routine(&frame.function);
    // The stack of a freed block starts in the allocator, whatever that is called.
    let start = usize::from(matches!(kind, ReleaseKind::Free | ReleaseKind::Realloc));
    let own = (start..stack.len())
        .find(|&at| is_freer(&stack[at]) && (is_of_kernel || !is_system(&stack[at])));
    let in_script = stack
        .iter()
        .position(|it| !is_of_kernel && it.is_own_script_line());
    let first = in_script
        .or(own)
        .or_else(|| stack.iter().position(is_freer));
    first.unwrap_or(stack.len().saturating_sub(1))
}

/// A module's frames do not count.
pub fn is_in_kernel(frame: &Frame) -> bool {
    frame.object == KERNEL
}

/// The dynamic loader counts as a part of the C library.
pub fn is_in_c_library(frame: &Frame) -> bool {
    C_LIBRARIES.iter().any(|it| frame.object.contains(it))
}

fn is_free_routine(function: &str) -> bool {
    let name = function.trim_start_matches('_');
    let name = name.strip_prefix("GI_").unwrap_or(name);
    let name = name.trim_start_matches('_');
    let is_named = |routine: &str| match routine.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => (name.strip_prefix(routine))
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '@', ' '])),
    };
    let lines = FREE_ROUTINES.lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(str::split_whitespace).any(is_named)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_allocator_is_passed_over_and_its_namesakes_are_not() {
        use ReleaseKind::{Free, Munmap, Slab};
        for (kind, stack, expected) in [
            (Free, "__GI___libc_free, free_login, main", "free_login"),
            (Free, "c:free, c:fclose, load, main", "load"),
            (
                Free,
                "c:free, operator delete(void*), Vault::lock",
                "Vault::lock",
            ),
            (Munmap, "k:vm_munmap, c:munmap, c:free, main", "main"),
            (Munmap, "l:_dl_unmap, c:dlclose, unload", "unload"),
            (Munmap, "k:vm_munmap, k:do_syscall_64", "vm_munmap"),
            (Slab, "k:kfree, k:tty_release, c:close, main", "tty_release"),
            (
                Slab,
                "k:__call_rcu_common.constprop.0, k:key_put",
                "key_put",
            ),
            (Free, "free", "free"),
            (Free, "pool_put, main", "main"),
        ] {
            let frame = |text: &str| {
                let (object, function) = match text.split_at(2) {
                    ("k:", function) => (KERNEL, function),
                    ("c:", function) => ("/usr/lib/libc.so.6", function),
                    ("l:", function) => ("/usr/lib/ld-linux-x86-64.so.2", function),
                    _ => ("/bin/vault", text),
                };
                Frame {
                    function: function.into(),
                    object: object.into(),
                    source: None,
                    is_inlined: false,
                    unresolved: None,
                    shape: None,
                }
            };
            let stack = Vec::from_iter(stack.split(", ").map(frame));
            assert_eq!(stack[freer_depth(&stack, kind)].function, expected);
        }
    }
}
