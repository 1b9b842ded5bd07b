//! Measures what it costs to look for material and for keys, on a password hash of two sizes.

use linger_build_cache::Cache;
use linger_emulator::Job;
use linger_pipeline::Settings;
use linger_scenario_format::script::Action;
use linger_support::bench::ratios::{self, Rounds};
use linger_support::bench::{self, Result};

use crate::ROUNDS;

const SIZES_MB: [u32; 2] = [25, 256];

fn with_size(job: &Job, megabytes: u32) -> Job {
    let mut job = job.clone();
    for step in &mut job.script.steps {
        if let Action::Exec(exec) = &mut step.action
            && let Some(kib) = exec.arguments.last_mut()
        {
            kib.bytes = (megabytes * 1_000_000 / 1024).to_string().into();
        }
    }
    job
}

pub fn argon2(megabytes: u32, cache: &Cache) -> Result<Job> {
    let job = bench::job("benches/tracking/material.toml", &Settings::default())?;
    // The first play may have to boot the guest.
    bench::play(&with_size(&job, 1), cache)?;
    Ok(with_size(&job, megabytes))
}

pub fn against_none(cache: &Cache) -> Result<()> {
    let mut sides: [Rounds; 2] = [(); 2].map(|()| vec![Vec::new(); ROUNDS]);
    for megabytes in SIZES_MB {
        let mut job = argon2(megabytes, cache)?;
        bench::in_turns(&mut sides, |side| {
            job.finds_material = side == 1;
            bench::cpu_seconds_of_plays(&job, cache)
        })?;
    }
    let titles = SIZES_MB.map(|it| format!("Argon2 over {it} MB"));
    let columns = [("CPU time without", &sides[0]), ("with", &sides[1])];
    let titles = titles.each_ref().map(String::as_str);
    println!("{}", ratios::table(&titles, " s", &columns));
    Ok(())
}
