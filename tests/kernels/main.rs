//! Tests of the kernels that linger compiles, of their defences, and of users' own kernels.
//!
//! The tests that are not ignored compile only `secure`. `.ci/full` selects the tests that need
//! another kernel by the names of their modules, `stock_kernel` and `debug_kernels`.

mod bisect;
mod debug_kernels;
mod debugging;
mod kefence;
mod layers;
mod luks;
mod modules;
mod own;
mod real_machine;
mod series;
mod several_cpus;
mod stock_kernel;
mod submission;
mod suite;

use std::process::Command;

use linger_build_cache::Cache;
use linger_support::{Answer, ROOT, Site, linger_path};

fn cache() -> Cache {
    linger_support::cache(&linger_guest_images::KERNEL_HOST_PACKAGES)
}

/// Runs a script in the site, with `$LINGER` and `$ROOT` set, and returns its output.
#[track_caller]
fn shell(site: &Site, script: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(site.path(""));
    command.env("LINGER", linger_path()).env("ROOT", ROOT);
    Answer::of(&mut command).expect(0).stdout
}
