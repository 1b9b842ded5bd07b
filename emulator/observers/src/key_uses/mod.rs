//! Notices a tainted key that is given to a key-taking function, in any process or in the kernel.
//!
//! `functions.txt` lists those functions.

mod operand;
mod table;

use std::hash::Hash;
use std::ops::RangeInclusive;

use curve25519_dalek::MontgomeryPoint;
use curve25519_dalek::constants::X25519_BASEPOINT;
use rustc_hash::FxHashSet;

use crate::event::{Effect, Event, KeyUse};
use crate::family::Family;
use crate::kernel_functions::KernelFunctions;
use crate::observer::{Heard, Observer};
use crate::program_functions::ProgramFunctions;
use crate::scene::Scene;
use table::{Function, KeyArgument, TABLE};

const KEY_BYTES: RangeInclusive<u32> = 12..=256;
/// Past this many keys or salts, they are forgotten. A key is then just reported again, and a salt
/// matters only during the call that takes it. The emulator limits the keys of a run.
const MAX_REMEMBERED: usize = 4096;

// The head of `functions.txt` says what is special about these uses.
const SALT: &str = "a salt";
const MAC_KEY: &str = "MAC key";
const CIPHER_KEY: &str = "a cipher key";
const X25519_PEER: &str = "an X25519 peer";
const KEY_PAIR_BYTES: usize = 64;

/// There are no probes until something can be tainted.
pub struct KeyUses {
    is_wanted: bool,
    probes: Option<(KernelFunctions, ProgramFunctions)>,
    seen: Seen,
}

impl KeyUses {
    pub fn new(is_wanted: bool) -> Self {
        let (probes, seen) = Default::default();
        Self {
            is_wanted,
            probes,
            seen,
        }
    }
}

#[derive(Default)]
struct Seen {
    /// Each use of a key counts, because it may make more of the key's material recognisable.
    keys: FxHashSet<(Vec<u8>, String)>,
    salts: FxHashSet<Vec<u8>>,
}

/// Tells whether the value is new.
fn remember<T: Hash + Eq>(values: &mut FxHashSet<T>, value: T) -> bool {
    if values.len() == MAX_REMEMBERED {
        values.clear();
    }
    values.insert(value)
}

impl Seen {
    fn note(&mut self, value: &[u8], used_as: &str, scene: &mut Scene) {
        if used_as == SALT {
            remember(&mut self.salts, value.to_vec());
            return;
        }
        let is_salt = used_as.ends_with(MAC_KEY) && self.salts.contains(value);
        // One byte over and over would match unrelated memory.
        let is_uniform = value.iter().all(|&byte| byte == value[0]);
        if is_salt || is_uniform || !remember(&mut self.keys, (value.into(), used_as.into())) {
            return;
        }
        let key = KeyUse {
            value: value.to_vec(),
            used_as: used_as.to_owned(),
            context: scene.context(),
        };
        scene.ask(Effect::KeyUsed(key));
    }

    fn note_all(&mut self, keys: Vec<(Vec<u8>, &str)>, scene: &mut Scene) {
        for (value, used_as) in keys {
            self.note(&value, used_as, scene);
        }
    }
}

/// Reads the keys, of which most bytes are tainted, that a call is given. Each comes with its use.
fn tainted_keys(function: &Function, scene: &mut Scene) -> Vec<(Vec<u8>, &'static str)> {
    let mut keys: Vec<(Vec<u8>, _)> = Vec::new();
    for argument in &function.keys {
        let Some((address, size)) = locate(argument, scene) else {
            continue;
        };
        if argument.used_as == X25519_PEER {
            let shared = keys
                .last()
                .and_then(|it| shared_secret(&it.0, address, scene));
            keys.extend(shared.map(|it| (it, "an X25519 shared secret")));
            continue;
        }
        let is_pair = argument.used_as == CIPHER_KEY && size == KEY_PAIR_BYTES;
        let step = if is_pair { size / 2 } else { size };
        for offset in (0..size).step_by(step) {
            let value = read_if_tainted(address.wrapping_add(offset as u64), step, scene);
            keys.extend(value.map(|value| (value, argument.used_as)));
        }
    }
    keys
}

/// Gives nothing if the peer is the base point, since the result is then the public key.
fn shared_secret(private_key: &[u8], peer_address: u64, scene: &mut Scene) -> Option<Vec<u8>> {
    let (private_key, mut peer) = (private_key.try_into().ok()?, MontgomeryPoint::default());
    if scene.inspector().read(peer_address, &mut peer.0).is_none() {
        scene.ask(Effect::Loss(
            "X25519 with a peer's key that was not in RAM".into(),
        ));
        return None;
    }
    (peer != X25519_BASEPOINT).then(|| peer.mul_clamped(private_key).0.to_vec())
}

/// Many lengths are of type `int`, so only the low half of a register or a word counts.
fn locate(argument: &KeyArgument, scene: &mut Scene) -> Option<(u64, usize)> {
    let convention = argument.convention;
    if let Some((operand, value)) = &argument.condition {
        (operand.read(convention, scene)? as u32 == *value).then_some(())?;
    }
    let address = argument.pointer.read(convention, scene)?;
    let length = argument.length.read(convention, scene)? as u32;
    let size = length / if argument.length.is_in_bits { 8 } else { 1 };
    KEY_BYTES
        .contains(&size)
        .then_some((address, size as usize))
}

fn read_if_tainted(address: u64, size: usize, scene: &Scene) -> Option<Vec<u8>> {
    let tags = scene.ram_parts(address, size as u64).flat_map(|it| it.1);
    (2 * tags.filter(|&&tag| tag != 0).count() > size).then_some(())?;
    let mut value = vec![0; size];
    scene.inspector().read(address, &mut value)?;
    Some(value)
}

fn names(functions: &'static [Function]) -> impl Iterator<Item = &'static str> {
    functions.iter().map(|it| it.name)
}

impl Observer for KeyUses {
    fn hear(&mut self, event: Event, scene: &mut Scene, _: &Family) -> Heard {
        match (event, &mut self.probes) {
            (Event::TrackingBegan, None) if self.is_wanted => {
                self.probes = Some((
                    KernelFunctions::probe(names(&TABLE.in_kernel), scene),
                    ProgramFunctions::probe(names(&TABLE.in_programs), scene),
                ));
            }
            (Event::MappingCode { task, file }, Some((_, programs))) => {
                programs.await_mapping(task, file, scene);
            }
            (Event::Reached, Some((kernel, programs))) => {
                if let Some(index) = kernel.reached(scene) {
                    let keys = tainted_keys(&TABLE.in_kernel[index], scene);
                    self.seen.note_all(keys, scene);
                }
                for found in programs.reached(scene) {
                    let keys = tainted_keys(&TABLE.in_programs[found.index], scene);
                    let (disk, pc) = (scene.cpu.root_disk, scene.pc());
                    // It costs more to find out whether this process has that function here.
                    if !keys.is_empty()
                        && scene.journal.contexts.code_at(scene.cpu.view(), disk, pc)
                            == Some(found.address)
                    {
                        self.seen.note_all(keys, scene);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn watches_instruction(&self, pc: u64) -> bool {
        (self.probes.as_ref())
            .is_some_and(|(kernel, programs)| kernel.may_stop_at(pc) || programs.may_stop_at(pc))
    }

    fn watches_processes(&self) -> bool {
        self.probes.is_some()
    }
}
