//! Declares the secrets that a scenario says are born at a function's call or return.

use linger_introspection::{CpuState, Inspector};
use linger_scenario_format::script::{Birth, BirthLength, BirthPointer, Occasion, Script};

use crate::arguments::Convention;
use crate::declarations::Declarations;
use crate::event::Event;
use crate::family::Family;
use crate::function_probes::{FunctionProbes, Scope};
use crate::kernel_functions::{KernelFunctions, KernelReturns};
use crate::observer::Heard;
use crate::scene::Scene;

struct Awaited {
    birth: Birth,
    has_come: bool,
}

/// What a call's arguments say about the secret.
struct Buffer {
    /// This is `None` if the function's result is the address.
    address: Option<u64>,
    size: u64,
    /// The bounds of a goroutine's stack, which Go may move during the call.
    go_stack: Option<(u64, u64)>,
}

#[derive(Default)]
pub struct Births {
    in_programs: FunctionProbes<Awaited, Buffer>,
    in_kernel: Vec<Awaited>,
    kernel_functions: KernelFunctions,
    /// Each call is noted with an index in `in_kernel`.
    kernel_returns: KernelReturns<(usize, Buffer)>,
}

impl Births {
    pub fn new(script: &Script) -> Self {
        let mut births = Self::default();
        for birth in &script.births {
            match &birth.moment.process {
                Some(name) => births.await_in(Scope::Named(name.clone()), birth),
                None => births.in_kernel.push(Awaited::new(birth)),
            }
        }
        births
    }

    fn await_in(&mut self, scope: Scope, birth: &Birth) {
        (self.in_programs).add(&birth.moment.symbol, scope, Awaited::new(birth));
    }

    pub fn hear(
        &mut self,
        event: Event,
        scene: &mut Scene,
        family: &Family,
        declarations: &mut Declarations,
    ) -> Heard {
        match event {
            Event::StepsBegan => self.arm(scene),
            Event::ProgramStarting(exec) => {
                (exec.births.iter()).for_each(|birth| self.await_in(Scope::Program, birth));
            }
            Event::MappingCode { task, file } => {
                self.in_programs.find_in_mapping(task, file, scene, family);
            }
            Event::Reached if self.watches_instruction(scene.pc()) => {
                self.reached_in_program(scene, family, declarations)?;
                self.reached_in_kernel(scene, declarations)?;
            }
            Event::ProgramEnded => self.end_program()?,
            Event::StepsEnded => self.end_steps()?,
            _ => {}
        }
        Ok(())
    }

    pub fn watches_instruction(&self, pc: u64) -> bool {
        self.in_programs.may_stop_at(pc)
            || self.kernel_functions.may_stop_at(pc)
            || self.kernel_returns.may_stop_at(pc)
    }

    pub fn watches_processes(&self) -> bool {
        !self.in_programs.watches.is_empty()
    }

    fn arm(&mut self, scene: &mut Scene) {
        let watches = self.in_programs.watches.iter();
        let processes = watches.filter_map(|it| it.purpose.birth.moment.process.clone());
        for process in Vec::from_iter(processes) {
            self.in_programs.find_in_running(&process, scene);
        }
        if !self.in_kernel.is_empty() {
            let names = self.in_kernel.iter().map(Awaited::function);
            self.kernel_functions = KernelFunctions::probe(names, scene);
        }
    }

    fn reached_in_program(
        &mut self,
        scene: &mut Scene,
        family: &Family,
        declarations: &mut Declarations,
    ) -> Heard {
        let probes = &mut self.in_programs;
        for (watch, buffer) in probes.take_returns(scene) {
            (probes.watches[watch].purpose).declare(&buffer, scene, declarations)?;
        }
        for call in probes.calls(scene, family) {
            let awaited = &mut probes.watches[call.watch].purpose;
            if call.is_specialised && awaited.needs_arguments() {
                return Err(awaited.failure(
                    "the compiler has made a copy of the function that may take other arguments; \
                     mark it `__attribute__((noipa))`",
                ));
            }
            let convention = match call.is_go {
                true => Convention::Go,
                false => Convention::C,
            };
            if let Some(buffer) = awaited.hear_call(convention, scene, declarations)? {
                probes.await_return(call, buffer, scene)?;
            }
        }
        Ok(())
    }

    fn reached_in_kernel(&mut self, scene: &mut Scene, declarations: &mut Declarations) -> Heard {
        for (index, buffer) in self.kernel_returns.take(scene) {
            self.in_kernel[index].declare(&buffer, scene, declarations)?;
        }
        let Some(index) = self.kernel_functions.reached(scene) else {
            return Ok(());
        };
        // Several secrets may come from one function.
        let function = self.in_kernel[index].function().to_owned();
        for (index, awaited) in self.in_kernel.iter_mut().enumerate() {
            if awaited.function() == function
                && let Some(buffer) = awaited.hear_call(Convention::C, scene, declarations)?
            {
                self.kernel_returns.await_return((index, buffer), scene)?;
            }
        }
        Ok(())
    }

    fn end_program(&mut self) -> Heard {
        for index in 0..self.in_programs.watches.len() {
            let is_open = self.in_programs.has_open_call(index);
            let watch = &mut self.in_programs.watches[index];
            if watch.scope != Scope::Program {
                continue;
            }
            watch.scope = Scope::Nowhere;
            if is_open {
                return Err(watch.purpose.failure("a call of it did not return"));
            }
            (watch.purpose).check_has_come(watch.is_found, "no file that the program ran")?;
        }
        Ok(())
    }

