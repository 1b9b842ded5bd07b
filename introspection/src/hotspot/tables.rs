//! Reads VMStructs, the tables in which HotSpot describes its own types for debuggers.

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use rustc_hash::FxHashMap;

use crate::VirtAddr;
use crate::bytes::Bytes;
use crate::paging::AddressSpace;

/// HotSpot 21 has fewer than 2,000 entries in each table, and about as many flags.
const MAX_ENTRIES: u64 = 1 << 14;
const MAX_NAME_BYTES: usize = 256;

/// HotSpot's fields, constants and flags, by their C++ names, such as `Space::_bottom`.
pub struct Tables<'a> {
    pub space: AddressSpace<'a>,
    types: Types,
    constants: FxHashMap<String, u32>,
    flags: FxHashMap<String, VirtAddr>,
}

/// The layout of HotSpot's types.
pub struct Types {
    /// The offset of each field, or its address if the field is static.
    fields: FxHashMap<String, u64>,
    sizes: FxHashMap<String, u64>,
}

/// libjvm, both as a file and as it is loaded in a process.
struct Library<'a> {
    space: AddressSpace<'a>,
    base: VirtAddr,
    symbols: FxHashMap<&'a str, u64>,
    /// The address and contents of `.rodata`. Names are read from the file, because the process may
    /// never have touched the pages that hold them.
    constant_data: (VirtAddr, &'a [u8]),
}

impl<'a> Library<'a> {
    fn new(space: AddressSpace<'a>, base: VirtAddr, file: &'a [u8]) -> Option<Self> {
        let elf = ElfFile64::<LittleEndian>::parse(file).ok()?;
        let symbols = elf.dynamic_symbols().filter_map(|symbol| {
            let name = symbol.name().ok()?.strip_prefix("gHotSpotVM")?;
            Some((name, symbol.address()))
        });
        let constant_data = elf.section_by_name(".rodata")?;
        Some(Self {
            space,
            base,
            symbols: symbols.collect(),
            constant_data: (base + constant_data.address(), constant_data.data().ok()?),
        })
    }

    fn exported(&self, name: &str) -> Option<u64> {
        self.space.word(self.base + *self.symbols.get(name)?)
    }

    /// The string that the pointer at `address` points to.
    fn name_at(&self, address: VirtAddr) -> Option<&'a str> {
        let (start, bytes) = self.constant_data;
        let rest = bytes.get((VirtAddr(self.space.word(address)?) - start) as usize..)?;
        str::from_utf8(rest[..rest.len().min(MAX_NAME_BYTES)].until_nul()).ok()
    }

    /// Lists a table's entries. Each has a name, taken from the first column, and the address of
    /// each column.
    fn entries<const N: usize>(
        &self,
        table: &str,
        columns: [&str; N],
    ) -> Option<Vec<(&'a str, [VirtAddr; N])>> {
        let first = VirtAddr(self.exported(&format!("{table}s"))?);
        let stride = self.exported(&format!("{table}EntryArrayStride"))?;
        let mut offsets = [0; N];
        for (offset, column) in offsets.iter_mut().zip(columns) {
            *offset = self.exported(&format!("{table}Entry{column}Offset"))?;
        }
        let entries = (0..MAX_ENTRIES).map_while(|index| {
            let cells = offsets.map(|offset| first + index.wrapping_mul(stride) + offset);
            Some((self.name_at(cells[0])?, cells))
        });
        Some(entries.collect())
    }
}

impl Types {
    /// `file` is the contents of libjvm, which the process has loaded at `base`.
    pub fn read(space: AddressSpace, base: VirtAddr, file: &[u8]) -> Option<Self> {
        Self::of(&Library::new(space, base, file)?)
    }

    fn of(library: &Library) -> Option<Self> {
        let (space, mut fields, mut sizes) =
            (library.space, FxHashMap::default(), FxHashMap::default());
        let columns = ["TypeName", "FieldName", "IsStatic", "Offset", "Address"];
        for (class, [_, name, is_static, offset, address]) in library.entries("Struct", columns)? {
            let place = space.word(if space.u32(is_static)? != 0 {
                address
            } else {
                offset
            })?;
            fields.insert(format!("{class}::{}", library.name_at(name)?), place);
        }
        for (name, [_, size]) in library.entries("Type", ["TypeName", "Size"])? {
            sizes.insert(name.to_owned(), space.word(size)?);
        }
        Some(Self { fields, sizes })
    }

    pub fn member(&self, object: VirtAddr, field: &str) -> Option<VirtAddr> {
        Some(object + *self.fields.get(field)?)
    }

    pub fn size_of(&self, name: &str) -> Option<u64> {
        self.sizes.get(name).copied()
    }
}

impl<'a> Tables<'a> {
    /// Reads the tables. The arguments are those of [`Types::read`].
    pub fn read(space: AddressSpace<'a>, base: VirtAddr, file: &[u8]) -> Option<Self> {
        let library = Library::new(space, base, file)?;
        let mut tables = Self {
            space,
            types: Types::of(&library)?,
            constants: FxHashMap::default(),
            flags: FxHashMap::default(),
        };
        for (name, [_, value]) in library.entries("IntConstant", ["Name", "Value"])? {
            let value = u32::from_le_bytes(tables.bytes(value)?);
            tables.constants.insert(name.to_owned(), value);
        }
        tables.flags = tables.read_flags(&library)?;
        Some(tables)
    }

    fn read_flags(&self, library: &Library) -> Option<FxHashMap<String, VirtAddr>> {
        let (first, stride) = (
            self.global("JVMFlag::flags")?,
            self.types.size_of("JVMFlag")?,
        );
        let count = self.global("JVMFlag::numFlags")?.0.min(MAX_ENTRIES);
        let flags = (0..count).filter_map(|index| {
            let flag = first + index.wrapping_mul(stride);
            let name = library.name_at(self.member(flag, "JVMFlag::_name")?)?;
            Some((name.to_owned(), self.get(flag, "JVMFlag::_addr")?))
        });
        Some(flags.collect())
    }

    pub fn bytes<const N: usize>(&self, address: VirtAddr) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.space.read(address, &mut bytes)?;
        Some(bytes)
    }

    pub fn member(&self, object: VirtAddr, field: &str) -> Option<VirtAddr> {
        self.types.member(object, field)
    }

    /// Reads a pointer-sized field.
    pub fn get(&self, object: VirtAddr, field: &str) -> Option<VirtAddr> {
        self.space.word(self.member(object, field)?).map(VirtAddr)
    }

    pub fn get_u32(&self, object: VirtAddr, field: &str) -> Option<u32> {
        (self.bytes(self.member(object, field)?)).map(u32::from_le_bytes)
    }

    /// Reads a pointer-sized static field.
    pub fn global(&self, field: &str) -> Option<VirtAddr> {
        self.get(VirtAddr(0), field)
    }

    pub fn constant(&self, name: &str) -> Option<u32> {
        self.constants.get(name).copied()
    }

    pub fn is_on(&self, flag: &str) -> bool {
        self.flags.get(flag).and_then(|&it| self.bytes(it)) == Some([1])
    }
}
