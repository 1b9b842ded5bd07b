//! Safe handles on the loaded QEMU and on the memory that it owns.
//!
//! The slices that these hand out stand still only until control returns to the guest, so none
//! may be kept past the callback that took it.
#![allow(unsafe_code, reason = "this is the C boundary")]

use std::ffi::{CStr, CString, OsString, c_char};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::{io, slice};

use linger_introspection::{PhysAddr, PhysicalMemory};
use linger_taint_engine::cpu::{Cpu, Layout};
use linger_taint_engine::flows::{Location, Permit};
use linger_taint_engine::tag;

use super::abi::{self, Position, SHADOW_OFFSET};
use super::journal::Space;
use crate::Error;

pub const PAGE: usize = 4096;

/// The names of all that QEMU can put in a block.
pub struct Vocabulary {
    pub opcodes: Vec<String>,
    pub helpers: Vec<String>,
}

impl Vocabulary {
    pub fn of(library: &Path) -> Result<Self, Error> {
        Ok(abi::Qemu::load(library)?.vocabulary())
    }
}

/// `name` must come from QEMU's tables, whose strings are static.
pub fn static_name(name: *const c_char) -> String {
    // SAFETY: as above.
    unsafe { CStr::from_ptr(name) }
        .to_string_lossy()
        .into_owned()
}

impl abi::Qemu {
    pub fn load(path: &Path) -> Result<&'static Self, Error> {
        // SAFETY: the library is our own build, and is never unloaded. Its one symbol is the
        // table, which starts with its version.
        let qemu: &'static Self = unsafe {
            let library = Box::leak(Box::new(libloading::Library::new(path)?));
            &**library.get::<*const Self>(b"linger_qemu")?
        };
        if qemu.version == abi::VERSION {
            Ok(qemu)
        } else {
            Err(Error::Version)
        }
    }

    pub fn vocabulary(&self) -> Vocabulary {
        let names = |name: extern "C" fn(u32) -> *const c_char| {
            let all = (0..).map(|index| name(index));
            all.take_while(|name| !name.is_null())
                .map(static_name)
                .collect()
        };
        Vocabulary {
            opcodes: names(self.opcode_name),
            helpers: names(self.helper_name),
        }
    }

    pub fn start(
        &self,
        arguments: Vec<OsString>,
        engine: &'static abi::Engine,
        elastic: bool,
    ) -> ! {
        let arguments: Vec<CString> = std::iter::once("qemu".into())
            .chain(arguments)
            .map(|argument| CString::new(argument.into_vec()).expect("no argument holds a NUL"))
            .collect();
        let mut pointers: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).collect();
        pointers.push(std::ptr::null());
        // SAFETY: the list ends in NULL, and lives for ever, as the call never returns.
        unsafe { (self.run)(arguments.len() as i32, pointers.as_ptr(), engine, elastic) }
    }

    /// Of the instruction at `site` in generated code, or of the next one if that is 0.
    pub fn position_at(&self, site: usize) -> Position {
        let mut position = Position::default();
        (self.position)(site, &mut position);
        position
    }

    pub fn now_ns(&self) -> u64 {
        self.position_at(0).ns
    }

    pub fn nic(&self) -> &[u8] {
        let mut size = 0;
        let start = (self.nic_memory)(&mut size);
        // SAFETY: the card is never unplugged.
        unsafe { slice::from_raw_parts(start, size) }
    }

    pub fn read_word(&self, vaddr: u64) -> Option<u64> {
        let mut word = [0; 8];
        // SAFETY: it writes no more than the size that it is given.
        let is_mapped = unsafe { (self.read_virtual)(vaddr, word.as_mut_ptr(), word.len()) };
        is_mapped.then_some(u64::from_le_bytes(word))
    }

    pub fn receive(&self, frame: &[u8]) -> bool {
        // SAFETY: it reads the frame during the call only.
        unsafe { (self.receive_frame)(frame.as_ptr(), frame.len()) }
    }

    pub fn save_to(&self, path: &Path) -> io::Result<()> {
        with_path(self.save, path)
    }

    pub fn restore_from(&self, path: &Path) -> io::Result<()> {
        with_path(self.restore, path)
    }

    fn block(&self, name: &CStr) -> Span {
        let mut size = 0;
        // SAFETY: the name ends in NUL.
        let start = unsafe { (self.ram_block)(name.as_ptr(), &mut size) };
        Span { start, size }
    }
}

fn with_path(call: unsafe extern "C" fn(*const c_char) -> bool, path: &Path) -> io::Result<()> {
    let text = CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: the path ends in NUL, and is read during the call only.
    match unsafe { call(text.as_ptr()) } {
        true => Ok(()),
        false => Err(io::Error::other(format!(
            "QEMU failed on {}",
            path.display()
        ))),
    }
}

/// Bytes in one of QEMU's RAM blocks, which therefore have a shadow.
#[derive(Clone, Copy)]
pub struct Span {
    start: *mut u8,
    size: usize,
}

impl Span {
    /// # Safety
    /// The bytes must lie in one RAM block.
    pub unsafe fn new(start: *mut u8, size: usize) -> Self {
        Self { start, size }
    }

    pub fn len(&self) -> usize {
        self.size
    }

