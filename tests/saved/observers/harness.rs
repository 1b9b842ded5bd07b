//! Stands in for the emulator. This is the only file that constructs or calls the observers.
//!
//! No instruction runs. A test moves the CPU to where a call or a return would have taken it.

use linger_introspection::{
    Contexts, CpuState, Inspector, Namer, OpenFile, PhysAddr, SavedMachine, Task, VirtAddr,
};
use linger_journal::{CpuIndex, Journal, Names, Position, Space, StoppedCpu};
use linger_observers::{
    Brief, Effect, Event, Heard, MemoryAccess, Observers, RamPart, Scene, SnapshotKind,
};
use linger_records::{FlowId, Lifetimes};
use linger_scenario_format::script::{Exec, Moment, Occasion, Script, Secret};
use linger_taint_engine::cpu::{Cpu, Layout};
use linger_taint_engine::tag;

use super::memory::Memory;
use crate::machines::IN_PROGRAM;

/// Any offsets will do, as long as the fields do not overlap.
const LAYOUT: Layout = Layout {
    regs: 0,
    hflags: 128,
    cr3: 136,
    gs_base: 144,
    kernel_gs_base: 152,
    xcr0: 160,
    fpstt: 168,
    fpregs: 256,
    ft0: 384,
    mmx_t0: 400,
    xmm_t0: 448,
    xmm_regs: 512,
    shadow: 2048,
    slots: 4096,
};
const IN_64_BIT_CODE: u64 = 1 << 15;
const ARGUMENTS: [usize; 4] = [CpuState::RDI, CpuState::RSI, CpuState::RDX, CpuState::RCX];

/// What the observers made of one event.
pub struct Answer {
    effects: Vec<Effect>,
    heard: Heard,
}

impl Answer {
    /// Panics if there was an error.
    #[track_caller]
    pub fn effects(self) -> Vec<Effect> {
        self.heard.unwrap();
        self.effects
    }

    #[track_caller]
    pub fn assert_silent(self) {
        assert_eq!(self.effects(), []);
    }

    #[track_caller]
    pub fn assert_snapshot(self, name: &str, kind: SnapshotKind) {
        let name = name.to_owned();
        assert_eq!(self.effects(), [Effect::Snapshot { name, kind }]);
    }

    #[track_caller]
    pub fn assert_error(self, part: &str) {
        let error = self.heard.unwrap_err();
        assert!(error.contains(part), "{error}");
    }
}

pub struct Harness {
    machine: &'static SavedMachine,
    memory: Memory,
    journal: Journal,
    observers: Observers,
    pub cpu: CpuState,
    pub ns: u64,
    pub is_tracking: bool,
}

impl Harness {
    /// Begins a play that has an empty script and follows no secret.
    pub fn new(machine: &'static SavedMachine) -> Self {
        Self::briefed(machine, &Script::default(), None)
    }

    /// Begins a play of this script in [`IN_PROGRAM`].
    pub fn playing(script: &Script, secret: Option<&str>) -> Self {
        Self::briefed(&IN_PROGRAM, script, secret)
    }

    pub fn briefed(machine: &'static SavedMachine, script: &Script, secret: Option<&str>) -> Self {
        let mut play = Self {
            machine,
            memory: Memory::over(&machine.ram),
            journal: Journal::new(&machine.kernel),
            observers: Observers::new(Brief {
                sought: Vec::new(),
                looks_for_keys: true,
                script,
                secret,
                measured_process: script.lifetimes.as_deref(),
                memory_mib: 128,
            }),
            cpu: machine.cpu,
            ns: 0,
            is_tracking: true,
        };
        let agent = play.agent();
        play.observers.family.note_agent(|| Some(agent));
        play
    }

    fn in_scene<T>(&mut self, work: impl FnOnce(&mut Observers, &mut Scene) -> T) -> T {
        let mut state = raw_state(&self.cpu);
        let mut scene = Scene {
            kernel: &self.machine.kernel,
            cpu: StoppedCpu {
                index: CpuIndex(0),
                registers: Cpu {
                    layout: &LAYOUT,
                    state: &mut state,
                },
                position: Position {
                    pc: self.cpu.rip,
                    instructions: 0,
                    ns: self.ns,
                },
                memory: &self.memory,
                root_disk: &self.machine.root_disk,
            },
            clock_ns: self.ns,
            is_tracking: self.is_tracking,
            journal: &mut self.journal,
            effects: Vec::new(),
        };
        work(&mut self.observers, &mut scene)
    }

