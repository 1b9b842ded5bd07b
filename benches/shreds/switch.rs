//! Measures the cost of entering a shred and leaving it.

use std::process::Command;

use linger_build_cache::Cache;
use linger_support::bench::ratios::{self, Rounds};
use linger_support::bench::{Result, output_of};
use tempfile::TempDir;

use crate::programs::compile;

const ROUNDS: usize = 21;

pub fn measure(cache: &Cache) -> Result<()> {
    let folder = TempDir::new()?;
    let mut program = Command::new(compile(cache, "switch", folder.path())?);
    let outputs = (0..ROUNDS).map(|_| output_of(&mut program));
    print_table(&outputs.collect::<Result<Vec<_>>>()?)
}

/// `outputs` are those of `switch.c`, one for each round.
pub fn print_table(outputs: &[String]) -> Result<()> {
    let mut rounds = <[Rounds; 3]>::default();
    for figures in outputs {
        for (rounds, figure) in rounds.iter_mut().zip(figures.split_whitespace()) {
            rounds.push(vec![figure.parse()?]);
        }
    }
    let titles = ["`getppid`", "A shred", "One whose pool has lost its key"];
    let columns = Vec::from_iter(titles.into_iter().zip(&rounds));
    println!("{}", ratios::table(&["In and out"], " ns", &columns));
    Ok(())
}
