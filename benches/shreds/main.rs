//! What shreds cost, on the host itself, which needs protection keys. `-- NAME` runs one section.

#[path = "../../tests/system/shreds/examples.rs"]
mod examples;
mod server;
#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use linger_build_cache::{Cache, ensure_host_packages_and};
use linger_guest_images::layers::shreds;
use server::Server;
use support::ratios::{self, Rounds};
use support::{Result, output_of};
use tempfile::TempDir;

fn main() -> Result<()> {
    ensure_host_packages_and(&examples::HOST_PACKAGES, |_| false)?;
    support::run_sections(&[
        ("switch", switch),
        ("lighttpd", lighttpd),
        ("minizip", minizip),
    ])
}

fn switch(cache: &Cache) -> Result<()> {
    let folder = TempDir::new()?;
    let program = folder.path().join("switch");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/shreds/switch.c");
    let mut build = Command::new(shreds::compiler(cache)?);
    output_of(
        build
            .args(["-O2", "-Wall", "-Werror", source, "-o"])
            .arg(&program),
    )?;
    let mut rounds = <[Rounds; 3]>::default();
    for _ in 0..21 {
        let figures = output_of(&mut Command::new(&program))?;
        for (rounds, figure) in rounds.iter_mut().zip(figures.split_whitespace()) {
            rounds.push(vec![figure.parse()?]);
        }
    }
    let titles = ["`getppid`", "A shred", "One whose pool has lost its key"];
    let columns = Vec::from_iter(titles.into_iter().zip(&rounds));
    println!("{}", ratios::table(&["In and out"], " ns", &columns));
    Ok(())
}

fn roots(cache: &Cache) -> Result<[PathBuf; 2]> {
    let folder = examples::build(cache)?;
    Ok(["plain", "patched"].map(|it| folder.join(it)))
}

/// `work` is given the side and the index of a title.
fn compare(
    titles: &[&str],
    count: usize,
    mut work: impl FnMut(usize, usize) -> Result<()>,
) -> Result<()> {
    let mut rounds: [Rounds; 2] = [(); 2].map(|()| vec![Vec::new(); count]);
    for title in 0..titles.len() {
        support::in_turns(&mut rounds, |side| {
            let start = Instant::now();
            work(side, title)?;
            Ok(start.elapsed().as_secs_f64() * 1e3)
        })?;
    }
    let columns = [("Unchanged", &rounds[0]), ("With shreds", &rounds[1])];
    println!("{}", ratios::table(titles, " ms", &columns));
    Ok(())
}

fn lighttpd(cache: &Cache) -> Result<()> {
    let [plain, patched] = roots(cache)?;
    let servers = [Server::start(&plain)?, Server::start(&patched)?];
    let titles = [
        "100 logins, a connection each",
        "100 logins on one connection",
    ];
    compare(&titles, 301, |side, title| match title {
        0 => (0..100).try_for_each(|_| servers[side].log_in(1)),
        _ => servers[side].log_in(100),
    })
}

fn minizip(cache: &Cache) -> Result<()> {
    let (roots, folder) = (roots(cache)?, TempDir::new()?);
    let data = fs::read(std::env::current_exe()?)?;
    fs::write(folder.path().join("data"), &data[..4 << 20])?;
    // The unchanged program takes the word itself, and the patched one this file.
    fs::write(folder.path().join("password"), "password")?;
    compare(
        &["4 MiB, compressed", "4 MiB, only encrypted"],
        61,
        |side, title| {
            let mut zip = Command::new(roots[side].join("usr/bin/minizip"));
            zip.args([
                "-o",
                ["-6", "-0"][title],
                "-p",
                "password",
                "data.zip",
                "data",
            ]);
            output_of(zip.current_dir(&folder)).map(drop)
        },
    )
}
