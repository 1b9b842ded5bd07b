//! Reads the kernel's data structures, with one module for each subsystem.
//!
//! Offsets come from BTF. A read returns `None` if the memory is missing, if the type lacks the
//! field, or if the value is impossible.

pub mod collections;
pub mod cpu;
pub mod fs;
pub mod kefence;
pub mod map_counts;
pub mod module;
pub mod net;
pub mod page;
pub mod page_type;
pub mod pipe;
pub mod printk;
pub mod sched;
pub mod sheaves;
pub mod slab;
pub mod swap;
pub mod swiotlb;
pub mod tty;
pub mod vma;
pub mod vmalloc;

use std::ops::Range;

use linger_records::State;

use crate::bytes::Bytes;
use crate::machine::PAGE_SIZE;
use crate::paging::{AddressSpace, read_pages, read_word};
use crate::{CpuState, Field, Kernel, PhysAddr, PhysicalMemory, VirtAddr};

/// The addresses of the direct map and of the `struct page` array in a kernel that does not
/// randomise them (Documentation/arch/x86/x86_64/mm.rst).
const FIXED_DIRECT_MAP: u64 = 0xffff_8880_0000_0000;
const FIXED_VMEMMAP: u64 = 0xffff_ea00_0000_0000;
const MAX_RAM: u64 = 1 << 40;
/// No machine of linger's has more, whatever its kernel is told to allow for.
const MAX_CPUS: u32 = 8;

/// A range of kernel memory whose purpose and state a subsystem knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Buffer {
    pub extent: Range<VirtAddr>,
    pub state: State,
    pub purpose: &'static str,
}

impl Buffer {
    pub fn new(start: VirtAddr, size: u64, state: State, purpose: &'static str) -> Self {
        let extent = start..start + size;
        Self {
            extent,
            state,
            purpose,
        }
    }
}

/// A view of a running kernel's memory, from one CPU. Creating one takes only a few reads.
#[derive(Clone, Copy)]
pub struct Guest<'a> {
    pub kernel: &'a Kernel,
    pub memory: &'a dyn PhysicalMemory,
    /// The end of the highest page of RAM.
    pub ram_end: PhysAddr,
    direct_map: VirtAddr,
    vmemmap: Option<VirtAddr>,
    pub cpu: u8,
    per_cpu_offset: u64,
    levels: u32,
}

impl<'a> Guest<'a> {
    /// The view from the first CPU, which also serves where the CPU does not matter.
    pub fn new(kernel: &'a Kernel, memory: &'a dyn PhysicalMemory) -> Self {
        let at = kernel.memory_variables();
        let variable =
            |address: Option<VirtAddr>| memory.word(PhysAddr(kernel.image_physical(address?.0)?));
        let five_levels = variable(at.five_levels).is_some_and(|on| on as u32 != 0);
        let frames = variable(kernel.needed("max_pfn", at.frames));
        let ram_size = frames.unwrap_or(0).saturating_mul(PAGE_SIZE);
        Self {
            kernel,
            memory,
            ram_end: PhysAddr(ram_size.min(MAX_RAM)),
            direct_map: VirtAddr(variable(at.direct_map).unwrap_or(FIXED_DIRECT_MAP)),
            vmemmap: at
                .has_vmemmap
                .then(|| VirtAddr(variable(at.vmemmap).unwrap_or(FIXED_VMEMMAP))),
            cpu: 0,
            // Without SMP, per-CPU variables are ordinary ones.
            per_cpu_offset: variable(at.per_cpu_offsets).unwrap_or(0),
            levels: if five_levels { 5 } else { 4 },
        }
    }

    /// The view from the CPU with this number.
    pub fn on_cpu(self, cpu: u8) -> Self {
        if cpu == self.cpu {
            return self;
        }
        let offsets = self.kernel.optional_address("__per_cpu_offset");
        let offset = offsets.and_then(|it| self.word(it + 8 * u64::from(cpu)));
        Self {
            cpu,
            per_cpu_offset: offset.unwrap_or(0),
            ..self
        }
    }

