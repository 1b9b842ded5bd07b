//! Probes on the functions of processes, which are found by name as their files are mapped.

use linger_introspection::{CodeAddress, CpuState, Observer, OpenFile, Task, VirtAddr};
use linger_scenario_format::script::{Exec, Moment, Occasion, numbered};
use rustc_hash::{FxHashMap, FxHashSet};

use super::devices::ROOT_DISK;
use super::heap::{ALLOCATOR, Allocation, Call};
use super::journal::Release;
use super::qemu::PAGE;
use super::session::Session;

/// A function that never returns, or a guest that fakes calls, must not fill our memory.
const MAX_OPEN_CALLS: usize = 4096;
const MAX_REMEMBERED: usize = 1 << 16;

#[derive(Clone, PartialEq, Eq)]
enum Purpose {
    /// With the snapshot's name, for the first time that a process of this name gets there.
    Once(String, Occasion, String),
    /// For the process of this name, whose heap is measured.
    Allocator(Call, String),
    /// The rest are for the program of an `exec` step.
    EveryReturn(String),
    Free,
    Reallocate,
    Spent,
}

struct Hook {
    function: String,
    purpose: Purpose,
    is_found: bool,
    fired: usize,
}

impl Hook {
    fn is_for(&self, is_member: bool, is_named: impl Fn(&str) -> bool) -> bool {
        match &self.purpose {
            Purpose::Once(_, _, process) | Purpose::Allocator(_, process) => is_named(process),
            Purpose::Spent => false,
            _ => is_member,
        }
    }
}

/// A call that has not returned yet.
struct OpenCall {
    hook: usize,
    pid: u32,
    return_address: u64,
    /// A register, and the value that it has after the return.
    witness: (usize, u64),
    then: Then,
}

/// What a return means.
enum Then {
    Fire,
    /// `realloc` has freed this block, if it returns another.
    Release(u64, Release),
    Allocate(Allocation),
}

#[derive(Default)]
pub struct Hooks {
    all: Vec<Hook>,
    /// The hooks at each function's start, and whether it is Go's.
    entries: FxHashMap<CodeAddress, (FxHashSet<usize>, bool)>,
    /// Their offsets in a page.
    offsets: FxHashSet<u64>,
    /// What lies at an address of a process.
    remembered: FxHashMap<(u32, u64), Option<CodeAddress>>,
    open_calls: Vec<OpenCall>,
}

impl Hooks {
    fn add(&mut self, function: &str, purpose: Purpose) {
        self.all.push(Hook {
            function: function.to_owned(),
            purpose,
            is_found: false,
            fired: 0,
        });
    }

    pub fn follow(&mut self, exec: &Exec) {
        if !self.all.iter().any(|hook| hook.purpose == Purpose::Free) {
            self.add("free", Purpose::Free);
            self.add("realloc", Purpose::Reallocate);
        }
        for (function, snapshot) in &exec.returns {
            self.add(function, Purpose::EveryReturn(snapshot.clone()));
        }
    }

    /// An error names a function that never returned.
    pub fn end_returns(&mut self) -> Result<(), String> {
        let mut result = Ok(());
        let all = self.all.iter_mut().enumerate();
        for (index, hook) in all.filter(|(_, it)| matches!(it.purpose, Purpose::EveryReturn(_))) {
            let is_open = self.open_calls.iter().any(|call| call.hook == index);
            let function = &hook.function;
            result = result.and(match (hook.is_found, hook.fired) {
                (false, _) => Err(format!(
                    "no file that the program ran has a function {function}"
                )),
                (true, 0) => Err(format!("the function {function} never returned")),
                _ if is_open => Err(format!("a call of {function} did not return: it left by `longjmp`, an exception or an exit, and so was not checked")),
                _ => Ok(()),
            });
            hook.purpose = Purpose::Spent;
        }
        result
    }

    /// The snapshots that are still armed.
    pub fn unfired(&self) -> impl Iterator<Item = &String> {
        self.all.iter().filter_map(|hook| match &hook.purpose {
            Purpose::Once(name, ..) => Some(name),
            _ => None,
        })
    }

    pub fn may_concern(&self, pc: u64) -> bool {
        !VirtAddr(pc).is_kernel()
            && (self.offsets.contains(&(pc % PAGE as u64))
                || self.open_calls.iter().any(|it| it.return_address == pc))
    }

    /// Gives the snapshot to take, if any.
    fn fire(&mut self, hook: usize) -> Option<String> {
        let hook = &mut self.all[hook];
        hook.fired += 1;
        match hook.purpose.clone() {
            Purpose::Once(name, ..) => {
                hook.purpose = Purpose::Spent;
                Some(name)
            }
            Purpose::EveryReturn(name) => Some(numbered(&name, hook.fired)),
            _ => None,
        }
    }
}

impl Session {
    pub fn hook_process(
        &self,
        process: &str,
        moment: &Moment,
        snapshot: &str,
    ) -> Result<(), String> {
        let purpose = Purpose::Once(snapshot.to_owned(), moment.occasion, process.to_owned());
        self.hooks.borrow_mut().add(&moment.symbol, purpose);
        self.find_hooks_in(process)
    }

    pub fn hook_allocator(&self, process: &str) -> Result<(), String> {
        for (function, call) in ALLOCATOR {
            (self.hooks.borrow_mut()).add(function, Purpose::Allocator(call, process.to_owned()));
        }
        (self.qemu.probed_pages_changed)();
        self.find_hooks_in(process)
    }

