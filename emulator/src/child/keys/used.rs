//! Collects the tainted values that the guest uses as keys.
//!
//! There are three witnesses: a call of a key-taking function, the last round of AES in the CPU's
//! own instructions, and a shape such as a schedule of round keys, which a snapshot or a release comes across.

use std::ops::Range;

use linger_introspection::ContextId;
use linger_journal::{Journal, Names};
use linger_material::{FoundKey, Shape, key_with_last_operand, last_round_key};
use linger_scenario_format::limits;
use linger_taint_engine::residue::Examiner;
use linger_taint_engine::tag;
use rustc_hash::FxHashSet;

use super::tainted_ram::TaintedRam;
use crate::child::machine::{Machine, PAGE};
use crate::keys::orders::{Place, Role, UsedKey};

const BLOCK: usize = 16;
/// Each key costs a search of the tainted pages, which can be many.
const MAX_SEARCHED_BYTES: u64 = 1 << 39;
/// How many blocks are tried as the neighbour of a last round key.
const MAX_CANDIDATES: usize = 512;

type Block = [u8; BLOCK];

/// A use of a key.
pub struct Sighting {
    pub value: Vec<u8>,
    pub used_as: String,
    pub context: Option<ContextId>,
    /// Whether the witness is the key's round keys, so that it is used where those are written.
    pub is_expanded: bool,
}

impl Sighting {
    pub fn of(key: FoundKey, context: Option<ContextId>) -> Self {
        Self {
            used_as: key.used_as(),
            is_expanded: key.shape == Shape::AesSchedule,
            value: key.value,
            context,
        }
    }
}

#[derive(Default)]
pub struct UsedKeys {
    keys: Vec<(UsedKey, Option<ContextId>)>,
    values: FxHashSet<Vec<u8>>,
    /// The round keys that AES's last round has taken.
    operands: FxHashSet<u128>,
    searched_bytes: u64,
}

impl UsedKeys {
    /// `examiner` is that of the secret which the play follows. An error ends the play.
    pub fn note(
        &mut self,
        sighting: Sighting,
        examiner: &mut Examiner,
        (machine, journal): (&Machine, &Journal),
    ) -> Result<(), String> {
        let Sighting {
            value,
            used_as,
            context,
            is_expanded,
        } = sighting;
        if self.values.contains(&value) {
            let known = self.keys.iter_mut().find(|it| it.0.value == value);
            if let Some((key, _)) = known.filter(|it| !it.0.uses.contains(&used_as)) {
                key.uses.push(used_as);
            }
            return Ok(());
        } else if examiner.adopt_key(&value, &used_as) {
            return Ok(());
        }
        if self.keys.len() == limits::KEYS {
            return Err(too_many(examiner.name()));
        }
        let guest_ns = machine.now_ns();
        let memory = self.tainted_ram(machine, journal, examiner.name())?;
        let mut places = memory.copies(&value);
        let whole = places.iter().filter(|it| it.bytes.len() == value.len());
        let clean = whole.map(|it| clean_ranges(memory.tags(it)));
        let clean = clean.min_by_key(|it| it.iter().map(|it| it.len()).sum::<usize>());
        if is_expanded {
            // A schedule for encryption and one for decryption both have the last round key.
            let round_keys = memory.copies(&last_round_key(&value)).into_iter();
            places.extend(round_keys.take(1).map(|it| Place {
                role: Role::RoundKey,
                ..it
            }));
        }
        self.values.insert(value.clone());
        let key = UsedKey {
            value,
            clean: clean.unwrap_or_default(),
            made_from: examiner.name().to_owned(),
            uses: vec![used_as],
            label: None,
            guest_ns,
            used_by: Vec::new(),
            places,
        };
        self.keys.push((key, context));
        Ok(())
    }

    /// The running CPU is about to do the last round of AES, with a tainted `operand` as its round
    /// key. Gives the key, if that operand is new and is a part of a schedule.
    pub fn aes_key(
        &mut self,
        (operand, is_decryption): (Block, bool),
        secret: &str,
        (machine, journal): (&Machine, &Journal),
    ) -> Result<Option<FoundKey>, String> {
        if !self.operands.insert(u128::from_le_bytes(operand)) {
            return Ok(None);
        }
        if self.operands.len() > 4 * limits::KEYS {
            return Err(too_many(secret));
        }
        let mut blocks = Vec::new();
        machine.for_each_register(machine.cpus.running(), &mut |it| {
            add_tainted(&mut blocks, it.bytes, it.tags)
        });
        let memory = self.tainted_ram(machine, journal, secret)?;
        let mut is_near_edge = false;
        for place in memory.copies(&operand) {
            let at = place.address as usize % PAGE;
            let around = at.saturating_sub(2 * BLOCK).max(at % BLOCK)..PAGE.min(at + 3 * BLOCK);
            is_near_edge |= around.len() < 5 * BLOCK;
            let pages = memory
                .pages()
                .filter(|it| it.0 == place.address - at as u64);
            for (_, bytes, tags) in pages {
                add_tainted(&mut blocks, &bytes[around.clone()], &tags[around.clone()]);
            }
        }
        // The schedule may go on in a page that is its neighbour only in virtual memory.
        for (_, bytes, tags) in memory.pages().filter(|_| is_near_edge) {
            for edge in [0..2 * BLOCK, PAGE - 2 * BLOCK..PAGE] {
                add_tainted(&mut blocks, &bytes[edge.clone()], &tags[edge]);
            }
        }
        let value = key_with_last_operand(operand, is_decryption, &blocks);
        Ok(value.map(|value| FoundKey {
            value,
            shape: Shape::AesSchedule,
            offset: 0,
        }))
    }

    fn tainted_ram<'a>(
        &mut self,
        machine: &'a Machine,
        journal: &'a Journal,
        secret: &str,
    ) -> Result<TaintedRam<'a>, String> {
        let memory = TaintedRam::new(&machine.ram, journal, machine.now_ns());
        self.searched_bytes += memory.size();
        match self.searched_bytes > MAX_SEARCHED_BYTES {
            true => Err(format!(
                "the guest has made too many keys from {secret} while much of its memory was \
                 tainted; check fewer operations in one run"
            )),
            false => Ok(memory),
        }
    }

    pub fn finish(&self, names: &mut Names) -> Vec<UsedKey> {
        let named = |(key, context): &(UsedKey, Option<ContextId>)| UsedKey {
            used_by: context.map(|it| names.frames_of(it)).unwrap_or_default(),
            ..key.clone()
        };
        self.keys.iter().map(named).collect()
    }
}

fn too_many(secret: &str) -> String {
    format!(
        "the guest has made over {} keys from {secret}; check fewer operations in one run",
        limits::KEYS
    )
}

fn add_tainted(blocks: &mut Vec<Block>, bytes: &[u8], tags: &[u8]) {
    for (block, tags) in bytes.as_chunks().0.iter().zip(tags.chunks(BLOCK)) {
        if tag::union(tags) != 0 && blocks.len() < MAX_CANDIDATES && !blocks.contains(block) {
            blocks.push(*block);
        }
    }
}

fn clean_ranges(tags: &[u8]) -> Vec<Range<u32>> {
    let mut end = 0;
    let runs = tags
        .chunk_by(|a, b| (*a == 0) == (*b == 0))
        .filter_map(|run| {
            end += run.len() as u32;
            (run[0] == 0).then_some(end - run.len() as u32..end)
        });
    runs.collect()
}
