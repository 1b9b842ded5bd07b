//! What a program asks for through `linger.h`.

use std::collections::HashMap;

use linger_introspection::{CpuState, Observer};
use linger_scenario_format::limits;
use linger_scenario_format::script::{Script, Secret, is_name, numbered};
use linger_taint_engine::tag;

use super::session::Session;
use crate::protocol::Report;

const TAINT: u64 = 1;
const DECLARE_PUBLIC: u64 = 2;
const SNAPSHOT: u64 = 3;
const MAX_PUBLIC_BYTES: u64 = 1 << 30;

/// The names in use.
pub struct Requests {
    /// Those that are sent or were born. A program may taint any of them again.
    secrets: Vec<Secret>,
    watched: Vec<String>,
    /// The script's own.
    reserved_snapshots: Vec<String>,
    snapshot_counts: HashMap<String, usize>,
}

impl Requests {
    pub fn new(script: &Script) -> Self {
        let snapshots = script.steps.iter().flat_map(|step| step.action.snapshots());
        Self {
            secrets: script.secrets.clone(),
            watched: (script.watched.iter().map(|it| it.name.clone()))
                .chain(script.guest_logs.iter().map(|it| it.name.clone()))
                .collect(),
            reserved_snapshots: snapshots.cloned().collect(),
            snapshot_counts: HashMap::new(),
        }
    }

    /// Gives the secret, and whether it is new. Another value under a name in use gets a number.
    fn secret(&mut self, name: &str, value: Vec<u8>) -> Result<(Secret, bool), String> {
        let names = (1..).map(|count| numbered(name, count));
        let is_free = |name: &String| {
            !self.watched.contains(name)
                && !self
                    .secrets
                    .iter()
                    .any(|it| it.name == *name && it.value != value)
        };
        let name = names.into_iter().find(is_free).unwrap_or_default();
        let secret = Secret { name, value };
        let is_new = !self.secrets.contains(&secret);
        self.secrets.extend(is_new.then(|| secret.clone()));
        match self.secrets.len() + self.watched.len() > limits::SECRETS {
            true => Err(format!("a run has at most {} secrets", limits::SECRETS)),
            false => Ok((secret, is_new)),
        }
    }

    fn snapshot(&mut self, name: String) -> Result<String, String> {
        let is_reserved = |reserved: &String| reserved.split('#').next() == Some(&name);
        if self.reserved_snapshots.iter().any(is_reserved) {
            return Err(format!("a step's own snapshot is named {name}"));
        }
        let count = self.snapshot_counts.entry(name.clone()).or_default();
        *count += 1;
        Ok(numbered(&name, *count))
    }
}

/// `struct linger_request`: a kind, an address and a size, then a name.
fn read_request(observer: &Observer) -> Result<([u64; 3], Result<String, String>), String> {
    let mut bytes = [0; 3 * 8 + limits::NAME_BYTES + 1];
    (observer.read(observer.cpu.registers[CpuState::RAX], &mut bytes)).ok_or("it is not in RAM")?;
    let (words, name) = bytes.split_at(3 * 8);
    let words = std::array::from_fn(|at| u64::from_le_bytes(words.as_chunks().0[at]));
    let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
    let name = match is_name(name) {
        true => Ok(String::from_utf8_lossy(name).into_owned()),
        false => Err(format!(
            "a name has 1 to {} letters, digits, `_` and `-`",
            limits::NAME_BYTES
        )),
    };
    Ok((words, name))
}

impl Session {
    pub fn serve_request(&self, site: usize) {
        let observer = self.observer(self.qemu.position_at(site).pc);
        let served = read_request(&observer).and_then(|([kind, address, size], name)| match kind {
            TAINT => self.taint(&observer, (address, size), &name?, site),
            DECLARE_PUBLIC => self.declare_public(&observer, address, size),
            SNAPSHOT => {
                let name = self.requests.borrow_mut().snapshot(name?)?;
                self.take_program_snapshot(&name, site);
                Ok(())
            }
            _ => Err("it is from a later version".into()),
        });
        if let Err(problem) = served {
            self.end(Some(format!(
                "a request through linger.h was refused: {problem}"
            )));
        }
    }

    fn taint(
        &self,
        observer: &Observer,
        (address, size): (u64, u64),
        name: &str,
        site: usize,
    ) -> Result<(), String> {
        if !(1..=limits::SECRET_BYTES as u64).contains(&size) {
            return Err(format!(
                "a secret has 1 to {} bytes, not {size}",
                limits::SECRET_BYTES
            ));
        }
        let pages = self.pages_of(observer, address, size);
        let pages = pages
            .map(|(vaddr, ram)| Some((vaddr, ram?)))
            .collect::<Option<Vec<_>>>();
        let pages = pages.ok_or_else(|| format!("{name} is not all in RAM; write it first"))?;
        let value = Vec::from_iter(pages.iter().flat_map(|(_, ram)| ram.bytes()).copied());
        if value.iter().all(|&byte| byte == 0) {
            return Err(format!("{name} is all zeros; write it first"));
        }
        let (secret, is_new) = self.requests.borrow_mut().secret(name, value)?;
        let is_tracked = self.secret_name.as_ref() == Some(&secret.name);
        if is_new {
            self.report(&Report::Born(secret));
        }
        if !is_tracked {
            return Ok(());
        }
        if !self.is_tracking.get() {
            return Err(format!("{name} is a secret that no step has sent yet"));
        }
        self.has_entered.set(true);
        for (vaddr, mut ram) in pages {
            let first = (vaddr - address) as usize;
            let tags = Vec::from_iter((first..first + ram.len()).map(tag::of_position));
            ram.set_tags(self.qemu, &tags);
            if let Some(to) = self.board.locate(&ram) {
                self.at(self.qemu.position_at(site), |moment| {
                    (self.journal.borrow_mut()).birth(moment, (to, vaddr), first, &tags);
                });
            }
        }
        Ok(())
    }

    fn declare_public(&self, observer: &Observer, address: u64, size: u64) -> Result<(), String> {
        if size > MAX_PUBLIC_BYTES {
            return Err(format!(
                "at most {MAX_PUBLIC_BYTES} bytes can be made public at once"
            ));
        }
        let mut bytes = Vec::new();
        for ram in self.pages_of(observer, address, size).filter_map(|it| it.1) {
            bytes.extend_from_slice(ram.bytes());
            self.clear(ram);
        }
        // If they spell a secret, their clean copies are no failure of tracking.
        let (mut tracked, mut watchers) = (self.examiner.borrow_mut(), self.watchers.borrow_mut());
        (tracked.iter_mut().chain(&mut *watchers)).for_each(|it| it.note_existing(&bytes));
        Ok(())
    }
}
