//! Counts the residue of `jvm-tls` with and without the agent. Runs are deterministic, so one is enough.

use linger_build_cache::Cache;
use linger_support::bench::{Result, linger};
use tempfile::TempDir;

pub fn count(_: &Cache) -> Result<()> {
    let folder = TempDir::new()?.keep();
    eprintln!("The runs go to {}/linger.db", folder.display());
    for collector in ["Serial", "G1"] {
        for (name, layers) in [("plain", ""), ("agent", "--layer jvm --layer heap")] {
            eprintln!("{collector}, {name}...");
            let line = format!(
                "check jvm-tls --name {collector}-{name} --append jvm.collector={collector} {layers}"
            );
            linger(&folder, &Vec::from_iter(line.split_whitespace()))?;
        }
    }
    println!(
        "{}",
        linger(&folder, &["query", "--", include_str!("keys.sql")])?
    );
    Ok(())
}
