//! Unwinds user-mode frames with the call frame information in a program's `.eh_frame`.

use std::ops::Range;
use std::sync::Arc;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameOffset, EndianSlice, EvaluationResult,
    Expression, LittleEndian, Location, RegisterRule, UnwindContext, UnwindExpression,
    UnwindSection, Value,
};
use object::{Object, ObjectSection};

use super::objects::Elf;
use super::registers::{self, CALLEE_SAVED, RIP, RSP, Registers};
use crate::VirtAddr;

const MAX_EXPRESSION_STEPS: u32 = 256;
/// The register of x86-64 that each of a 32-bit program's DWARF numbers stands for.
const REGISTERS_32: [usize; 9] = [0, 2, 1, 3, RSP, registers::RBP, 4, 5, RIP];
/// A 32-bit function also preserves esi and edi.
const CALLEE_SAVED_32: [usize; 4] = [3, registers::RBP, 4, 5];

type Section<'a> = EhFrame<EndianSlice<'a, LittleEndian>>;

fn parsed(bytes: &[u8], is_32_bit: bool) -> Section<'_> {
    let mut section = Section::new(bytes, LittleEndian);
    section.set_address_size(if is_32_bit { 4 } else { 8 });
    section
}

fn number_of(register: gimli::Register, is_32_bit: bool) -> Option<usize> {
    match is_32_bit {
        true => REGISTERS_32.get(usize::from(register.0)).copied(),
        false => Some(register.0.into()).filter(|&it| it < registers::COUNT),
    }
}

pub struct CallFrames {
    is_32_bit: bool,
    section: Arc<[u8]>,
    bases: BaseAddresses,
    /// The address range of each function, sorted. This index is built here because a static
    /// program has no `.eh_frame_hdr`.
    functions: Vec<(Range<u64>, EhFrameOffset)>,
}

/// The rule that recovers the caller's registers at one instruction.
pub struct Rule {
    is_32_bit: bool,
    section: Arc<[u8]>,
    frame_address: CfaRule<usize>,
    registers: Vec<(usize, RegisterRule<usize>)>,
    is_signal_frame: bool,
}

impl CallFrames {
    pub fn new(elf: &Elf) -> Option<Self> {
        let header = elf.section_by_name(".eh_frame")?;
        let bases = BaseAddresses::default().set_eh_frame(header.address());
        let bytes = header.data().ok()?;
        let is_32_bit = !elf.is_64();
        let section = parsed(bytes, is_32_bit);
        let mut entries = section.entries(&bases);
        let mut functions = Vec::new();
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(function) = partial.parse(Section::cie_from_offset)
            {
                let extent = function.initial_address()..function.end_address();
                functions.push((extent, EhFrameOffset(function.offset())));
            }
        }
        functions.sort_unstable_by_key(|function| function.0.start);
        Some(Self {
            is_32_bit,
            section: bytes.into(),
            bases,
            functions,
        })
    }

    fn entry(&self, address: u64) -> Option<&(Range<u64>, EhFrameOffset)> {
        let before = &self.functions[..self.functions.partition_point(|f| f.0.start <= address)];
        before
            .last()
            .filter(|function| function.0.contains(&address))
    }

    /// The extent of the function that holds `address`.
    pub fn function(&self, address: u64) -> Option<Range<u64>> {
        Some(self.entry(address)?.0.clone())
    }

    /// The extents of all functions, in ascending order.
    pub fn functions(&self) -> impl Iterator<Item = &Range<u64>> {
        self.functions.iter().map(|it| &it.0)
    }

    pub fn rule(&self, address: u64) -> Option<Rule> {
        let section = parsed(&self.section, self.is_32_bit);
        let offset = self.entry(address)?.1;
        let function = section
            .fde_from_offset(&self.bases, offset, Section::cie_from_offset)
            .ok()?;
        let mut context = UnwindContext::new();
        let row = function
            .unwind_info_for_address(&section, &self.bases, &mut context, address)
            .ok()?;
        let rules = row.registers().filter_map(|(register, rule)| {
            Some((number_of(*register, self.is_32_bit)?, rule.clone()))
        });
        Some(Rule {
            section: Arc::clone(&self.section),
            frame_address: row.cfa().clone(),
            registers: rules.collect(),
            is_32_bit: self.is_32_bit,
            is_signal_frame: function.is_signal_trampoline(),
        })
    }
}

impl Rule {
    pub fn caller(
        &self,
        frame: &Registers,
        word: &mut impl FnMut(VirtAddr) -> Option<u64>,
    ) -> Option<Registers> {
        let base = match self.frame_address {
            CfaRule::RegisterAndOffset { register, offset } => {
                self.value(frame, register)? + offset.cast_unsigned()
            }
            CfaRule::Expression(code) => self.evaluate(code, None, frame, word)?,
        };
        let mut caller = Registers {
            after_call: !self.is_signal_frame,
            is_32_bit: self.is_32_bit,
            ..Registers::default()
        };
        let preserved = if self.is_32_bit {
            &CALLEE_SAVED_32[..]
        } else {
            &CALLEE_SAVED
        };
        preserved
            .iter()
            .for_each(|&number| caller.values[number] = frame.values[number]);
        caller.values[RSP] = Some(base.0);
        for (number, rule) in &self.registers {
            caller.values[*number] = match *rule {
                RegisterRule::SameValue => frame.values[*number],
                RegisterRule::Offset(offset) => word(base + offset.cast_unsigned()),
                RegisterRule::ValOffset(offset) => Some((base + offset.cast_unsigned()).0),
                RegisterRule::Register(other) => self.value(frame, other).map(|a| a.0),
                RegisterRule::Expression(code) => self
                    .evaluate(code, Some(base), frame, word)
                    .and_then(&mut *word),
                RegisterRule::ValExpression(code) => {
                    self.evaluate(code, Some(base), frame, word).map(|a| a.0)
                }
                _ => None,
            };
        }
        let is_stuck = [RIP, RSP]
            .iter()
            .all(|&n| caller.values[n] == frame.values[n]);
        (!is_stuck).then_some(caller)
    }

    fn value(&self, frame: &Registers, register: gimli::Register) -> Option<VirtAddr> {
        frame.address(number_of(register, self.is_32_bit)?)
    }

    fn evaluate(
        &self,
        code: UnwindExpression<usize>,
        initial: Option<VirtAddr>,
        frame: &Registers,
        word: &mut impl FnMut(VirtAddr) -> Option<u64>,
    ) -> Option<VirtAddr> {
        let code: Expression<_> = code.get(&parsed(&self.section, self.is_32_bit)).ok()?;
        let address_size = if self.is_32_bit { 4 } else { 8 };
        let (format, version) = (gimli::Format::Dwarf32, 4);
        let mut evaluation = code.evaluation(gimli::Encoding {
            address_size,
            format,
            version,
        });
        evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
        if let Some(initial) = initial {
            evaluation.set_initial_value(initial.0);
        }
        let mut step = evaluation.evaluate();
        loop {
            step = match step.ok()? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, size, .. } if size == address_size => {
                    evaluation.resume_with_memory(Value::Generic(word(VirtAddr(address))?))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    let value = self.value(frame, register)?;
                    evaluation.resume_with_register(Value::Generic(value.0))
                }
                _ => return None,
            };
        }
        match evaluation.as_result().first()?.location {
            Location::Address { address } => Some(VirtAddr(address)),
            _ => None,
        }
    }
}
