//! Sorts the instructions that Capstone finds into those that the catalogue covers, and the rest.

use std::collections::{BTreeMap, BTreeSet};

use capstone::arch::BuildsCapstone;
use capstone::arch::x86::ArchMode;
use capstone::{Capstone, Insn};
use linger_support::Site;

use crate::catalogue::{Form, Group};
use crate::guest::{Experiment, Trap};
use crate::plan;

const PRIVILEGED: &str = include_str!("privileged.txt");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Covered,
    /// Listed in `privileged.txt`, and the guest refused every sample.
    Privileged,
    /// Every sample raised `#UD` in the guest.
    NotOffered,
    Uncovered,
}

/// How finely instructions are distinguished.
#[derive(Clone, Copy)]
pub enum Grain {
    Mnemonic,
    /// Also whether it has a memory operand, which a name shows as `[]`.
    MnemonicAndMemory,
}

pub struct Census {
    capstone: Capstone,
    grain: Grain,
    /// For each name, one sample encoding for each distinct sequence of first bytes.
    samples: BTreeMap<String, BTreeMap<Vec<u8>, Vec<u8>>>,
}

impl Grain {
    /// The name, without prefixes such as `lock`. Returns `None` for a byte that Capstone skipped.
    fn name(self, instruction: &Insn) -> Option<String> {
        let mnemonic = instruction.mnemonic()?.rsplit(' ').next()?;
        let shows_memory =
            matches!(self, Self::MnemonicAndMemory) && instruction.op_str()?.contains('[');
        (mnemonic != ".byte").then(|| [mnemonic, if shows_memory { "[]" } else { "" }].concat())
    }
}

impl Census {
    pub fn new(grain: Grain) -> Self {
        let mut capstone = Capstone::new()
            .x86()
            .mode(ArchMode::Mode64)
            .build()
            .unwrap();
        capstone.set_skipdata(true).unwrap();
        Self {
            capstone,
            grain,
            samples: BTreeMap::new(),
        }
    }

    /// Decodes up to `limit` instructions from the start on, data or not, and returns their names.
    pub fn add(&mut self, mut code: &[u8], mut limit: usize) -> BTreeSet<String> {
        const BATCH: usize = 1024;
        let mut names = BTreeSet::new();
        while limit > 0 && !code.is_empty() {
            let batch = self.capstone.disasm_count(code, 0, limit.min(BATCH));
            let batch = batch.unwrap();
            limit -= batch.len();
            for instruction in batch.iter() {
                let bytes = instruction.bytes();
                code = &code[bytes.len()..];
                if let Some(name) = self.grain.name(instruction) {
                    let start = &bytes[..bytes.len().min(3)];
                    names.insert(name.clone());
                    let samples = self.samples.entry(name).or_default();
                    if !samples.contains_key(start) {
                        samples.insert(start.to_vec(), bytes.to_vec());
                    }
                }
            }
        }
        names
    }

    /// Runs what the catalogue lacks in the guest, to see whether user code can use it.
    pub fn standings(&self, catalogue: &[Group]) -> BTreeMap<String, Standing> {
        let covered = covered(self.grain, catalogue);
        let state = &pointing_at_memory().states()[0];
        let mut experiment = Experiment::default();
        for (_, samples) in self.samples.iter().filter(|it| !covered.contains(it.0)) {
            for sample in samples.values() {
                experiment.add(&plan::frame(sample), state, &[]);
            }
        }
        let mut report = experiment.run(Site::new(), None);

        let standings = self.samples.iter().map(|(name, samples)| {
            if covered.contains(name) {
                return (name.clone(), Standing::Covered);
            }
            let traps: BTreeSet<_> = samples.values().map(|_| report.next_case().1).collect();
            let only = |allowed: &[Trap]| {
                (traps.iter()).all(|trap| trap.is_some_and(|it| allowed.contains(&it)))
            };
            let standing = if is_privileged(name) && only(&[Trap::Undefined, Trap::Forbidden]) {
                Standing::Privileged
            } else if only(&[Trap::Undefined]) {
                Standing::NotOffered
            } else {
                Standing::Uncovered
            };
            (name.clone(), standing)
        });
        standings.collect()
    }
}

fn pointing_at_memory() -> Form {
    Form::new("", "values=zeros rax=M rbx=M rbp=M rsi=M rdi=M")
}

fn is_privileged(name: &str) -> bool {
    let lines = PRIVILEGED.lines().filter(|line| !line.starts_with('#'));
    (lines.flat_map(str::split_whitespace)).any(|listed| listed == name.trim_end_matches("[]"))
}

fn covered(grain: Grain, catalogue: &[Group]) -> BTreeSet<String> {
    let (mut census, mut names) = (Census::new(grain), BTreeSet::new());
    for group in catalogue {
        for (form, code) in group.forms.iter().zip(plan::assemble(&group.forms)) {
            if !form.is("32-bit") {
                names.extend(census.add(plan::unframe(&code), usize::MAX));
            }
        }
    }
    names
}
