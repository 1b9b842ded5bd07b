//! What tracking costs. With no argument it runs every section; `-- NAME` runs one.

mod bochs;
mod foreign;
mod scaling;
mod scenarios;
#[path = "../support/mod.rs"]
mod support;
mod unpatched;
mod work;

use linger_build_cache::Cache;
use support::Result;

const ROUNDS: usize = 3;

type Section = fn(&Cache) -> Result<()>;
const SECTIONS: [(&str, Section); 4] = [
    ("work", work::against_qemu),
    ("scenarios", scenarios::against_qemu),
    ("scaling", scaling::times_ten),
    ("bochs", work::against_bochs),
];

fn main() -> Result<()> {
    let cache = support::open_cache()?;
    let wanted = std::env::args().skip(1).find(|it| !it.starts_with("--"));
    let is_wanted = |(name, _): &(&str, Section)| wanted.as_ref().is_none_or(|it| it == name);
    let sections = Vec::from_iter(SECTIONS.into_iter().filter(is_wanted));
    if sections.is_empty() {
        let names = SECTIONS.map(|(name, _)| name).join(", ");
        return Err(format!("the sections are {names}").into());
    }
    (sections.into_iter()).try_for_each(|(name, run)| {
        println!("\n## {name}\n");
        run(&cache)
    })
}
