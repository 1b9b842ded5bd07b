//! Parses BTF, the kernel's description of its own types (Documentation/bpf/btf.rst).

use std::ops::Range;

use crate::bytes::Bytes;

const MAGIC: u16 = 0xeb9f;
const HEADER_SIZE: usize = 12;
const MEMBER_SIZE: usize = 12;
/// Real types nest far less deeply than this. The limit stops loops in a corrupt file.
const MAX_DEPTH: usize = 16;

mod kind {
    pub const INT: u32 = 1;
    pub const POINTER: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const STRUCT: u32 = 4;
    pub const UNION: u32 = 5;
    pub const ENUM: u32 = 6;
    pub const TYPEDEF: u32 = 8;
    pub const VOLATILE: u32 = 9;
    pub const CONST: u32 = 10;
    pub const RESTRICT: u32 = 11;
    pub const FUNCTION: u32 = 12;
    pub const PROTOTYPE: u32 = 13;
    pub const VARIABLE: u32 = 14;
    pub const SECTION: u32 = 15;
    pub const DECLARATION_TAG: u32 = 17;
    pub const TYPE_TAG: u32 = 18;
    pub const ENUM64: u32 = 19;
}

/// Where a member lies in its outermost struct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub offset: u64,
    /// The size in bytes. For a bit field, this counts every byte that holds a part of it.
    pub size: u64,
    /// For a bit field, its shift within those bytes and its width, both in bits.
    pub bits: Option<(u8, u8)>,
}

impl Field {
    pub fn extent(self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.size)
    }
}

pub struct Btf {
    types: Vec<u8>,
    strings: Vec<u8>,
    /// Where each type starts in `types`. Type 0 is `void`, and has no record.
    starts: Vec<u32>,
    structs: Vec<u32>,
    enums: Vec<u32>,
}

#[derive(Clone, Copy)]
struct Type<'a> {
    name: u32,
    kind: u32,
    size_or_target: u32,
    /// The data after the header: members, enumerators, or an array's element type and length.
    body: &'a [u8],
}

impl<'a> Type<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let info = bytes.u32_at(4)?;
        let (kind, count) = (info >> 24 & 0x1f, (info & 0xffff) as usize);
        let body_size = match kind {
            kind::INT | kind::VARIABLE | kind::DECLARATION_TAG => 4,
            kind::ARRAY => 12,
            kind::STRUCT | kind::UNION | kind::SECTION | kind::ENUM64 => count * MEMBER_SIZE,
            kind::ENUM | kind::PROTOTYPE => count * 8,
            _ => 0,
        };
        Some(Self {
            name: bytes.u32_at(0)?,
            kind,
            size_or_target: bytes.u32_at(8)?,
            body: bytes.get(HEADER_SIZE..HEADER_SIZE + body_size)?,
        })
    }

    fn members(self) -> impl Iterator<Item = Member> + 'a {
        let has_members = matches!(self.kind, kind::STRUCT | kind::UNION);
        let body = if has_members { self.body } else { &[] };
        body.chunks_exact(MEMBER_SIZE).filter_map(|member| {
            let place = member.u32_at(8)?;
            Some(Member {
                name: member.u32_at(0)?,
                type_id: member.u32_at(4)?,
                bit_offset: u64::from(place & 0xff_ffff),
                bit_width: (place >> 24) as u8,
            })
        })
    }
}

#[derive(Clone, Copy)]
struct Member {
    name: u32,
    type_id: u32,
    bit_offset: u64,
    bit_width: u8,
}

impl Btf {
    pub(crate) fn parse(section: &[u8]) -> Option<Self> {
        if section.u16_at(0)? != MAGIC {
            return None;
        }
        let word = |offset| section.u32_at(offset).map(|word| word as usize);
        let body = section.get(word(4)?..)?;
        let types = body.get(word(8)?..)?.get(..word(12)?)?.to_vec();
        let strings = body.get(word(16)?..)?.get(..word(20)?)?.to_vec();
        let (mut starts, mut structs, mut enums) = (vec![u32::MAX], Vec::new(), Vec::new());
        let mut start = 0;
        while start < types.len() {
            let record = Type::parse(&types[start..])?;
            match record.kind {
                kind::STRUCT | kind::UNION if record.name != 0 => structs.push(starts.len() as u32),
                kind::ENUM | kind::ENUM64 => enums.push(starts.len() as u32),
                _ => {}
            }
            starts.push(start as u32);
            start += HEADER_SIZE + record.body.len();
        }
        Some(Self {
            types,
            strings,
            starts,
            structs,
            enums,
        })
    }

