//! Notices the calls and returns of functions in user space, for the observers that need them.
//!
//! A function is looked up by name in each file whose code a process maps. Its start is then known
//! as an offset in that file, which holds in every process, wherever the file is loaded.

use linger_introspection::{CodeAddress, CpuState, OpenFile, Task, VirtAddr};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::event::Effect;
use crate::family::Family;
use crate::observer::Heard;
use crate::scene::{PAGE, Scene};

/// A function that never returns, or a guest that fakes calls, must not fill the host's memory.
pub const MAX_OPEN_CALLS: usize = 4096;
const MAX_KNOWN_ADDRESSES: usize = 1 << 16;

/// The processes in which a function is watched.
#[derive(Clone, PartialEq, Eq)]
pub enum Scope {
    /// Those of the program of an `exec` step.
    Program,
    /// Those that have this name.
    Named(String),
    /// All of them.
    Everywhere,
    /// The function is no longer watched.
    Nowhere,
}

impl Scope {
    fn covers(&self, task: Task, family: &Family) -> bool {
        match self {
            Self::Program => family.has(task),
            Self::Named(name) => task.name.is(name),
            Self::Everywhere => true,
            Self::Nowhere => false,
        }
    }
}

/// A function that is watched. `purpose` is the observer's own note of why.
pub struct Watch<P> {
    pub function: String,
    pub scope: Scope,
    pub purpose: P,
    /// Whether some mapped file has had the function.
    pub is_found: bool,
}

/// A call whose first instruction is about to run.
#[derive(Clone, Copy)]
pub struct Call {
    /// An index in [`FunctionProbes::watches`].
    pub watch: usize,
    pub task: Task,
    pub is_go: bool,
    pub is_specialised: bool,
}

/// Tells a call's return from that of a recursive call, or of the same call in another thread.
#[derive(PartialEq, Eq)]
struct Return {
    pid: u32,
    address: u64,
    /// A register, and the value that it has just after the return.
    register: (usize, u64),
}

struct OpenCall<R> {
    watch: usize,
    returns: Return,
    note: R,
}

/// The watches at the start of one function.
#[derive(Default)]
struct Start {
    watches: FxHashSet<usize>,
    is_go: bool,
    is_specialised: bool,
}

/// `R` is what the observer wants to be reminded of when a call returns.
pub struct FunctionProbes<P, R> {
    pub watches: Vec<Watch<P>>,
    starts: FxHashMap<CodeAddress, Start>,
    /// The page offset of each of `starts`.
    offsets: FxHashSet<u64>,
    /// Caches which file and offset a process has at an address.
    known_addresses: FxHashMap<(u32, u64), Option<CodeAddress>>,
    open_calls: Vec<OpenCall<R>>,
}

impl<P, R> Default for FunctionProbes<P, R> {
    fn default() -> Self {
        Self {
            watches: Vec::new(),
            starts: FxHashMap::default(),
            offsets: FxHashSet::default(),
            known_addresses: FxHashMap::default(),
            open_calls: Vec::new(),
        }
    }
}

impl<P, R> FunctionProbes<P, R> {
    pub fn add(&mut self, function: &str, scope: Scope, purpose: P) {
        self.watches.push(Watch {
            function: function.to_owned(),
            scope,
            purpose,
            is_found: false,
        });
    }

    /// Makes an instruction the start of a watch's function.
    pub fn add_start(&mut self, watch: usize, address: CodeAddress, scene: &mut Scene) {
        self.known_addresses.clear();
        self.starts
            .entry(address)
            .or_default()
            .watches
            .insert(watch);
        self.offsets.insert(address.offset() % PAGE);
        scene.ask(Effect::ProbeFunction(address));
    }

    /// Looks for the watched functions in the processes of this name that are already running.
    pub fn find_in_running(&mut self, process: &str, scene: &mut Scene) {
        let named = Scope::Named(process.to_owned());
        let own = scene.inspector().code_files_of(process);
        let (mappings, mut seen) = (scene.inspector().all_code_mappings(), FxHashSet::default());
        let files = mappings.iter().map(|it| it.file);
        for file in files.filter(|&it| seen.insert(it)) {
            self.find_in(file, |scope| *scope == named && own.contains(&file), scene);
        }
    }

    /// Looks for the watched functions in a file whose code a task is about to map.
    pub fn find_in_mapping(
        &mut self,
        task: Task,
        file: OpenFile,
        scene: &mut Scene,
        family: &Family,
    ) {
        self.find_in(file, |scope| scope.covers(task, family), scene);
    }

