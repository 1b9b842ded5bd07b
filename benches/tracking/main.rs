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
/// The steps of `work.toml` that are timed, and their titles.
const WORK: [(usize, &str); 13] = [
    (2, "Perl"),
    (3, "gzip"),
    (4, "compile job"),
    (5, "sha256sum"),
    (6, "Perl, near"),
    (7, "gzip, near"),
    (8, "compile job, near"),
    (9, "sha256sum, near"),
    (10, "in and out"),
    (12, "memcpy, tainted"),
    (13, "gzip, tainted"),
    (14, "AES, tainted"),
    (15, "SHA-256, tainted"),
];
/// The size of `/run/tainted`.
const TAINTED_BYTES: u64 = 2 << 20;
const MODES: [(&str, Tracking); 3] = [
    ("off", Tracking::Off),
    ("elastic", Tracking::Elastic),
    ("always", Tracking::Always),
];

fn main() -> Result<()> {
    let cache = support::open_cache()?;
    let scenario = support::scenario("benches/tracking/work.toml")?;
    let mut job = support::job(&cache, &scenario, GuestSpec::default(), Tracking::Off)?;
    let qemu = linger_qemu::baseline(&cache)?;
    let seconds = |times: &[Duration]| WORK.map(|(step, _)| times[step].as_secs_f64()).to_vec();

    // Interleaved, so that a change in the host's load hits all alike.
    let (mut unpatched, mut times) = (Rounds::new(), <[Rounds; 3]>::default());
    for round in 1..=ROUNDS {
        eprintln!("Round {round} of {ROUNDS}...");
        unpatched.push(seconds(&baseline::time(&qemu, &job.hardware, &scenario)?));
        for ((_, tracking), times) in MODES.into_iter().zip(&mut times) {
            job.tracking = tracking;
            let played = support::play(&job, &cache)?;
            let tainted: u64 = played.snapshots[0].rows.iter().map(|row| row.length).sum();
            if tracking != Tracking::Off && tainted < TAINTED_BYTES {
                return Err(format!("only {tainted} bytes were tainted").into());
            }
            times.push(seconds(&played.steps));
        }
    }
    let mut columns = vec![("unpatched QEMU", &unpatched)];
    columns.extend(MODES.map(|(title, _)| title).into_iter().zip(&times));
    let titles = WORK.map(|(_, title)| title);
    println!("{}", ratios::table(&titles, " s", &columns));
    Ok(())
}
