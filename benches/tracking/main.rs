//! What tracking costs: the same guest work in linger, and in the same QEMU without our patches.

mod baseline;
mod ratios;
mod tracked;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use linger_build_cache::{Cache, Progress};
use linger_emulator::{Hardware, Tracking};
use linger_guest_images::GuestSpec;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: usize = 3;

/// Names and commands. The script says what each does.
const WORK: [(&str, &str); 3] = [
    ("perl", "work perl"),
    ("gzip", "work gzip"),
    ("sha256sum", "work sha256sum"),
];
/// Defines `work`, and reads its input into the page cache.
const PREPARE: &str = include_str!("work.sh");

fn main() -> Result<()> {
    linger_emulator::serve_if_child();
    linger_build_cache::ensure_host_packages(|_| false)?;
    let cache = Cache::open(Arc::new(|event| {
        if let Progress::Started { stage } = event {
            eprintln!("{stage}...");
        }
    }))?;
    let hardware = hardware(&cache)?;
    let (library, unpatched) = (
        linger_qemu::library(&cache)?,
        linger_qemu::baseline(&cache)?,
    );

    // Interleaved, so that a change in the host's load hits all alike.
    let mut times: [Vec<Vec<Duration>>; 3] = Default::default();
    for round in 1..=ROUNDS {
        eprintln!("Round {round} of {ROUNDS}...");
        times[0].push(baseline::time(&unpatched, &hardware)?);
        times[1].push(tracked::time(&library, &hardware, Tracking::Off)?);
        times[2].push(tracked::time(&library, &hardware, Tracking::Always)?);
    }
    let [unpatched, off, always] = &times;
    let columns = [("--tracking off", &off[..]), ("--tracking always", always)];
    println!(
        "{}",
        ratios::table(&WORK.map(|(name, _)| name), unpatched, &columns)
    );
    Ok(())
}

fn hardware(cache: &Cache) -> Result<Hardware> {
    let guest = linger_guest_images::build(cache, &GuestSpec::default())?;
    Ok(Hardware {
        firmware: linger_qemu::firmware(cache)?,
        kernel: guest.kernel,
        vmlinux: guest.vmlinux,
        initramfs: guest.initramfs,
        kernel_args: guest.kernel_args,
        root_disk: guest.root_disk,
        run_disk: linger_guest_images::run_disk(&[])?,
        memory_mib: 256,
        swap_mib: 0,
        scratch_disk_mib: 0,
    })
}
