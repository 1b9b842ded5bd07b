//! Unwinds the code that HotSpot generates, and names its Java methods.
//!
//! All such code lies in *blobs* in the code cache: the interpreter, each compiled method, and stubs.

use linger_records::{Frame, Language};

use super::{FrameNumber, MAX_FRAMES, Reader, ScriptFrames, frame};
use crate::VirtAddr;
use crate::bytes::Bytes;
use crate::hotspot::Types;

const MAX_CODE_HEAPS: u32 = 8;
/// This marks a free segment in a code heap's map. Any other value leads back towards its blob.
const FREE_SEGMENT: u8 = 0xff;
const MAX_HOPS: usize = 4096;
const MAX_CALL_SITE_BYTES: u64 = 1 << 20;
/// An interpreted frame has these below its frame pointer.
const CALLERS_STACK_POINTER: u64 = 8;
const FRAME_METHOD: u64 = 24;

/// What one frame of generated code turns out to be.
pub struct JavaFrame {
    /// The methods, innermost first. There is none for a stub, and several if some were inlined.
    pub methods: Vec<FrameNumber>,
    /// Where the caller's frame pointer is saved. Its return address follows.
    pub link: VirtAddr,
    pub callers_stack_pointer: VirtAddr,
}

pub struct HotSpot<'r, 'a> {
    pub types: &'r Types,
    pub reader: &'r Reader<'a>,
    pub pid: u32,
}

impl HotSpot<'_, '_> {
    fn get(&self, object: VirtAddr, field: &str) -> Option<VirtAddr> {
        self.reader.pointer(self.types.member(object, field)?)
    }

    fn int(&self, object: VirtAddr, field: &str) -> Option<u64> {
        self.reader
            .u32(self.types.member(object, field)?)
            .map(u64::from)
    }

    fn short(&self, object: VirtAddr, field: &str) -> Option<u64> {
        self.reader
            .u16(self.types.member(object, field)?)
            .map(u64::from)
    }

    fn blob_at(&self, pc: VirtAddr) -> Option<VirtAddr> {
        let heaps = self.get(VirtAddr(0), "CodeCache::_heaps")?;
        let count = self
            .int(heaps, "GrowableArrayBase::_len")?
            .min(MAX_CODE_HEAPS.into());
        let array = self.get(heaps, "GrowableArray<int>::_data")?;
        (0..count).find_map(|index| {
            let heap = self.reader.pointer(array + 8 * index)?;
            let bound = |space, field| self.get(self.types.member(heap, space)?, field);
            let low = bound("CodeHeap::_memory", "VirtualSpace::_low")?;
            (low..bound("CodeHeap::_memory", "VirtualSpace::_high")?)
                .contains(&pc)
                .then_some(())?;
            let (map, shift) = (
                bound("CodeHeap::_segmap", "VirtualSpace::_low")?,
                self.int(heap, "CodeHeap::_log2_segment_size")? % 64,
            );
            let mut segment = (pc - low) >> shift;
            for _ in 0..MAX_HOPS {
                match self.reader.u8(map + segment)? {
                    0 => return Some(low + (segment << shift) + self.types.size_of("HeapBlock")?),
                    FREE_SEGMENT => break,
                    hop => segment = segment.checked_sub(hop.into())?,
                }
            }
            None
        })
    }

    fn symbol(&self, symbol: VirtAddr) -> Option<String> {
        self.reader.utf8(
            self.types.member(symbol, "Symbol::_body")?,
            self.short(symbol, "Symbol::_length")?,
        )
    }

    fn describe(&self, method: VirtAddr, is_inlined: bool) -> Option<Frame> {
        let constant_part = self.get(method, "Method::_constMethod")?;
        let pool = self.get(constant_part, "ConstMethod::_constants")?;
        let index = self.short(constant_part, "ConstMethod::_name_index")?;
        let name = self.symbol(
            self.reader
                .pointer(pool + self.types.size_of("ConstantPool")? + 8 * index)?,
        )?;
        let class = self.symbol(self.get(
            self.get(pool, "ConstantPool::_pool_holder")?,
            "Klass::_name",
        )?)?;
        Some(Frame {
            is_inlined,
            ..frame(
                Language::Java,
                format!("{}.{name}", class.replace('/', ".")),
                None,
            )
        })
    }

