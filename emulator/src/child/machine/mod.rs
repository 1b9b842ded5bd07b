//! The guest's hardware: its CPUs, RAM and devices, and the shadow of each.
//!
//! QEMU owns the CPUs' state and the RAM, and changes them while the guest runs. Here they are only
//! lent out as slices that borrow from the [`Machine`], and the dispatcher holds no such borrow when
//! it returns to QEMU.

mod cpus;
mod devices;
mod ram;

use std::io;
use std::path::Path;

use linger_journal::{CpuIndex, DiskId, Position, Space, StoppedCpu};
use linger_records::Place;
use linger_scenario_format::script::SleepState;
use linger_taint_engine::cpu::Layout;
use linger_taint_engine::flows::Location;
use linger_taint_engine::residue::Pages;

use super::qemu::{self, CodeSite, Qemu, Restart};
pub use cpus::Cpus;
pub use devices::{Devices, Disk};
pub use ram::{PAGE, Ram, Span};

/// Bytes of the machine that a snapshot examines as one whole.
pub struct Contents<'a> {
    pub place: Place,
    pub source: Source<'a>,
    /// The address of the first byte. Within a register it is 0.
    pub address: u64,
    pub bytes: &'a [u8],
    pub tags: &'a [u8],
    pub pages: Option<Pages<'a>>,
}

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Space(Space),
    Register {
        cpu: CpuIndex,
        name: &'a str,
        /// Where the register lies in the CPU's state.
        offset: u32,
    },
}

impl Source<'_> {
    /// Gives the place by which the journal knows the byte at `address`.
    pub fn at(self, address: u64) -> Location {
        match self {
            Self::Space(space) => space.at(address),
            Self::Register { cpu, offset, .. } => {
                Space::Registers(cpu).at(u64::from(offset) + address)
            }
        }
    }
}

pub struct Machine {
    pub qemu: Qemu,
    pub cpus: Cpus,
    pub ram: Ram,
    pub devices: Devices,
    /// This is set while the machine sleeps.
    pub sleep: Option<SleepState>,
}

/// The files of a saved machine, for QEMU's state and for that of our own devices.
const QEMU_FILE: &str = "machine";
const DEVICES_FILE: &str = "devices";

impl Machine {
    /// # Safety
    /// QEMU must have built its machine, with `layout` as the layout of each CPU's state. Only one
    /// `Machine` may exist, and nothing may borrow from it while the guest runs.
    #[allow(unsafe_code, reason = "the caller vouches for QEMU's memory")]
    pub unsafe fn new(qemu: Qemu, layout: Layout, devices: Devices) -> Self {
        // SAFETY: these ask for no more than the caller has promised.
        let (cpus, ram) = unsafe { (Cpus::new(qemu, layout), Ram::new(qemu)) };
        Self {
            qemu,
            cpus,
            ram,
            devices,
            sleep: None,
        }
    }

    pub fn now_ns(&self) -> u64 {
        (self.qemu.now_ns)()
    }

    /// Gives the position of the running CPU.
    pub fn position(&self, site: CodeSite) -> Position {
        self.qemu.position_at(self.cpus.running(), site)
    }

    pub fn root_disk(&self) -> &Disk {
        self.devices.drives.disk(DiskId::Root)
    }

    pub fn stopped(&mut self, index: CpuIndex, position: Position) -> StoppedCpu<'_> {
        StoppedCpu {
            index,
            registers: self.cpus.registers(index),
            position,
            memory: &self.ram,
            root_disk: self.devices.drives.disk(DiskId::Root),
        }
    }

    pub fn running_cpu_at(&mut self, position: Position) -> StoppedCpu<'_> {
        self.stopped(self.cpus.running(), position)
    }

    /// Shows `visit` everything in the machine that can hold a secret.
    pub fn for_each_contents(&self, visit: &mut dyn FnMut(Contents)) {
        let visit = &mut |contents: Contents| {
            if self.keeps(contents.place) {
                visit(contents);
            }
        };
        let survey = self.ram.survey_pages();
        for (address, bank) in self.ram.banks() {
            visit(Contents {
                place: Place::Ram,
                source: Source::Space(Space::Ram),
                address,
                bytes: self.ram.bytes(bank),
                tags: self.ram.tags(bank),
                pages: survey.as_ref().map(|it| it.of_bank(address)),
            });
        }
        self.cpus
            .all()
            .for_each(|cpu| self.for_each_register(cpu, visit));
        for device in self.devices.all() {
            device.for_each_memory(self.qemu, &self.ram, &mut |memory| {
                visit(Contents {
                    place: memory.place,
                    source: Source::Space(memory.space),
                    address: memory.address,
                    bytes: memory.bytes,
                    tags: memory.tags,
                    pages: None,
                });
            });
        }
    }

    /// Whether a place has power, or needs none, to keep its contents.
    pub fn keeps(&self, place: Place) -> bool {
        match self.sleep {
            None => true,
            Some(SleepState::Ram) => place != Place::Register,
            Some(SleepState::Disk) => place == Place::Disk,
        }
    }

    pub fn for_each_register(&self, cpu: CpuIndex, visit: &mut dyn FnMut(Contents)) {
        for (name, range) in self.cpus.layout().registers() {
            let (bytes, tags) = self.cpus.register(cpu, range.clone());
            let (name, offset) = (name.as_str(), range.start);
            visit(Contents {
                place: Place::Register,
                source: Source::Register { cpu, name, offset },
                address: 0,
                bytes,
                tags,
                pages: None,
            });
        }
    }

    /// Resets QEMU's CPUs and devices. The disks keep their contents, and so does RAM unless the
    /// start is a cold one.
    pub fn reset_hardware(&mut self, how: Restart) {
        self.sleep = None;
        (self.qemu.restart)(how);
    }

    /// Clears the tags of all that [`Self::reset_hardware`] has cleared.
    pub fn reset_shadows(&mut self) {
        for cpu in self.cpus.all() {
            self.cpus.registers(cpu).clear_tags();
        }
        (self.devices.all_mut().into_iter()).for_each(|device| device.reset());
    }

    /// Saves a machine that holds no taint.
    pub fn save(&mut self, folder: &Path) -> io::Result<()> {
        qemu::with_path(self.qemu.save, &folder.join(QEMU_FILE))?;
        self.devices.save(&folder.join(DEVICES_FILE))
    }

    pub fn restore(&mut self, folder: &Path) -> io::Result<()> {
        qemu::with_path(self.qemu.restore, &folder.join(QEMU_FILE))?;
        self.devices.restore(&folder.join(DEVICES_FILE))
    }
}