    pub fn part(&self, offset: usize, size: usize) -> Self {
        assert!(offset <= self.size && size <= self.size - offset);
        Self {
            start: self.start.wrapping_add(offset),
            size,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: RAM blocks stay mapped.
        unsafe { slice::from_raw_parts(self.start, self.size) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: RAM blocks stay mapped, and the guest is not running.
        unsafe { slice::from_raw_parts_mut(self.start, self.size) }
    }

    pub fn tags(&self) -> &[u8] {
        // SAFETY: the shadow of every block is mapped with it.
        unsafe { slice::from_raw_parts(self.start.add(SHADOW_OFFSET), self.size) }
    }

    /// Cut where pages end.
    pub fn by_page(self) -> impl Iterator<Item = Self> {
        let (space, address) = (0, self.start as u64);
        let parts = Location { space, address }.by_page(self.size);
        parts.map(move |part| self.part(part.start, part.len()))
    }

    /// The whole page in which it starts.
    pub fn page(&self) -> Self {
        let start = self.start.map_addr(|address| address - address % PAGE);
        Self { start, size: PAGE }
    }

    /// Its page is probed from now on.
    pub fn probe(&self, qemu: &abi::Qemu) {
        // SAFETY: it lies in a RAM block.
        unsafe { (qemu.probe_page)(self.start) }
    }

    pub fn set_permit(&self, qemu: &abi::Qemu, permit: Permit) {
        // SAFETY: it lies in a RAM block.
        unsafe { (qemu.set_permit)(self.start, permit) }
    }

    /// Leaves a clean page of shadow untouched if it stays clean, so that it takes no memory.
    pub fn set_tags(&mut self, qemu: &abi::Qemu, tags: &[u8]) {
        assert_eq!(tags.len(), self.size);
        let mut rest = tags;
        for part in self.by_page() {
            let (size, tags) = (part.size, rest.split_off(..part.size).unwrap_or_default());
            if part.tags() != tags {
                // SAFETY: as for `tags`; and the part lies in one page of a block.
                unsafe {
                    slice::from_raw_parts_mut(part.start.add(SHADOW_OFFSET), size)
                        .copy_from_slice(tags);
                    (qemu.shadow_changed)(part.start, tag::union(tags) != 0);
                }
            }
        }
    }
}

/// Where the PC's RAM makes room for PCI devices, and where it goes on.
const HOLE_START: u64 = 3 << 30;
const HOLE_END: u64 = 4 << 30;

/// The machine's memory and registers.
pub struct Board {
    pub layout: Layout,
    env: *mut u8,
    ram: Span,
    pub video: Span,
}

impl Board {
    /// # Safety
    /// `env` must point to the CPU's state, laid out as `layout` says.
    pub unsafe fn new(qemu: &abi::Qemu, env: *mut u8, layout: Layout) -> Self {
        let (ram, video) = (qemu.block(c"pc.ram"), qemu.block(c"0000:00:02.0/vga.vram"));
        Self {
            layout,
            env,
            ram,
            video,
        }
    }

    /// The caller must drop it before it takes another.
    pub fn cpu(&self) -> Cpu<'_> {
        // SAFETY: the CPU is never unplugged, and is not running.
        let state = unsafe { slice::from_raw_parts_mut(self.env, self.layout.size()) };
        Cpu {
            layout: &self.layout,
            state,
        }
    }

    /// The stretches of RAM, each with its physical address.
    pub fn banks(&self) -> [(u64, Span); 2] {
        let low = self.ram.size.min(HOLE_START as usize);
        [
            (0, self.ram.part(0, low)),
            (HOLE_END, self.ram.part(low, self.ram.size - low)),
        ]
    }

    pub fn ram_at(&self, address: u64, size: usize) -> Option<Span> {
        self.banks().into_iter().find_map(|(start, bank)| {
            let offset = address.checked_sub(start)? as usize;
            (size <= bank.size.checked_sub(offset)?).then(|| bank.part(offset, size))
        })
    }

    /// `None` for a ROM.
    pub fn locate(&self, span: &Span) -> Option<Location> {
        let offset_in = |block: &Span| {
            let offset = (span.start as usize).wrapping_sub(block.start as usize);
            (offset < block.size).then_some(offset as u64)
        };
        match offset_in(&self.ram) {
            Some(low @ ..HOLE_START) => Some(Space::Ram.at(low)),
            Some(high) => Some(Space::Ram.at(high - HOLE_START + HOLE_END)),
            None => Some(Space::Framebuffer.at(offset_in(&self.video)?)),
        }
    }

    /// The CPU as introspection needs it, at the instruction at `pc`.
    pub fn state(&self, pc: u64) -> linger_introspection::CpuState {
        let (cpu, layout) = (self.cpu(), &self.layout);
        linger_introspection::CpuState {
            cr3: cpu.word(layout.cr3),
            rip: pc,
            registers: std::array::from_fn(|number| cpu.word(layout.general(number as u32))),
            privilege: cpu.privilege_level(),
            gs_base: cpu.word(layout.gs_base),
            kernel_gs_base: cpu.word(layout.kernel_gs_base),
        }
    }
}

impl PhysicalMemory for Board {
    fn read(&self, address: PhysAddr, buffer: &mut [u8]) -> bool {
        let span = self.ram_at(address.0, buffer.len());
        span.map(|span| buffer.copy_from_slice(span.bytes()))
            .is_some()
    }
}