    pub fn hear(&mut self, event: Event) -> Answer {
        self.in_scene(|observers, scene| Answer {
            heard: observers.hear(event, scene),
            effects: std::mem::take(&mut scene.effects),
        })
    }

    pub fn arm(&mut self, occasion: Occasion, symbol: &str, process: Option<&str>) -> Answer {
        let moment = Moment {
            occasion,
            symbol: symbol.into(),
            process: process.map(str::to_owned),
        };
        self.hear(Event::SnapshotArmed {
            name: "armed",
            moment: &moment,
        })
    }

    /// Starts an `exec` step whose program is the running process.
    pub fn start_program(&mut self, exec: &Exec) {
        let (task, file) = (self.task(), self.program_file());
        self.hear(Event::ProgramStarting(exec)).effects();
        self.fork(self.agent(), task);
        self.hear(Event::Executing(task)).effects();
        self.hear(Event::MappingCode { task, file }).effects();
    }

    pub fn fork(&mut self, parent: Task, child: Task) {
        self.hear(Event::Forked { parent, child }).assert_silent();
    }

    /// Like the emulator, this tells the observers only of an instruction that they watch.
    fn reach(&mut self) -> Answer {
        match self.watches_instruction(self.cpu.rip) {
            true => self.hear(Event::Reached),
            false => Answer {
                effects: Vec::new(),
                heard: Ok(()),
            },
        }
    }

    /// Stops at the start of a function, as if the saved function's caller had called it instead.
    pub fn call(&mut self, function: &str, arguments: &[u64]) -> Answer {
        self.cpu = self.machine.cpu;
        self.cpu.rip = self.address_of(function);
        for (&register, &value) in ARGUMENTS.iter().zip(arguments) {
            self.cpu.registers[register] = value;
        }
        self.reach()
    }

    /// Stops just after that call has returned.
    pub fn return_with(&mut self, value: u64) -> Answer {
        self.stop_after_call(8, value)
    }

    /// Stops at the same return address further down the stack, as a recursive call would.
    pub fn return_in_deeper_frame(&mut self) -> Answer {
        self.stop_after_call(-120, 0)
    }

    fn stop_after_call(&mut self, stack_change: i64, value: u64) -> Answer {
        let at_entry = self.machine.cpu.stack_pointer().0;
        self.cpu.rip = self.return_address();
        self.cpu.registers[CpuState::RSP] = at_entry.wrapping_add_signed(stack_change);
        self.cpu.registers[CpuState::RAX] = value;
        self.reach()
    }

    pub fn access(&mut self, vaddr: u64, size: usize, is_store: bool) -> Answer {
        self.hear(Event::Accessed(&MemoryAccess {
            vaddr,
            size,
            is_store,
            in_ram: &[self.ram_part(vaddr, size)],
        }))
    }

    pub fn write(&mut self, vaddr: u64, bytes: &[u8]) {
        for (at, &byte) in (vaddr..).zip(bytes) {
            self.memory.set_byte(self.physical(at), byte);
        }
    }

    /// Has the running process declare eight bytes to be a secret, and returns their flow.
    pub fn taint(&mut self, vaddr: u64) -> FlowId {
        let (physical, tags) = (
            self.physical(vaddr),
            [0, 1, 2, 3, 4, 5, 6, 7].map(tag::of_position),
        );
        self.memory.set_tags(physical, &tags);
        self.in_scene(|_, scene| {
            (scene.journal).birth(&scene.cpu, (physical, VirtAddr(vaddr)), 0, &tags);
        });
        self.journal.last_writers(Space::Ram.at(physical.0), &tags)[0].unwrap()
    }

    pub fn watches_instruction(&self, pc: u64) -> bool {
        self.observers.interest_in(pc) != linger_observers::Interest::None
    }

    pub fn watches_page(&self, vaddr: u64) -> bool {
        (self.observers).watch_page(vaddr, self.physical(vaddr), &self.inspector())
    }

