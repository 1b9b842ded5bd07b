//! Serves the requests that a program makes through `linger.h`.

use std::collections::HashMap;

use linger_introspection::CpuState;
use linger_scenario_format::limits;
use linger_scenario_format::script::{Replacement, Script, Secret, is_name, numbered};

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
    /// The name of the secret that this play follows.
    followed: Option<String>,
    /// The script's secrets, and those that programs have declared. Any can be tainted again.
    secrets: Vec<Secret>,
    replacements: Vec<Replacement>,
    /// The names of the values that are only searched for.
    watched: Vec<String>,
    /// The names of the script's own snapshots.
    reserved_snapshots: Vec<String>,
    snapshot_counts: HashMap<String, usize>,
}

impl Requests {
    pub fn new(script: &Script, followed: Option<&str>) -> Self {
        let snapshots = script.steps.iter().flat_map(|step| step.action.snapshots());
        Self {
            followed: followed.map(str::to_owned),
            secrets: script.secrets.clone(),
            replacements: script.replacements.clone(),
            watched: (script.watched.iter().map(|it| it.name.clone()))
                .chain(script.guest_logs.iter().map(|it| it.name.clone()))
                .collect(),
            reserved_snapshots: snapshots.cloned().collect(),
            snapshot_counts: HashMap::new(),
        }
    }

    fn serve(&mut self, scene: &mut Scene) -> Heard {
        let request = Request::read(scene)?;
        match request.kind {
            TAINT => self.taint(&request, scene),
            DECLARE_PUBLIC => declare_public(&request, scene),
            SNAPSHOT => self.snapshot(request.name()?, scene),
            _ => Err("it is from a later version".into()),
        }
    }

    fn taint(&mut self, request: &Request, scene: &mut Scene) -> Heard {
        let (name, &Request { address, size, .. }) = (request.name()?, request);
        if !(1..=limits::SECRET_BYTES as u64).contains(&size) {
            return Err(format!(
                "a secret has 1 to {} bytes, not {size}",
                limits::SECRET_BYTES
            ));
        }
        let mut value = vec![0; size as usize];
        (scene.inspector().read(address, &mut value))
            .ok_or_else(|| format!("{name} is not all in RAM; write it first"))?;
        if value.iter().all(|&byte| byte == 0) {
            return Err(format!("{name} is all zeros; write it first"));
        }
        if let Some(replacement) = self.replacements.iter().find(|it| it.declared == value) {
            value.clone_from(&replacement.twin);
            let parts = scene.ram_parts(address, size).map(|(part, _)| part);
            scene.ask(Effect::Overwrite(parts.collect(), value.clone()));
        }
        let name_in_run = self.register(&name, value, scene)?;
        if self.followed != Some(name_in_run) {
            return Ok(());
        }
        if !scene.is_tracking {
            return Err(format!("{name} is a secret that no step has sent yet"));
        }
        let parts = scene.ram_parts(address, size).map(|(part, _)| part);
        scene.ask(Effect::Taint(parts.collect()));
        Ok(())
    }

    /// Gives the name by which the run knows this value, and declares the secret if it is new. If
    /// another value has the name already, a number is added to it.
    fn register(
        &mut self,
        name: &str,
        value: Vec<u8>,
        scene: &mut Scene,
    ) -> Result<String, String> {
        let is_free = |name: &String| {
            let is_taken = |it: &Secret| it.name == *name && it.value != value;
            !self.watched.contains(name) && !self.secrets.iter().any(is_taken)
        };
        let mut names = (1..).map(|count| numbered(name, count));
        let name = names.find(is_free).unwrap_or_default();
        if self.secrets.iter().all(|it| it.name != name) {
            let mut secret = Secret::new(name.clone(), value);
            secret.open_with(&self.secrets);
            if self.secrets.len() + self.watched.len() >= limits::SECRETS {
                return Err(format!("a run has at most {} secrets", limits::SECRETS));
            }
            self.secrets.push(secret.clone());
            scene.ask(Effect::Declare(secret));
        }
        Ok(name)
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
    fn hear(&mut self, event: Event, scene: &mut Scene, _: &Family) -> Heard {
        match event {
            Event::Request => (self.serve(scene))
                .map_err(|problem| format!("a request through linger.h was refused: {problem}")),
            _ => Ok(()),
        }
    }
}