    /// Looks up a path such as `task_struct.thread.sp`, through anonymous members as C does.
    pub fn field(&self, path: &str) -> Option<Field> {
        let (name, members) = path.split_once('.')?;
        // Unrelated structs may share a name, so take the first that has the member.
        self.structs_named(name).find_map(|mut type_id| {
            let (mut bit_offset, mut bit_width) = (0, 0);
            for name in members.split('.') {
                let member = self.member(type_id, name, MAX_DEPTH)?;
                bit_offset += member.bit_offset;
                (type_id, bit_width) = (member.type_id, member.bit_width);
            }
            let (offset, shift) = (bit_offset / 8, bit_offset % 8);
            let (size, bits) = match bit_width {
                0 => (self.size(type_id, MAX_DEPTH)?, None),
                width => {
                    let size = (shift + u64::from(width)).div_ceil(8);
                    (size, Some((shift as u8, width)))
                }
            };
            Some(Field { offset, size, bits })
        })
    }

    /// The size of a struct or union.
    pub fn size_of(&self, name: &str) -> Option<u64> {
        self.size(self.structs_named(name).next()?, MAX_DEPTH)
    }

    /// The value of an enumerator, such as `PG_head`.
    pub fn constant(&self, name: &str) -> Option<u64> {
        self.enums.iter().find_map(|&id| {
            let record = self.get(id)?;
            let stride = if record.kind == kind::ENUM { 8 } else { 12 };
            let mut enumerators = record.body.chunks_exact(stride);
            let found = enumerators.find(|e| e.u32_at(0).is_some_and(|n| self.is(n, name)))?;
            found.u64_at(4).or(found.u32_at(4).map(u64::from))
        })
    }

    /// The position of a function's first parameter that points at a given struct. `pattern` names
    /// both, as in `unmap_vmas(ma_state)`.
    pub fn parameter(&self, pattern: &str) -> Option<usize> {
        let (function, target) = pattern.strip_suffix(')')?.split_once('(')?;
        let mut types = (1..self.starts.len() as u32).filter_map(|id| self.get(id));
        let function = types.find(|it| it.kind == kind::FUNCTION && self.is(it.name, function))?;
        let points_at_target = |parameter: &[u8]| {
            let pointer = self.underlying(parameter.u32_at(4)?)?;
            (pointer.kind == kind::POINTER).then_some(())?;
            Some(self.is(self.underlying(pointer.size_or_target)?.name, target))
        };
        let mut parameters = self.get(function.size_or_target)?.body.chunks_exact(8);
        parameters.position(|it| points_at_target(it) == Some(true))
    }

