//! Checks the shadow rules against what the ops really do, with no QEMU.

mod arithmetic;
mod builder;
mod interpreter;
mod policy;
mod programs;
mod shuffles;
mod single_ops;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
