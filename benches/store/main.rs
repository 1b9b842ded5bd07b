//! Measures how much queries about one run slow down in a store of a million rows.

use std::error::Error;
use std::process::{Command, Stdio};
use std::time::Instant;

use linger_queries::NamedQuery;
use linger_records::{Findings, Row};
use linger_support::bench::ratios::{self, Rounds};
use linger_support::made_up::{self, TempStore};

const ROUNDS: usize = 9;
const RUNS: usize = 500;
/// The number of rows in each of a run's two snapshots.
const ROWS: u32 = 1000;

fn findings() -> Findings {
    let address = |flow: u32| u64::from(flow) << 12;
    let row = |flow: u32| Row {
        flows: vec![flow],
        ..made_up::copy(address(flow), Some("server"))
    };
    let rows = Vec::from_iter((1..=ROWS).map(row));
    let stores = (1..=ROWS).map(|flow| made_up::store_by("server", 0, 0, address(flow)));
    Findings {
        stacks: vec![made_up::stack("memcpy parse main")],
        flows: [made_up::arrival()].into_iter().chain(stores).collect(),
        ..made_up::findings(rows.clone(), rows)
    }
}

fn milliseconds(folder: &TempStore, command: &str) -> Result<f64, Box<dyn Error>> {
    let start = Instant::now();
    let status = Command::new(env!("CARGO_BIN_EXE_linger"))
        .args(command.split(' '))
        .arg("--store")
        .arg(&folder.store)
        .stdout(Stdio::null())
        .status()?;
    match status.success() {
        true => Ok(start.elapsed().as_secs_f64() * 1e3),
        false => Err(format!("linger {command} failed").into()),
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let (findings, scenario) = (findings(), made_up::scenario(""));
    let folders = [TempStore::with_run(&findings), TempStore::empty()];
    for _ in 0..RUNS {
        folders[1].save(&made_up::new_run(&scenario, &findings));
    }

    let named = (NamedQuery::ALL.iter()).map(|query| format!("query --named {}", query.name));
    let commands = Vec::from_iter(["where".to_owned()].into_iter().chain(named));
    let commands = Vec::from_iter(commands.iter().map(String::as_str));
    let mut times = <[Rounds; 2]>::default();
    for _ in 0..ROUNDS {
        for (folder, times) in folders.iter().zip(&mut times) {
            let round = commands.iter().map(|command| milliseconds(folder, command));
            times.push(round.collect::<Result<_, _>>()?);
        }
    }
    let columns = [("one run", &times[0]), ("a million rows", &times[1])];
    println!("{}", ratios::table(&commands, " ms", &columns));
    Ok(())
}
