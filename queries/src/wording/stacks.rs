//! Shortens a call stack to the functions that a user would know.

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
