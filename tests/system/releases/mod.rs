//! Tests the releases that are recorded: the moments when memory is given back with a secret in it.

mod file_copies;
mod kernel;
mod user;

use linger_support::Site;

/// Describes each release that `condition` selects by its kind, the first of `functions` that is on
/// its stack, its region and the number of the secret's bytes. The list is in order of time.
fn releases(site: &Site, functions: &str, condition: &str) -> Vec<String> {
    let stacks = format!("SELECT freed_by FROM releases WHERE {condition} ORDER BY guest_ns, id");
    let facts = stacks.replacen("freed_by", "concat_ws(' ', kind, region, secret_bytes)", 1);
    let both = site
        .column::<String>(&stacks)
        .into_iter()
        .zip(site.column::<String>(&facts));
    both.map(|(stack, facts)| {
        let is_listed = |frame: &&str| functions.split_whitespace().any(|it| it == *frame);
        format!(
            "{}: {facts}",
            stack.split(" < ").find(is_listed).unwrap_or(&stack)
        )
    })
    .collect()
}

/// The names of the functions that a C file declares with its macro `CASE`.
fn cases(source: &str) -> String {
    let declarations = source.lines().filter_map(|line| line.strip_prefix("CASE "));
    Vec::from_iter(declarations.filter_map(|it| Some(it.split_once('(')?.0))).join(" ")
}
