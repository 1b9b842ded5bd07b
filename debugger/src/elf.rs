//! Writes the parts of little-endian ELF files, as elf(5) lays them out.

pub const PAGE: u64 = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Class {
    Bits32,
    #[default]
    Bits64,
}

impl Class {
    pub fn pick<T>(self, for_32_bits: T, for_64_bits: T) -> T {
        match self {
            Self::Bits32 => for_32_bits,
            Self::Bits64 => for_64_bits,
        }
    }

    pub fn header_size(self) -> u64 {
        self.pick(52, 64)
    }

    pub fn segment_size(self) -> u64 {
        self.pick(32, 56)
    }
}

#[derive(Clone, Copy)]
pub enum FileKind {
    Executable = 2,
    Core = 4,
}

#[derive(Clone, Copy, Default)]
pub struct Segment {
    pub is_note: bool,
    pub flags: u32,
    pub offset: u64,
    pub address: u64,
    pub physical: u64,
    pub file_size: u64,
    pub memory_size: u64,
}

/// A section of a 64-bit file.
#[derive(Default)]
pub struct Section<'a> {
    pub name: &'a str,
    pub kind: u32,
    pub flags: u64,
    pub address: u64,
    /// A section without contents may still have a size.
    pub size: u64,
    pub contents: &'a [u8],
    pub link: u32,
    pub info: u32,
    pub entry_size: u64,
}

impl Section<'_> {
    pub const DATA: u32 = 1;
    pub const SYMBOLS: u32 = 2;
    pub const STRINGS: u32 = 3;
    pub const NO_BITS: u32 = 8;
    pub const IS_WRITABLE: u64 = 1;
    pub const IS_LOADED: u64 = 2;
    pub const IS_CODE: u64 = 4;
    const HEADER_SIZE: u16 = 64;
}

#[derive(Default)]
pub struct Writer {
    pub class: Class,
    pub bytes: Vec<u8>,
}

impl Writer {
    pub fn new(class: Class) -> Self {
        let bytes = Vec::new();
        Self { class, bytes }
    }

    pub fn put(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(bytes);
        self
    }

    pub fn u16(&mut self, value: u16) -> &mut Self {
        self.put(&value.to_le_bytes())
    }

    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.put(&value.to_le_bytes())
    }

    pub fn word(&mut self, value: u64) -> &mut Self {
        self.put(&value.to_le_bytes()[..self.class.pick(4, 8)])
    }

    /// Adds zeros up to a multiple of `size`.
    pub fn align(&mut self, size: usize) -> &mut Self {
        self.bytes
            .resize(self.bytes.len().next_multiple_of(size), 0);
        self
    }

    /// Writes a C string in a field of `size` bytes.
    pub fn text(&mut self, text: &[u8], size: usize) -> &mut Self {
        let kept = text.len().min(size - 1);
        self.put(&text[..kept]).put(&vec![0; size - kept])
    }

    /// The table of segments, or that of sections, must follow at once. Section 1 has their names.
    pub fn header(&mut self, kind: FileKind, segments: u16, sections: u16) {
        const I386: u16 = 3;
        const X86_64: u16 = 62;
        let (class, size) = (self.class, self.class.header_size());
        let table_of = |count| if count > 0 { size } else { 0 };
        self.put(b"\x7fELF")
            .put(&[class.pick(1, 2), 1, 1])
            .align(16);
        self.u16(kind as u16).u16(class.pick(I386, X86_64)).u32(1);
        self.word(0)
            .word(table_of(segments))
            .word(table_of(sections));
        self.u32(0)
            .u16(size as u16)
            .u16(class.segment_size() as u16)
            .u16(segments);
        self.u16(class.pick(40, Section::HEADER_SIZE))
            .u16(sections)
            .u16(sections.min(1));
    }

    pub fn segment(&mut self, it: &Segment) {
        const LOAD: u32 = 1;
        const NOTE: u32 = 4;
        let (kind, alignment) = if it.is_note { (NOTE, 4) } else { (LOAD, PAGE) };
        self.u32(kind);
        if self.class == Class::Bits64 {
            self.u32(it.flags);
        }
        self.word(it.offset).word(it.address).word(it.physical);
        self.word(it.file_size).word(it.memory_size);
        if self.class == Class::Bits32 {
            self.u32(it.flags);
        }
        self.word(alignment);
    }

    pub fn note(&mut self, owner: &str, kind: u32, contents: &[u8]) {
        self.u32(owner.len() as u32 + 1)
            .u32(contents.len() as u32)
            .u32(kind);
        self.put(owner.as_bytes())
            .put(&[0])
            .align(4)
            .put(contents)
            .align(4);
    }
}

/// The number of the first of the sections that [`file_of`] is given.
pub const FIRST_SECTION: u16 = 2;

/// Makes a 64-bit executable that has only sections.
pub fn file_of(sections: &[Section]) -> Vec<u8> {
    let own_name = ".shstrtab";
    let all_names = ["", own_name]
        .into_iter()
        .chain(sections.iter().map(|it| it.name));
    let names = String::from_iter(all_names.flat_map(|name| [name, "\0"]));
    let first = [
        Section::default(),
        Section {
            name: own_name,
            kind: Section::STRINGS,
            contents: names.as_bytes(),
            ..Section::default()
        },
    ];
    let (mut file, count) = (Writer::default(), FIRST_SECTION + sections.len() as u16);
    file.header(FileKind::Executable, 0, count);
    let (mut name, mut offset) = (
        0,
        file.bytes.len() as u64 + u64::from(count * Section::HEADER_SIZE),
    );
    for it in first.iter().chain(sections) {
        let stored = it.contents.len() as u64;
        file.u32(name).u32(it.kind).word(it.flags).word(it.address);
        file.word(if it.kind == 0 { 0 } else { offset })
            .word(it.size.max(stored));
        file.u32(it.link).u32(it.info).word(0).word(it.entry_size);
        (name, offset) = (
            name + it.name.len() as u32 + 1,
            offset + stored.next_multiple_of(8),
        );
    }
    for section in first.iter().chain(sections) {
        file.put(section.contents).align(8);
    }
    file.bytes
}