    /// The methods that the compiler inlined at the call which returns to `pc`, innermost first. This
    /// reads the tables of JDK 17 to 22.
    fn inlined_at(&self, blob: VirtAddr, pc: VirtAddr) -> Option<Vec<VirtAddr>> {
        let part = |field| Some(blob + self.int(blob, field)?);
        let (start, end) = (
            part("nmethod::_scopes_pcs_offset")?,
            part("nmethod::_dependencies_offset")?,
        );
        let sites = self
            .reader
            .bytes(start, (end - start).min(MAX_CALL_SITE_BYTES))?;
        let offset = pc - self.get(blob, "CodeBlob::_code_begin")?;
        // Each site starts with its offset in the code, and the offset of its scope.
        let mut sites = sites.chunks(self.types.size_of("PcDesc").filter(|&it| it > 0)? as usize);
        let mut scope = sites
            .find(|it| it.u32_at(0) == Some(offset as u32))?
            .u32_at(4)?;
        let (scopes, metadata) = (
            self.get(blob, "CompiledMethod::_scopes_data_begin")?,
            part("nmethod::_metadata_offset")?,
        );
        let avoids_zero = self.int(VirtAddr(0), "Abstract_VM_Version::_vm_major_version")? >= 20;
        let mut methods = Vec::new();
        while scope != 0 && methods.len() < MAX_FRAMES {
            let mut bytes = self.reader.array::<10>(scopes + scope.into())?.into_iter();
            scope = compressed_number(&mut bytes, avoids_zero)?;
            let index = compressed_number(&mut bytes, avoids_zero)?.checked_sub(1)?;
            methods.push(self.reader.pointer(metadata + 8 * u64::from(index))?);
        }
        // The last is the compiled method itself.
        methods.pop();
        Some(methods)
    }

    /// Gives `None` if `pc` is not in the code cache.
    pub fn frame_at(
        &self,
        [pc, stack_pointer, frame_pointer]: [VirtAddr; 3],
        frames: &mut ScriptFrames,
    ) -> Option<JavaFrame> {
        let blob = self.blob_at(pc)?;
        let words = (self.short(blob, "CodeBlob::_frame_size")? as u16).cast_signed();
        let link = match u64::try_from(words) {
            Ok(words @ 1..) => stack_pointer + 8 * words - 16,
            _ => frame_pointer,
        };
        let (mut methods, mut callers_stack_pointer) = (Vec::new(), link + 16);
        match &*self.reader.c_string(self.get(blob, "CodeBlob::_name")?)? {
            "Interpreter" => {
                methods.extend(self.reader.link(link - FRAME_METHOD));
                callers_stack_pointer = self.reader.pointer(link - CALLERS_STACK_POINTER)?;
            }
            "nmethod" | "native nmethod" => {
                methods = self.inlined_at(blob, pc).unwrap_or_default();
                methods.extend(
                    self.get(blob, "CompiledMethod::_method")
                        .or_else(|| self.get(blob, "nmethod::_method")),
                );
            }
            _ => {}
        }
        let named = methods.iter().enumerate().filter_map(|(index, &method)| {
            let is_inlined = index + 1 < methods.len();
            let key = [
                method,
                self.get(method, "Method::_constMethod")?,
                VirtAddr(is_inlined.into()),
            ];
            frames.add_once((self.pid, key.map(|it| it.0)), || {
                self.describe(method, is_inlined)
            })
        });
        Some(JavaFrame {
            methods: named.collect(),
            link,
            callers_stack_pointer,
        })
    }
}

/// Reads a number in HotSpot's UNSIGNED5 encoding, which since JDK 20 adds 1 to each byte.
fn compressed_number(bytes: &mut impl Iterator<Item = u8>, avoids_zero: bool) -> Option<u32> {
    const FIRST_CONTINUING: u8 = 192;
    let mut number = 0u32;
    for (index, byte) in bytes.take(5).enumerate() {
        let digit = u32::from(byte.checked_sub(avoids_zero.into())?);
        number = number.wrapping_add(digit << (6 * index));
        if byte < FIRST_CONTINUING {
            break;
        }
    }
    Some(number)
}
