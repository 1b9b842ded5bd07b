//! Shortens a call stack to the functions that a user would know.

use crate::StoredFrame;

/// The functions through which the C, Rust and Go runtimes call `main`.
const RUNTIME: [&str; 4] = [
    "__libc_start_",
    "libc_start_main_stage2",
    "__rust_begin_short_backtrace",
    "runtime.main",
];

/// Whether the function and its callers only start the program.
pub fn starts_program(function: &str) -> bool {
    RUNTIME.iter().any(|it| function.contains(it))
}

/// Joins functions, innermost first. If there are more than `shown`, a library's name stands for
/// each series of its unnamed functions, and then the middle is left out. The outer functions stay,
/// since they are the program's own.
pub fn short_stack(mut functions: Vec<&str>, shown: usize) -> String {
    if functions.len() > shown {
        for function in &mut functions {
            *function = function.split_once("+0x").map_or(*function, |it| it.0);
        }
        functions.dedup();
    }
    if functions.len() > shown {
        let middle = shown / 2..functions.len() - shown / 2;
        functions.splice(middle, ["..."]);
    }
    functions.join(" < ")
}

/// Joins a stack's functions, innermost first, so that the program's own are among them however deep
/// they lie. Of a long stack it keeps the innermost few, the function through which each library or the
/// kernel was entered, and the first and last of the program's and its scripts' frames.
pub fn stack_down_to_program(frames: &[StoredFrame]) -> String {
    const WHOLE: usize = 12;
    const INNERMOST: usize = 8;
    const OWN_AT_EACH_END: usize = 6;
    let end = frames.iter().rposition(|it| starts_program(&it.function));
    let end = end.map(|last| {
        frames[..last]
            .iter()
            .rposition(|it| it.function == "main")
            .map_or(last, |it| it + 1)
    });
    let frames = &frames[..end
        .filter(|&it| it > 0 && frames.len() > WHOLE)
        .unwrap_or(frames.len())];
    let is_program = |it: &str| it.starts_with('/') && !it.ends_with(".so") && !it.contains(".so.");
    let is_script = |it: &str| it.starts_with('[') && !["[anon]", "[vdso]"].contains(&it);
    let mut own = Vec::new();
    for is_of_kind in [&is_program as &dyn Fn(&str) -> bool, &is_script] {
        let all = Vec::from_iter((0..frames.len()).filter(|&at| is_of_kind(&frames[at].object)));
        own.extend(
            all.iter()
                .take(OWN_AT_EACH_END)
                .chain(all.iter().rev().take(OWN_AT_EACH_END)),
        );
    }
    let is_shown = |at: usize| {
        let is_entry = frames
            .get(at + 1)
            .is_none_or(|it| it.object != frames[at].object);
        // A library that the program has called may well be the user's own.
        let follows_library = at > 0
            && frames[at - 1].object != frames[at].object
            && frames[at].source_line.is_some();
        frames.len() <= WHOLE || at < INNERMOST || is_entry || follows_library || own.contains(&at)
    };
    let mut functions =
        Vec::from_iter((0..frames.len()).map(|at| is_shown(at).then_some(&*frames[at].function)));
    functions.dedup_by(|a, b| a.is_none() && b.is_none());
    Vec::from_iter(functions.into_iter().map(|it| it.unwrap_or("..."))).join(" < ")
}

/// Shortens a stack that is stored as text, and leaves out every function that has no name.
pub fn named_functions(stack: &str, shown: usize) -> String {
    let own = stack.split(" < ").take_while(|it| !starts_program(it));
    let named = Vec::from_iter(own.filter(|it| !it.contains("+0x")));
    match named.is_empty() {
        true => short_stack(stack.split(" < ").collect(), shown),
        false => short_stack(named, shown),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deep_stack_reaches_the_program_and_its_script() {
        let series = |name: &'static str, object: &'static str, count| {
            (0..count).map(move |at| StoredFrame {
                function: format!("{name}{at}"),
                object: object.into(),
                source_line: None,
                inlined: false,
            })
        };
        let frames = (series("k", "vmlinux", 20).chain(series("ssl", "/lib/libssl.so.3", 20)))
            .chain(series("py", "[python]", 1))
            .chain(series("own", "/bin/vault", 2))
            .chain(series("__libc_start_", "/lib/libc.so.6", 1));
        assert_eq!(
            stack_down_to_program(&Vec::from_iter(frames)),
            "k0 < k1 < k2 < k3 < k4 < k5 < k6 < k7 < ... < k19 < ... < ssl19 < py0 < own0 < own1"
        );
    }

    #[test]
    fn a_long_stack_keeps_its_ends_and_folds_unnamed_functions() {
        let short = |shown| short_stack(vec!["a", "z.so+0x1", "z.so+0x2", "b", "main"], shown);
        assert_eq!(short(5), "a < z.so+0x1 < z.so+0x2 < b < main");
        assert_eq!(short(4), "a < z.so < b < main");
        assert_eq!(short(2), "a < ... < main");
    }

    #[test]
    fn a_stored_stack_keeps_its_unnamed_functions_only_if_it_has_no_others() {
        let stack = "z.so+0x1 < derive < main < libc.so.6+0x2 < __libc_start_main < _start";
        assert_eq!(named_functions(stack, 6), "derive < main");
        assert_eq!(named_functions("a.out+0x1", 6), "a.out+0x1");
    }
}
