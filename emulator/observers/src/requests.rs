//! Serves the requests that a program makes through `linger.h`, and those that a scenario makes on
//! behalf of unmodified code. Both kinds share the run's names for secrets.

use std::collections::HashMap;

use linger_introspection::CpuState;
use linger_scenario_format::limits;
use linger_scenario_format::script::{Script, is_name, numbered};

use crate::births::Births;
use crate::declarations::Declarations;
use crate::event::{Effect, Event, SnapshotKind};
use crate::family::Family;
use crate::observer::{Heard, Observer};
use crate::scene::Scene;

const TAINT: u64 = 1;
const DECLARE_PUBLIC: u64 = 2;
const SNAPSHOT: u64 = 3;
const MAX_PUBLIC_BYTES: u64 = 1 << 30;

/// The contents of a `struct linger_request`.
struct Request {
    kind: u64,
    address: u64,
    size: u64,
    name: Vec<u8>,
}

impl Request {
    /// The program passes the request's address in `rax`.
    fn read(scene: &Scene) -> Result<Self, String> {
        let (guest, mut bytes) = (scene.inspector(), [0; 3 * 8 + limits::NAME_BYTES + 1]);
        (guest.read(guest.cpu.registers[CpuState::RAX], &mut bytes)).ok_or("it is not in RAM")?;
        let (words, name) = bytes.split_at(3 * 8);
        let [kind, address, size] =
            std::array::from_fn(|at| u64::from_le_bytes(words.as_chunks().0[at]));
        Ok(Self {
            kind,
            address,
            size,
            name: name.iter().copied().take_while(|&byte| byte != 0).collect(),
        })
    }

    fn name(&self) -> Result<String, String> {
        match is_name(&self.name) {
            true => Ok(String::from_utf8_lossy(&self.name).into_owned()),
            false => Err(format!(
                "a name has 1 to {} letters, digits, `_` and `-`",
                limits::NAME_BYTES
            )),
        }
    }
}

pub struct Requests {
    declarations: Declarations,
    births: Births,
    /// The names of the script's own snapshots.
    reserved_snapshots: Vec<String>,
    snapshot_counts: HashMap<String, usize>,
}

impl Requests {
    pub fn new(script: &Script, followed: Option<&str>) -> Self {
        let snapshots = script.steps.iter().flat_map(|step| step.action.snapshots());
        Self {
            declarations: Declarations::new(script, followed),
            births: Births::new(script),
            reserved_snapshots: snapshots.cloned().collect(),
            snapshot_counts: HashMap::new(),
        }
    }

    fn serve(&mut self, scene: &mut Scene) -> Heard {
        let request = Request::read(scene)?;
        match request.kind {
            TAINT => {
                let (name, bytes) = (request.name()?, (request.address, request.size, scene.pc()));
                (self.declarations).declare(&name, bytes, "write it first", scene)
            }
            DECLARE_PUBLIC => declare_public(&request, scene),
            SNAPSHOT => self.snapshot(request.name()?, scene),
            _ => Err("it is from a later version".into()),
        }
    }

    fn snapshot(&mut self, name: String, scene: &mut Scene) -> Heard {
        let is_reserved = |reserved: &String| reserved.split('#').next() == Some(&name);
        if self.reserved_snapshots.iter().any(is_reserved) {
            return Err(format!("a step's own snapshot is named {name}"));
        }
        let count = self.snapshot_counts.entry(name.clone()).or_default();
        *count += 1;
        scene.ask_for_snapshot(numbered(&name, *count), SnapshotKind::ByProgram);
        Ok(())
    }
}

fn declare_public(request: &Request, scene: &mut Scene) -> Heard {
    if request.size > MAX_PUBLIC_BYTES {
        return Err(format!(
            "at most {MAX_PUBLIC_BYTES} bytes can be made public at once"
        ));
    }
    let parts = (scene.ram_parts(request.address, request.size)).map(|(part, _)| part);
    scene.ask(Effect::MakePublic(parts.collect()));
    Ok(())
}

impl Observer for Requests {
    fn hear(&mut self, event: Event, scene: &mut Scene, family: &Family) -> Heard {
        match event {
            Event::Request => (self.serve(scene))
                .map_err(|problem| format!("a request through linger.h was refused: {problem}")),
            _ => (self.births).hear(event, scene, family, &mut self.declarations),
        }
    }

    fn watches_instruction(&self, pc: u64) -> bool {
        self.births.watches_instruction(pc)
    }

    fn watches_processes(&self) -> bool {
        self.births.watches_processes()
    }
}
