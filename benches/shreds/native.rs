//! Measures what shreds cost lighttpd and minizip, natively on the host.

use std::fs;
use std::process::Command;
use std::time::Instant;

use linger_build_cache::Cache;
use linger_support::bench::ratios::{self, Rounds};
use linger_support::bench::{self, Result, output_of};
use tempfile::TempDir;

use crate::programs::roots;
use crate::server::Server;

/// `work` is given the side (0 is unchanged, 1 is patched) and an index into `titles`.
fn compare(
    titles: &[&str],
    count: usize,
    mut work: impl FnMut(usize, usize) -> Result<()>,
) -> Result<()> {
    let mut rounds: [Rounds; 2] = [(); 2].map(|()| vec![Vec::new(); count]);
    for title in 0..titles.len() {
        bench::in_turns(&mut rounds, |side| {
            let start = Instant::now();
            work(side, title)?;
            Ok(start.elapsed().as_secs_f64() * 1e3)
        })?;
    }
    let columns = [("Unchanged", &rounds[0]), ("With shreds", &rounds[1])];
    println!("{}", ratios::table(titles, " ms", &columns));
    Ok(())
}

pub fn lighttpd(cache: &Cache) -> Result<()> {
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

pub fn minizip(cache: &Cache) -> Result<()> {
    let (roots, folder) = (roots(cache)?, TempDir::new()?);
    let data = fs::read(std::env::current_exe()?)?;
    fs::write(folder.path().join("data"), &data[..4 << 20])?;
    // `-p password` is the password itself to the unchanged program, and this file to the patched one.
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
