//! What tracking costs: the same guest work in linger, and in the same QEMU without our patches.

mod baseline;
#[path = "../support/mod.rs"]
mod support;

use std::time::Duration;

use linger_emulator::Tracking;
use linger_guest_images::GuestSpec;
use support::Result;
use support::ratios::{self, Rounds};

const ROUNDS: usize = 3;
/// The last steps of `work.toml` but its snapshot.
const WORK: [&str; 3] = ["perl", "gzip", "sha256sum"];

fn main() -> Result<()> {
    let cache = support::open_cache()?;
    let scenario = support::scenario("benches/tracking/work.toml")?;
    let job = |tracking| support::job(&cache, &scenario, GuestSpec::default(), tracking);
    let (off, always) = (job(Tracking::Off)?, job(Tracking::Always)?);
    let unpatched = linger_qemu::baseline(&cache)?;
    let seconds = |times: &[Duration]| {
        let work = &times[times.len() - WORK.len()..];
        Vec::from_iter(work.iter().map(Duration::as_secs_f64))
    };

    // Interleaved, so that a change in the host's load hits all alike.
    let mut times = <[Rounds; 3]>::default();
    for round in 1..=ROUNDS {
        eprintln!("Round {round} of {ROUNDS}...");
        times[0].push(seconds(&baseline::time(&unpatched, &off.hardware)?));
        times[1].push(seconds(&support::play(&off, &cache)?.steps));
        let tracked = support::play(&always, &cache)?;
        if tracked.snapshots[0].rows.is_empty() {
            return Err("the secret was not tracked".into());
        }
        times[2].push(seconds(&tracked.steps));
    }
    let titles = ["unpatched QEMU", "--tracking off", "--tracking always"];
    let columns = Vec::from_iter(titles.into_iter().zip(&times));
    println!("{}", ratios::table(&WORK, " s", &columns));
    Ok(())
}