    /// Any process may take a watched name later, so the functions for a name are looked for in every file.
    fn find_in(&mut self, file: OpenFile, is_wanted: impl Fn(&Scope) -> bool, scene: &mut Scene) {
        // The new mapping may lie where other code was.
        self.known_addresses.clear();
        let (memory, disk) = (scene.cpu.memory, scene.cpu.root_disk);
        let may_apply = |scope: &Scope| is_wanted(scope) || matches!(scope, Scope::Named(_));
        let watches = self.watches.iter_mut().enumerate();
        for (index, watch) in watches.filter(|(_, watch)| may_apply(&watch.scope)) {
            for entry in (scene.journal.contexts).entries(memory, disk, file, &watch.function) {
                watch.is_found |= is_wanted(&watch.scope);
                let start = self.starts.entry(entry.address).or_default();
                start.watches.insert(index);
                (start.is_go, start.is_specialised) = (entry.is_go, entry.is_specialised);
                self.offsets.insert(entry.address.offset() % PAGE);
                scene.ask(Effect::ProbeFunction(entry.address));
            }
        }
    }

    pub fn has_start(&self, address: CodeAddress) -> bool {
        self.starts.contains_key(&address)
    }

    /// A quick test. If it is false, no watched call begins or returns at this address.
    pub fn may_stop_at(&self, pc: u64) -> bool {
        !VirtAddr(pc).is_kernel()
            && (self.offsets.contains(&(pc % PAGE))
                || self.open_calls.iter().any(|it| it.returns.address == pc))
    }

    /// Takes the calls that have just returned, each as its watch and its note.
    ///
    /// A tail call returns together with its caller. The inner call then comes first.
    pub fn take_returns(&mut self, scene: &Scene) -> Vec<(usize, R)> {
        let pc = scene.pc();
        if !self.open_calls.iter().any(|it| it.returns.address == pc) {
            return Vec::new();
        }
        let guest = scene.inspector();
        let pid = guest.task().map(|task| task.pid);
        let has_returned = |OpenCall { returns, .. }: &mut OpenCall<R>| {
            let (register, value) = returns.register;
            (Some(returns.pid), returns.address, value) == (pid, pc, guest.cpu.registers[register])
        };
        let returned = self.open_calls.extract_if(.., has_returned);
        let mut returned = Vec::from_iter(returned.map(|call| (call.watch, call.note)));
        returned.reverse();
        returned
    }

    /// Gives the watched calls that begin at this instruction, in the order of their watches.
    pub fn calls(&mut self, scene: &mut Scene, family: &Family) -> Vec<Call> {
        self.find_calls(scene, family).unwrap_or_default()
    }

    fn find_calls(&mut self, scene: &mut Scene, family: &Family) -> Option<Vec<Call>> {
        let pc = scene.pc();
        self.may_stop_at(pc).then_some(())?;
        let task = scene.inspector().task()?;
        let applies = |watch: &Watch<P>| watch.scope.covers(task, family);
        self.watches.iter().any(applies).then_some(())?;
        if self.known_addresses.len() == MAX_KNOWN_ADDRESSES {
            self.known_addresses.clear();
        }
        let look_up =
            || (scene.journal.contexts).code_at(scene.cpu.view(), scene.cpu.root_disk, pc);
        let code = (*self
            .known_addresses
            .entry((task.pid, pc))
            .or_insert_with(look_up))?;
        let start = self.starts.get(&code)?;
        let watches = start
            .watches
            .iter()
            .filter(|&&it| applies(&self.watches[it]));
        let mut calls = Vec::from_iter(watches.map(|&watch| Call {
            watch,
            task,
            is_go: start.is_go,
            is_specialised: start.is_specialised,
        }));
        calls.sort_unstable_by_key(|call| call.watch);
        Some(calls)
    }

    /// Arranges for [`Self::take_returns`] to give `note` back when this call returns.
    pub fn await_return(&mut self, call: Call, note: R, scene: &mut Scene) -> Heard {
        let guest = scene.inspector();
        let registers = &guest.cpu.registers;
        let Some(address) = guest.pointer(registers[CpuState::RSP]) else {
            return Ok(());
        };
        let returns = Return {
            pid: call.task.pid,
            address,
            register: match call.is_go {
                // Go moves its stacks, but keeps the running goroutine in this register.
                true => (CpuState::R14, registers[CpuState::R14]),
                false => (
                    CpuState::RSP,
                    (guest.cpu.stack_pointer() + guest.cpu.pointer_size()).0,
                ),
            },
        };
        scene.ask(Effect::ProbeInstruction(address));
        // A call is seen twice if its first instruction faults, or if Go has to grow the stack.
        if (self.open_calls.iter()).any(|it| it.watch == call.watch && it.returns == returns) {
            return Ok(());
        }
        if self.open_calls.len() == MAX_OPEN_CALLS {
            return Err(format!(
                "over {MAX_OPEN_CALLS} calls of a function were under way at once"
            ));
        }
        self.open_calls.push(OpenCall {
            watch: call.watch,
            returns,
            note,
        });
        Ok(())
    }

    pub fn has_open_call(&self, watch: usize) -> bool {
        self.open_calls.iter().any(|call| call.watch == watch)
    }
}