    fn get(&self, id: u32) -> Option<Type<'_>> {
        Type::parse(self.types.get(*self.starts.get(id as usize)? as usize..)?)
    }

    fn is(&self, string: u32, name: &str) -> bool {
        let string = self.strings.get(string as usize..).unwrap_or_default();
        string.get(name.len()) == Some(&0) && string.starts_with(name.as_bytes())
    }

    fn structs_named(&self, name: &str) -> impl Iterator<Item = u32> {
        self.structs.iter().copied().filter(move |&id| {
            let string = self.types.u32_at(self.starts[id as usize] as usize);
            string.is_some_and(|string| self.is(string, name))
        })
    }

    /// The type behind typedefs and qualifiers.
    fn underlying(&self, mut id: u32) -> Option<Type<'_>> {
        for _ in 0..MAX_DEPTH {
            let record = self.get(id)?;
            match record.kind {
                kind::TYPEDEF | kind::VOLATILE | kind::CONST | kind::RESTRICT | kind::TYPE_TAG => {
                    id = record.size_or_target;
                }
                _ => return Some(record),
            }
        }
        None
    }

    fn member(&self, id: u32, name: &str, depth: usize) -> Option<Member> {
        let depth = depth.checked_sub(1)?;
        self.underlying(id)?.members().find_map(|member| {
            if member.name != 0 {
                return self.is(member.name, name).then_some(member);
            }
            let mut inner = self.member(member.type_id, name, depth)?;
            inner.bit_offset += member.bit_offset;
            Some(inner)
        })
    }

    fn size(&self, id: u32, depth: usize) -> Option<u64> {
        let record = self.underlying(id)?;
        match record.kind {
            kind::POINTER => Some(8),
            kind::ARRAY => self
                .size(record.body.u32_at(0)?, depth.checked_sub(1)?)?
                .checked_mul(record.body.u32_at(8)?.into()),
            _ => Some(record.size_or_target.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::BtfBuilder;

    fn section() -> Vec<u8> {
        let mut btf = BtfBuilder::default();
        let int = btf.integer(4);
        let (pointer, array) = (btf.pointer(0), btf.array(int, 5));
        let thread = btf.structure(
            "thread",
            16,
            &[("ip", pointer, 0, 0), ("sp", pointer, 64, 0)],
        );
        let alias = btf.typedef(thread);
        let anonymous = btf.structure("", 8, &[("pid", int, 32, 0)]);
        btf.structure("task", 4, &[("unrelated", int, 0, 0)]);
        let members = [
            ("", anonymous, 64, 0),
            ("thread", alias, 128, 0),
            ("counts", array, 256, 0),
            ("mode", int, 422, 3),
        ];
        btf.structure("task", 56, &members);
        let to_thread = btf.pointer(alias);
        btf.function("switch_to", &[pointer, thread, to_thread, to_thread]);
        btf.constant("PG_head", 6);
        btf.constant("HUGE", 5 << 40);
        btf.finish()
    }

    #[test]
    fn members_are_found_through_typedefs_anonymous_structs_and_namesakes() {
        let btf = Btf::parse(&section()).unwrap();
        let extent = |path| btf.field(path).map(Field::extent);
        assert_eq!(extent("task.pid"), Some(12..16));
        assert_eq!(extent("task.thread.sp"), Some(24..32));
        assert_eq!(extent("task.counts"), Some(32..52));
        assert_eq!(btf.size_of("thread"), Some(16));
        for missing in ["task", "task.pi", "task.pids", "task.pid.sp", "tas.pid"] {
            assert_eq!(extent(missing), None, "{missing}");
        }
    }

    #[test]
    fn a_bit_field_covers_every_byte_that_it_touches() {
        let field = Btf::parse(&section()).unwrap().field("task.mode").unwrap();
        assert_eq!((field.extent(), field.bits), (52..54, Some((6, 3))));
    }

    #[test]
    fn a_parameter_is_found_by_the_struct_that_it_points_at() {
        let btf = Btf::parse(&section()).unwrap();
        let patterns = ["switch_to(thread)", "switch_to(task)", "switch(thread)"];
        assert_eq!(patterns.map(|it| btf.parameter(it)), [Some(2), None, None]);
    }

    #[test]
    fn enumerators_of_both_widths_are_read() {
        let btf = Btf::parse(&section()).unwrap();
        let values = ["PG_head", "HUGE", "PG"].map(|name| btf.constant(name));
        assert_eq!(values, [Some(6), Some(5 << 40), None]);
    }

    #[test]
    fn types_that_contain_themselves_have_no_fields() {
        let mut btf = BtfBuilder::default();
        let alias = btf.typedef(btf.next_id());
        let array = btf.array(btf.next_id(), 2);
        let members = [
            ("alias", alias, 0, 0),
            ("array", array, 0, 0),
            ("", btf.next_id(), 0, 0),
        ];
        btf.structure("loop", 8, &members);
        let btf = Btf::parse(&btf.finish()).unwrap();
        assert_eq!(btf.size_of("loop"), Some(8));
        for path in ["loop.alias", "loop.array", "loop.other"] {
            assert_eq!(btf.field(path), None, "{path}");
        }
    }

    #[test]
    fn a_truncated_section_is_refused_and_a_corrupt_one_does_not_panic() {
        let whole = section();
        assert!((0..whole.len()).all(|end| Btf::parse(&whole[..end]).is_none()));
        let parsed = (0..8 * whole.len()).filter_map(|bit| {
            let mut bytes = whole.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            let btf = Btf::parse(&bytes)?;
            Some((btf.field("task.thread.sp"), btf.constant("HUGE")))
        });
        assert!(parsed.count() > whole.len());
    }
}
