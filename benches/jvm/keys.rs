//! What `jvm-tls` leaves, with and without the agent. A run is exact, so each is played once.

use std::process::Command;

use linger_build_cache::Cache;
use tempfile::TempDir;

use crate::support::Result;

pub fn count(_: &Cache) -> Result<()> {
    let folder = TempDir::new()?.keep();
    let linger = |arguments: &[&str]| -> Result<String> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_linger"));
        let output = command.args(arguments).current_dir(&folder).output()?;
        let said = String::from_utf8([output.stdout, output.stderr].concat())?;
        match output.status.success() {
            true => Ok(said),
            false => Err(format!("{command:?}: {said}").into()),
        }
    };
    eprintln!("The runs go to {}/linger.db", folder.display());
    for collector in ["Serial", "G1"] {
        for (name, layers) in [("plain", ""), ("agent", "--layer jvm --layer heap")] {
            eprintln!("{collector}, {name}...");
            let line = format!(
                "check jvm-tls --name {collector}-{name} --append jvm.collector={collector} {layers}"
            );
            linger(&Vec::from_iter(line.split_whitespace()))?;
        }
    }
    println!("{}", linger(&["query", "--", include_str!("keys.sql")])?);
    Ok(())
}