    /// The view from each CPU that the kernel knows, offline or not.
    pub fn cpus(&self) -> impl Iterator<Item = Self> + use<'a> {
        let (guest, count) = (*self, self.kernel.optional_address("nr_cpu_ids"));
        let count = match count.and_then(|it| self.array(it)) {
            Some(count) => u32::from_le_bytes(count),
            // A kernel that has no such variable always uses as many as it was built for.
            None => self.kernel.most_cpus() as u32,
        };
        (0..count.clamp(1, MAX_CPUS) as u8).map(move |cpu| guest.on_cpu(cpu))
    }

    pub fn address_space(&self, root: PhysAddr) -> AddressSpace<'a> {
        AddressSpace {
            memory: self.memory,
            root,
            levels: self.levels,
            pointer_size: 8,
            known_page: None,
        }
    }

    /// The address space in which the CPU is running.
    pub fn space_of(&self, cpu: &CpuState) -> AddressSpace<'a> {
        AddressSpace {
            pointer_size: cpu.pointer_size(),
            ..self.address_space(cpu.page_tables())
        }
    }

    pub fn direct_address(&self, address: PhysAddr) -> VirtAddr {
        self.direct_map + address.0
    }

    pub fn is_direct(&self, address: VirtAddr) -> bool {
        address - self.direct_map < self.ram_end.0
    }

    /// Translates a kernel address.
    pub fn physical(&self, address: VirtAddr) -> Option<PhysAddr> {
        if self.is_direct(address) {
            return Some(PhysAddr(address - self.direct_map));
        }
        let in_image = |address: VirtAddr| self.kernel.image_physical(address.0).map(PhysAddr);
        in_image(address).or_else(|| {
            let root = in_image(self.kernel.address_of("init_top_pgt")?)?;
            self.address_space(root)
                .translate(kernel_pointer(address.0)?)
        })
    }

    pub fn read(&self, address: VirtAddr, buffer: &mut [u8]) -> Option<()> {
        read_pages(self.memory, |page| self.physical(page), address, buffer)
    }

    pub fn array<const N: usize>(&self, address: VirtAddr) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes)?;
        Some(bytes)
    }

    pub fn word(&self, address: VirtAddr) -> Option<u64> {
        read_word(self.memory, |page| self.physical(page), address)
    }

    /// Reads a pointer. Returns `None` if it is null or does not point into the kernel.
    pub fn follow(&self, address: VirtAddr) -> Option<VirtAddr> {
        kernel_pointer(self.word(address)?)
    }

    /// Reads the integer member `path`, such as `task_struct.pid`, of the struct at `base`.
    pub fn get(&self, base: VirtAddr, path: &'static str) -> Option<u64> {
        let Field { offset, size, bits } = self.kernel.field(path)?;
        let mut bytes = [0; 8];
        let value = match size {
            8 => self.word(base + offset)?,
            _ => {
                self.read(base + offset, bytes.get_mut(..size as usize)?)?;
                u64::from_le_bytes(bytes)
            }
        };
        Some(match bits {
            Some((shift, width)) => value >> shift & u64::MAX >> 64u8.checked_sub(width)?,
            None => value,
        })
    }

    /// Reads an `int` member, such as an `atomic_t`.
    pub fn get_signed(&self, base: VirtAddr, path: &'static str) -> Option<i64> {
        Some((self.get(base, path)? as i32).into())
    }

    /// Reads the pointer member `path`. Returns `None` if it is null or does not point into the
    /// kernel.
    pub fn pointer(&self, base: VirtAddr, path: &'static str) -> Option<VirtAddr> {
        kernel_pointer(self.get(base, path)?)
    }

    /// Whether the member `path` points at the kernel's `symbol`.
    pub fn points_at(&self, base: VirtAddr, path: &'static str, symbol: &'static str) -> bool {
        let target = self.pointer(base, path);
        target.is_some() && target == self.kernel.address_of(symbol)
    }

    pub fn member(&self, base: VirtAddr, path: &'static str) -> Option<VirtAddr> {
        Some(base + self.kernel.offset_of(path)?)
    }

    /// C's `container_of`.
    pub fn container(&self, member: VirtAddr, path: &'static str) -> Option<VirtAddr> {
        Some(member - self.kernel.offset_of(path)?)
    }

    /// Element `index` of an array of struct `name`.
    pub fn element(&self, array: VirtAddr, name: &'static str, index: u64) -> Option<VirtAddr> {
        Some(array + index.wrapping_mul(self.kernel.size_of(name)?))
    }

    /// Turns a per-CPU pointer into the address of this CPU's instance.
    pub fn this_cpu(&self, pointer: VirtAddr) -> VirtAddr {
        pointer + self.per_cpu_offset
    }

    pub fn per_cpu(&self, symbol: &'static str) -> Option<VirtAddr> {
        Some(self.this_cpu(self.kernel.address_of(symbol)?))
    }

    /// Reads an array of `count` words. The caller must bound the count.
    pub fn words(&self, array: VirtAddr, count: usize) -> Option<Vec<u64>> {
        let mut bytes = vec![0; 8 * count];
        self.read(array, &mut bytes)?;
        let words = bytes.as_chunks().0.iter();
        Some(words.map(|&word| u64::from_le_bytes(word)).collect())
    }

    /// Reads a C string of fewer than 256 bytes.
    pub fn string(&self, address: VirtAddr) -> Option<String> {
        let mut bytes = [0; 256];
        let on_first_page = bytes
            .len()
            .min((PAGE_SIZE - address.page_offset()) as usize);
        self.read(address, &mut bytes[..on_first_page])?;
        if !bytes[..on_first_page].contains(&0) {
            self.read(address, &mut bytes)?;
        }
        let text = bytes.until_nul();
        (text.len() < bytes.len()).then(|| String::from_utf8_lossy(text).into_owned())
    }
}

pub fn kernel_pointer(value: u64) -> Option<VirtAddr> {
    Some(VirtAddr(value)).filter(|address| address.is_kernel())
}

#[cfg(test)]
mod tests {
    use crate::testing::KernelBuilder;

    #[test]
    fn members_are_read_at_their_own_width_and_missing_ones_are_recorded() {
        let members = "low:6b middle:5b high:5b short:2 wide:16";
        let mut machine = KernelBuilder::default().structure("s", members).build();
        let object = machine.allocate();
        machine.write(object, &[0b1100_0001, 0b1111_1010, 0x34, 0x12, 0xff]);
        let paths = ["s.low", "s.middle", "s.short", "s.wide", "s.absent"];
        let values = paths.map(|path| machine.guest().get(object, path));
        assert_eq!(values, [Some(1), Some(0b01011), Some(0x1234), None, None]);
        assert_eq!(machine.kernel.either_field("s.old", "s.low"), "s.low");
        assert_eq!(machine.kernel.lacks(), ["s.absent"]);
    }

    #[test]
    fn a_string_may_end_at_the_end_of_ram_but_must_end() {
        let mut machine = KernelBuilder::default().build();
        let end = machine.guest().direct_address(machine.guest().ram_end);
        machine.write(end - 3, b"ok\0");
        assert_eq!(machine.guest().string(end - 3).as_deref(), Some("ok"));
        let page = machine.allocate();
        machine.write(page + 4090, b"across pages\0");
        assert_eq!(machine.guest().string(page + 4090).unwrap(), "across pages");
        machine.write(page, &[b'x'; 256]);
        assert_eq!(machine.guest().string(page), None);
    }
}