    /// In those that run now, and those that start later.
    fn find_hooks_in(&self, process: &str) -> Result<(), String> {
        for file in self.observer(0).code_files_of(process) {
            self.find_hooked_functions(file, false, |name| name == process);
        }
        self.probe_kernel_events()
    }

    /// In a file whose code a process has mapped.
    pub fn find_hooked_functions(
        &self,
        file: OpenFile,
        is_member: bool,
        is_named: impl Fn(&str) -> bool,
    ) {
        let (hooks, disk) = (
            &mut *self.hooks.borrow_mut(),
            &self.devices.borrow().disks[ROOT_DISK],
        );
        hooks.remembered.clear();
        let all = hooks.all.iter_mut().enumerate();
        for (index, hook) in all.filter(|(_, hook)| hook.is_for(is_member, &is_named)) {
            let contexts = &mut self.journal.borrow_mut().contexts;
            for entry in contexts.entries(&self.board, disk, file, &hook.function) {
                hook.is_found = true;
                let known = hooks.entries.entry(entry.address).or_default();
                known.0.insert(index);
                known.1 = entry.is_go;
                hooks.offsets.insert(entry.address.offset() % PAGE as u64);
                (self.qemu.probe_instruction)(entry.address.offset());
            }
        }
    }

    pub fn on_user_code(&self, observer: &Observer, site: usize) -> Option<()> {
        let (task, cpu) = (observer.task()?, &observer.cpu);
        let returns = |call: &mut OpenCall| {
            (call.pid, call.return_address, call.witness.1)
                == (task.pid, cpu.rip, cpu.registers[call.witness.0])
        };
        let returned = Vec::from_iter(self.hooks.borrow_mut().open_calls.extract_if(.., returns));
        // A tail call returns together with its caller, which comes last.
        for call in returned.into_iter().rev() {
            match call.then {
                Then::Release(block, _) if block == cpu.registers[CpuState::RAX] => {}
                Then::Release(_, release) => self.journal.borrow_mut().note_release(release),
                Then::Allocate(it) => _ = self.leave_allocator(it, observer, site),
                Then::Fire => self.fire_hook(call.hook, site),
            }
        }
        let (hooks, is_go) = self.hooks_at(task, cpu.rip)?;
        for hook in hooks {
            self.on_entry(hook, is_go, (observer, task), site);
        }
        Some(())
    }

    fn hooks_at(&self, task: Task, pc: u64) -> Option<(Vec<usize>, bool)> {
        let hooks = &mut *self.hooks.borrow_mut();
        let is_member = self.family.borrow().members.contains(&task.pid);
        let applies = |hook: &Hook| hook.is_for(is_member, |name| task.name.is(name));
        hooks.all.iter().any(applies).then_some(())?;
        if hooks.remembered.len() == MAX_REMEMBERED {
            hooks.remembered.clear();
        }
        let code = hooks.remembered.entry((task.pid, pc)).or_insert_with(|| {
            let disk = &self.devices.borrow().disks[ROOT_DISK];
            (self.journal.borrow_mut().contexts).code_at(&self.board, disk, pc)
        });
        let (here, is_go) = hooks.entries.get(&(*code)?)?;
        let mut here = Vec::from_iter(here.iter().copied().filter(|&it| applies(&hooks.all[it])));
        here.sort_unstable();
        Some((here, *is_go))
    }

    fn on_entry(
        &self,
        hook: usize,
        is_go: bool,
        (observer, task): (&Observer, Task),
        site: usize,
    ) -> Option<()> {
        let registers = &observer.cpu.registers;
        let (purpose, block) = (
            self.hooks.borrow().all[hook].purpose.clone(),
            registers[CpuState::RDI],
        );
        let then = match purpose {
            Purpose::Once(_, Occasion::Call, _) => {
                self.fire_hook(hook, site);
                return None;
            }
            Purpose::Free => {
                let release = self.release_block(observer, block, site)?;
                self.journal.borrow_mut().note_release(release);
                return None;
            }
            Purpose::Reallocate => Then::Release(block, self.release_block(observer, block, site)?),
            Purpose::Allocator(call, _) => {
                Then::Allocate(self.enter_allocator(call, observer, site)?)
            }
            _ => Then::Fire,
        };
        let call = OpenCall {
            hook,
            pid: task.pid,
            return_address: observer.word(registers[CpuState::RSP])?,
            witness: match is_go {
                // Where Go keeps the running goroutine.
                true => (CpuState::R14, registers[CpuState::R14]),
                false => (CpuState::RSP, registers[CpuState::RSP].wrapping_add(8)),
            },
            then,
        };
        (self.qemu.probe_instruction)(call.return_address);
        let calls = &mut self.hooks.borrow_mut().open_calls;
        // An instruction that faults is reached again, and so is a Go function whose stack has grown.
        let key = |it: &OpenCall| (it.hook, it.pid, it.return_address, it.witness);
        if calls.iter().any(|it| key(it) == key(&call)) {
            return None;
        }
        if calls.len() == MAX_OPEN_CALLS {
            self.end(Some(format!(
                "over {MAX_OPEN_CALLS} calls of a function were under way at once"
            )));
        }
        calls.push(call);
        Some(())
    }

    fn fire_hook(&self, hook: usize, site: usize) {
        let name = self.hooks.borrow_mut().fire(hook);
        name.inspect(|name| self.take_program_snapshot(name, site));
    }
}