    pub fn process_event(&mut self) -> Option<Event<'static>> {
        self.in_scene(|observers, scene| observers.process_event(scene))
    }

    pub fn family(&self) -> Vec<u32> {
        let mut members = Vec::from_iter(self.observers.family.members().iter().copied());
        members.sort_unstable();
        members
    }

    /// The functions on the stack of the call that freed a flow's memory, innermost first.
    pub fn freed_by(&self, flow: FlowId) -> Option<Vec<String>> {
        let namer = Namer::new(self.machine.kernel.clone());
        let mut names = Names::new(&self.journal.contexts, namer);
        let stack = names.code(self.observers.frees.freed_by(flow)?).stack;
        let frames = names.stacks[stack as usize].iter();
        Some(frames.map(|frame| frame.function.clone()).collect())
    }

    pub fn finish_lifetimes(&mut self) -> Result<Option<Lifetimes>, String> {
        self.in_scene(|observers, scene| observers.lifetimes.finish(scene))
    }

    pub fn has_faults(&self) -> bool {
        self.observers.kefence.has_faults()
    }

    pub fn inspector(&self) -> Inspector<'_> {
        Inspector::new(&self.machine.kernel, &self.memory, self.cpu)
    }

    pub fn physical(&self, vaddr: u64) -> PhysAddr {
        self.inspector().translate(vaddr).unwrap()
    }

    pub fn ram_part(&self, vaddr: u64, size: usize) -> RamPart {
        RamPart {
            vaddr: VirtAddr(vaddr),
            physical: self.physical(vaddr),
            size,
        }
    }

    pub fn return_address(&self) -> u64 {
        let at_entry = self.machine.cpu.stack_pointer().0;
        self.inspector().word(at_entry).unwrap()
    }

    /// Looks in the program if the machine was saved in user mode, and otherwise in the kernel.
    pub fn address_of(&self, symbol: &str) -> u64 {
        let machine = self.machine;
        if !machine.cpu.in_user_mode() {
            return machine.kernel.symbol(symbol).expect(symbol).start;
        }
        let (mut contexts, file) = (Contexts::new(machine.kernel.clone()), self.program_file());
        let entries = contexts.entries(&machine.ram, &machine.root_disk, file, symbol);
        // The program is not position independent, so it runs at the addresses in its file.
        entries.first().expect(symbol).address.offset()
    }

    fn program_file(&self) -> OpenFile {
        self.inspector().code_files_of("objects")[0]
    }

    pub fn task(&self) -> Task {
        self.inspector().task().unwrap()
    }

    /// Makes up another process that runs the same program.
    pub fn process(&self, pid: u32) -> Task {
        Task {
            pid,
            tid: pid,
            ..self.task()
        }
    }

    pub fn agent(&self) -> Task {
        let address = self.task_struct(|task| task.name.is("agent"));
        self.inspector().task_at(address).unwrap()
    }

    /// Finds the address of a process's `task_struct` in the kernel's list.
    pub fn task_struct(&self, is_wanted: impl Fn(Task) -> bool) -> u64 {
        let (guest, link) = (self.inspector(), self.offset_of("task_struct.tasks"));
        let first = self.machine.kernel.symbol("init_task").unwrap().start;
        let next = |&task: &u64| Some(guest.word(task + link)? - link).filter(|&it| it != first);
        let mut all = std::iter::successors(Some(first), next);
        all.find(|&it| guest.task_at(it).is_some_and(&is_wanted))
            .unwrap()
    }

    pub fn offset_of(&self, field: &str) -> u64 {
        let field = self.machine.kernel.btf().field(field).expect(field);
        field.extent().start
    }
}

fn raw_state(cpu: &CpuState) -> Vec<u8> {
    let general = (0..)
        .map(|number| LAYOUT.general(number))
        .zip(cpu.registers);
    let system = [
        (LAYOUT.hflags, u64::from(cpu.privilege) | IN_64_BIT_CODE),
        (LAYOUT.cr3, cpu.cr3),
        (LAYOUT.gs_base, cpu.gs_base),
        (LAYOUT.kernel_gs_base, cpu.kernel_gs_base),
    ];
    let mut state = vec![0; LAYOUT.size()];
    for (offset, value) in general.chain(system) {
        state[offset as usize..][..8].copy_from_slice(&value.to_le_bytes());
    }
    state
}

/// An `exec` step whose snapshots are named `exit` and `child`.
pub fn exec() -> Exec {
    Exec {
        exit_snapshot: "exit".into(),
        child_snapshot: "child".into(),
        ..Exec::default()
    }
}

pub fn secret(name: &str, value: &[u8]) -> Secret {
    Secret::new(name, value)
}
