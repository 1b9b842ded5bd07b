//! A kernel that has only the types and symbols that one test needs, and the RAM that it runs in.

use std::collections::HashMap;

use super::btf::{BtfBuilder, TypeId};
use crate::linux::Guest;
use crate::machine::PAGE_SIZE;
use crate::symbols::SymbolsBuilder;
use crate::{Btf, Kernel, VirtAddr};

const RAM_SIZE: u64 = 1 << 20;
/// The image starts at physical address 0, and each symbol has one page of it.
const IMAGE: u64 = 0xffff_ffff_8100_0000;
const IMAGE_SIZE: u64 = 16 * PAGE_SIZE;
const DIRECT_MAP: u64 = 0xffff_8880_0000_0000;

#[derive(Default)]
pub struct KernelBuilder {
    btf: BtfBuilder,
    /// The type and size in bits of each struct so far.
    structs: HashMap<&'static str, (TypeId, u32)>,
    symbols: Vec<&'static str>,
}

impl KernelBuilder {
    /// Declares a packed struct. Each word of `members` is `NAME:TYPE`, where the type is a size
    /// in bytes (`8`), a width in bits (`3b`) or the name of an earlier struct.
    pub fn structure(mut self, name: &'static str, members: &str) -> Self {
        let mut end = 0;
        let members = Vec::from_iter(members.split_whitespace().map(|member| {
            let (name, kind) = member.split_once(':').unwrap();
            let (id, bits, width) = match (self.structs.get(kind), kind.strip_suffix('b')) {
                (Some(&(id, bits)), _) => (id, bits, 0),
                (None, Some(width)) => {
                    let width = width.parse().unwrap();
                    (self.btf.integer(4), width, width)
                }
                (None, None) => {
                    let size = kind.parse().unwrap();
                    (self.btf.integer(size), 8 * size, 0)
                }
            };
            end += bits;
            (name, id, end - bits, width)
        }));
        let id = self.btf.structure(name, end.div_ceil(8), &members);
        self.structs.insert(name, (id, end));
        self
    }

    pub fn constant(mut self, name: &str, value: u64) -> Self {
        self.btf.constant(name, value);
        self
    }

    pub fn symbol(mut self, name: &'static str) -> Self {
        self.symbols.push(name);
        self
    }

    pub fn build(self) -> FakeMachine {
        let mut symbols = SymbolsBuilder::default();
        for (page, name) in (0..).zip(self.symbols.into_iter().chain(["max_pfn"])) {
            symbols.add(name, IMAGE + page * PAGE_SIZE, Some(PAGE_SIZE));
        }
        let btf = Btf::parse(&self.btf.finish()).unwrap();
        let mut machine = FakeMachine {
            kernel: Kernel::new(symbols.finish(), btf, IMAGE..IMAGE + IMAGE_SIZE, 0),
            ram: vec![0; RAM_SIZE as usize],
            free: VirtAddr(DIRECT_MAP + IMAGE_SIZE),
        };
        machine.set_word(machine.symbol("max_pfn"), RAM_SIZE / PAGE_SIZE);
        machine
    }
}

pub struct FakeMachine {
    pub kernel: Kernel,
    pub ram: Vec<u8>,
    free: VirtAddr,
}

impl FakeMachine {
    pub fn guest(&self) -> Guest<'_> {
        Guest::new(&self.kernel, &self.ram)
    }

    pub fn symbol(&self, name: &'static str) -> VirtAddr {
        self.kernel.address_of(name).unwrap()
    }

    /// Returns a page of zeros in the direct map.
    pub fn allocate(&mut self) -> VirtAddr {
        self.free = self.free + PAGE_SIZE;
        self.free - PAGE_SIZE
    }

    pub fn write(&mut self, address: VirtAddr, bytes: &[u8]) {
        let base = if address.0 >= IMAGE {
            IMAGE
        } else {
            DIRECT_MAP
        };
        self.ram[(address.0 - base) as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    pub fn set_word(&mut self, address: VirtAddr, value: u64) {
        self.write(address, &value.to_le_bytes());
    }

    /// Sets integer members of the struct at `base`. A bit field must still be zero.
    pub fn set(&mut self, base: VirtAddr, members: &[(&'static str, u64)]) {
        for &(path, mut value) in members {
            let field = self.kernel.field(path).expect(path);
            if let Some((shift, _)) = field.bits {
                value = value << shift | self.guest().word(base + field.offset).unwrap();
            }
            self.write(
                base + field.offset,
                &value.to_le_bytes()[..field.size as usize],
            );
        }
    }

    /// Allocates a struct with these members.
    pub fn object(&mut self, members: &[(&'static str, u64)]) -> VirtAddr {
        let base = self.allocate();
        self.set(base, members);
        base
    }
}
