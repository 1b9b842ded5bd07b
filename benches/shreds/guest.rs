//! Counts the cost in guest instructions, which is exact and needs no protection keys on the host.

use std::fs;
use std::path::Path;
use std::process::Command;

use linger_build_cache::Cache;
use linger_scenario_format::Kernel;
use linger_support::bench::{self, Played, Result, output_of, ratios};
use tempfile::TempDir;

use crate::programs::{compile, roots};

const WORK: [&str; 4] = [
    "lighttpd, 2,000 logins, a connection each",
    "lighttpd, 2,000 logins on one connection",
    "minizip, 4 MB, compressed",
    "minizip, 4 MB, only encrypted",
];

pub fn measure(cache: &Cache) -> Result<()> {
    let [plain, patched] = roots(cache)?.map(|root| play(cache, &root));
    let (plain, patched) = (plain?, patched?);
    let columns = [
        ("Unchanged", &plain.instructions(1e6)),
        ("With shreds", &patched.instructions(1e6)),
    ];
    println!("{}\n", ratios::table(&WORK, "e6", &columns));
    crate::switch::print_table(&[patched.output])
}

fn play(cache: &Cache, root: &Path) -> Result<Played> {
    let folder = TempDir::new()?;
    let files = folder.path().join("files");
    output_of(Command::new("cp").arg("-r").arg(root).arg(&files))?;
    for program in ["log-in", "switch"] {
        compile(cache, program, &files.join("usr/bin"))?;
    }
    let path = folder.path().join("guest.toml");
    fs::write(&path, include_str!("guest.toml"))?;
    let job = bench::job(path, &bench::untracked(Kernel::Debian, &[]))?;
    bench::play(&job, cache)
}
