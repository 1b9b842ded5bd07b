//! Answers the orders that only look at the paused machine.

use std::ops::Range;
use std::path::PathBuf;

use linger_introspection::{Debuggee, Kernel, Origin, PIECE_BYTES, PhysAddr};
use linger_journal::{CpuIndex, DiskId, Journal, Space};
use linger_taint_engine::flows::Location;
use linger_taint_engine::tag::{self, Meaning};

use super::registers;
use crate::child::machine::Machine;
use crate::conversation::{Answer, Memory, Order, Taint};

pub struct Examined<'a> {
    pub kernel: &'a Kernel,
    pub machine: &'a Machine,
    pub journal: &'a Journal,
    pub module_folders: &'a [PathBuf],
}

impl Examined<'_> {
    pub fn guest(&self) -> Debuggee<'_> {
        Debuggee::new(self.kernel, &self.machine.ram, self.machine.root_disk())
    }

    /// Returns `None` if the guest has no such thing.
    pub fn answer(&self, order: Order) -> Option<Answer> {
        let (guest, machine) = (self.guest(), self.machine);
        let untagged = |bytes| {
            let tags = Vec::new();
            Answer::Memory(Memory { bytes, tags })
        };
        Some(match order {
            Order::Read {
                pid,
                extent,
                with_tags,
            } => Answer::Memory(self.read(pid, extent, with_tags)),
            Order::ReadRam(extent) => {
                let size = extent.end.checked_sub(extent.start)? as usize;
                let span = machine.ram.span_at(PhysAddr(extent.start), size)?;
                untagged(machine.ram.bytes(span).to_vec())
            }
            Order::Registers {
                pid,
                tid,
                in_user_mode,
            } => {
                let cpus = &machine.cpus;
                // Every idle task has the same id, so the CPU whose turn it is comes first.
                let mut candidates = [cpus.running()].into_iter().chain(cpus.all());
                let running_on =
                    candidates.find(|cpu| guest.running(cpu.0).is_none_or(|it| it.tid == tid));
                let is_wanted =
                    |&cpu: &CpuIndex| cpus.state(cpu, 0).in_user_mode() || !in_user_mode;
                Answer::Registers(Box::new(match running_on.filter(is_wanted) {
                    Some(cpu) => registers::on_cpu(machine, cpu),
                    None => registers::saved(machine, guest.saved_registers(pid, tid)?),
                }))
            }
            Order::Cpus => Answer::Cpus(Vec::from_iter(machine.cpus.all().map(|cpu| {
                let tid = guest.running(cpu.0).map_or(0, |it| it.tid);
                (tid, registers::on_cpu(machine, cpu))
            }))),
            Order::TaggedRegister(name) => {
                let cpus = &machine.cpus;
                let (_, range) = cpus.layout().registers().find(|(it, _)| *it == name)?;
                let (bytes, tags) = cpus.register(cpus.running(), range);
                Answer::Memory(Memory {
                    bytes: bytes.to_vec(),
                    tags: tags.iter().map(|&tag| self.taint(tag, None)).collect(),
                })
            }
            Order::Processes => Answer::Processes(guest.processes()),
            Order::Process(pid) => Answer::Process(guest.process(pid)?),
            Order::Populated(pid) => Answer::Ranges(guest.populated(pid)?),
            Order::MappedFile { pid, address } => untagged(guest.mapped_file(pid, address)?),
            Order::File(path) => untagged(guest.file(&path)?),
            Order::Modules => Answer::Modules(guest.modules()),
            Order::KernelCode(None) => Answer::KernelCode(guest.kernel_code()?),
            Order::KernelCode(Some(module)) => {
                Answer::KernelCode(guest.module_code(&module, self.module_folders)?)
            }
            Order::KernelLayout => Answer::KernelLayout(guest.kernel_layout()?),
            Order::Banks => {
                let banks =
                    (machine.ram.banks()).map(|(start, it)| start..start + it.size() as u64);
                Answer::Ranges(banks.into_iter().filter(|it| !it.is_empty()).collect())
            }
            _ => return None,
        })
    }

    fn read(&self, pid: u32, extent: Range<u64>, with_tags: bool) -> Memory {
        let (guest, mut memory, mut at) = (self.guest(), Memory::default(), extent.start);
        let locate = guest.locator(pid);
        while at < extent.end {
            let size = (extent.end - at).min(PIECE_BYTES - at % PIECE_BYTES);
            let piece = &mut [0; PIECE_BYTES as usize][..size as usize];
            let Some((place, tags)) = locate(at).and_then(|it| self.read_piece(it, piece)) else {
                break;
            };
            memory.bytes.extend_from_slice(piece);
            if with_tags {
                let taint = |(index, &tag)| self.taint(tag, place.map(|it| it.plus(index)));
                memory.tags.extend(tags.iter().enumerate().map(taint));
            }
            at += size;
        }
        memory
    }

    /// Fills `piece`, and gives its place in the journal and its tags.
    fn read_piece(&self, origin: Origin, piece: &mut [u8]) -> Option<(Option<Location>, &[u8])> {
        let (disk, offset) = match origin {
            Origin::Zeros => return Some((None, &[0; PIECE_BYTES as usize][..piece.len()])),
            Origin::Ram(address) => {
                let ram = &self.machine.ram;
                let span = ram.span_at(address, piece.len())?;
                piece.copy_from_slice(ram.bytes(span));
                return Some((Some(Space::Ram.at(address.0)), ram.tags(span)));
            }
            Origin::Swap(offset) => (DiskId::Swap, offset),
            Origin::RootDisk(offset) => (DiskId::Root, offset),
        };
        let tags = self.machine.devices.drives.disk(disk).read(offset, piece)?;
        Some((Some(Space::Disk(disk).at(offset)), tags))
    }

    fn taint(&self, tag: u8, place: Option<Location>) -> Taint {
        match tag::meaning(tag) {
            Meaning::Clean => Taint::Clean,
            Meaning::Mixed => Taint::Mixed,
            Meaning::Position(position) if !self.journal.keeps_offsets() => {
                Taint::Position(position)
            }
            Meaning::Position(position) => {
                let offset = place.map(|it| self.journal.offsets(it, 1)[0].for_tag(tag));
                let period = tag::CODE_COUNT;
                (offset.and_then(|it| it.exact()))
                    .map_or(Taint::Modulo { position, period }, Taint::Position)
            }
        }
    }
}