    fn end_steps(&self) -> Heard {
        for watch in &self.in_programs.watches {
            if let Scope::Named(process) = &watch.scope {
                let place = format!("no process named {process}");
                watch.purpose.check_has_come(watch.is_found, &place)?;
            }
        }
        self.in_kernel.iter().try_for_each(|awaited| {
            let is_found = self.kernel_functions.has_found(awaited.function());
            awaited.check_has_come(is_found, "neither the kernel nor a loaded module")
        })
    }
}

impl Awaited {
    fn new(birth: &Birth) -> Self {
        Self {
            birth: birth.clone(),
            has_come: false,
        }
    }

    fn function(&self) -> &str {
        &self.birth.moment.symbol
    }

    fn needs_arguments(&self) -> bool {
        self.birth.pointer != BirthPointer::Result
            || matches!(self.birth.length, BirthLength::Argument(_))
    }

    fn failure(&self, problem: &str) -> String {
        let (name, function) = (&self.birth.name, self.function());
        format!("the secret {name} cannot be taken from {function}: {problem}")
    }

    /// Gives the buffer back if its secret is due at the call's return.
    fn hear_call(
        &mut self,
        convention: Convention,
        scene: &mut Scene,
        declarations: &mut Declarations,
    ) -> Result<Option<Buffer>, String> {
        let buffer = Buffer::of(&self.birth, convention, &scene.inspector());
        let buffer = buffer.ok_or_else(|| self.failure("its arguments cannot be read"))?;
        if self.birth.only_length.is_some_and(|it| it != buffer.size) {
            return Ok(None);
        }
        if let Some(caller) = &self.birth.caller {
            let context = scene.context();
            if !scene.journal.contexts.is_called_from(context, caller) {
                return Ok(None);
            }
        }
        match self.birth.moment.occasion {
            Occasion::Return => Ok(Some(buffer)),
            _ => self.declare(&buffer, scene, declarations).map(|()| None),
        }
    }

    fn declare(
        &mut self,
        buffer: &Buffer,
        scene: &mut Scene,
        declarations: &mut Declarations,
    ) -> Heard {
        self.has_come = true;
        let address = buffer.present_address(&scene.inspector());
        if address == 0 {
            return Err(self.failure("the pointer is null"));
        }
        let advice = match self.birth.moment.occasion {
            Occasion::Return => "check POINTER and LENGTH, and that the call succeeds",
            _ => {
                "check POINTER and LENGTH, and use `return` if the function is the first to touch it"
            }
        };
        let writer_pc = match self.birth.moment.occasion {
            Occasion::Return => call_before(scene.pc(), &scene.inspector()),
            _ => scene.pc(),
        };
        (declarations.declare(
            &self.birth.name,
            (address, buffer.size, writer_pc),
            advice,
            scene,
        ))
        .map_err(|problem| self.failure(&problem))
    }

    /// `nowhere` is the subject of a sentence that says where the function was looked for.
    fn check_has_come(&self, is_found: bool, nowhere: &str) -> Heard {
        let is_choosy = self.birth.caller.is_some() || self.birth.only_length.is_some();
        Err(self.failure(&match (self.has_come, is_found) {
            (true, _) => return Ok(()),
            (_, false) => format!(
                "{nowhere} has that function; check the spelling, and that it is not inlined or \
                 stripped"
            ),
            _ if is_choosy => "no call matched `caller` and `only_length`".into(),
            _ => "it was never called".into(),
        }))
    }
}

impl Buffer {
    fn of(birth: &Birth, convention: Convention, guest: &Inspector) -> Option<Self> {
        Some(Self {
            address: match birth.pointer {
                BirthPointer::Argument(number) => Some(convention.argument(number, guest)?),
                BirthPointer::Result => None,
            },
            size: match birth.length {
                // An `int` leaves the upper half of its register undefined.
                BirthLength::Argument(number) => convention.argument(number, guest)? & 0xffff_ffff,
                BirthLength::Bytes(bytes) => bytes,
            },
            go_stack: (convention == Convention::Go)
                .then(|| go_stack(guest))
                .flatten(),
        })
    }

    fn present_address(&self, guest: &Inspector) -> u64 {
        let Some(address) = self.address else {
            return guest.cpu.registers[CpuState::RAX];
        };
        match self.go_stack.and_then(|old| Some((old, go_stack(guest)?))) {
            Some(((low, high), (_, new_high))) if (low..high).contains(&address) => {
                new_high.wrapping_sub(high - address)
            }
            _ => address,
        }
    }
}

/// Go keeps the running goroutine in a register, and that starts with the bounds of its stack.
fn go_stack(guest: &Inspector) -> Option<(u64, u64)> {
    let goroutine = guest.cpu.registers[CpuState::R14];
    Some((
        guest.word(goroutine)?,
        guest.word(goroutine.wrapping_add(8))?,
    ))
}

/// Gives the address of the call that has just returned, because the next instruction may belong to
/// another line. A call is 0xe8 and an offset, or 0xff and an operand of one of a few sizes.
fn call_before(return_address: u64, guest: &Inspector) -> u64 {
    let starts = [(5, 0xe8), (6, 0xff), (2, 0xff), (3, 0xff)].into_iter();
    let mut starts = starts.map(|(size, opcode)| (return_address.wrapping_sub(size), opcode));
    let is_call = |&(address, opcode): &(u64, u8)| {
        let mut byte = [0];
        guest.read(address, &mut byte).is_some() && byte == [opcode]
    };
    starts.find(is_call).map_or(return_address, |it| it.0)
}
