//! The guest's RAM and its shadow, which lies at a fixed distance above it in the host's memory.
#![allow(unsafe_code, reason = "QEMU owns this memory")]

use std::cell::RefCell;
use std::ffi::CStr;
use std::slice;

use linger_introspection::{PhysAddr, PhysicalMemory};
use linger_journal::{Space, TaggedMemory};
use linger_taint_engine::flows::{Location, Permit};
use linger_taint_engine::residue::Pages;
use linger_taint_engine::tag;

use crate::child::qemu::Qemu;
use crate::child::qemu::abi::SHADOW_OFFSET;

pub const PAGE: usize = 4096;

/// A PC's RAM leaves these physical addresses to PCI devices, and continues after them.
const HOLE_START: u64 = 3 << 30;
const HOLE_END: u64 = 4 << 30;

/// Names bytes within one of QEMU's RAM blocks: main memory, video memory or a ROM.
///
/// A span gives no access by itself. Its bytes and tags are borrowed from [`Ram`].
#[derive(Clone, Copy)]
pub struct Span {
    start: *mut u8,
    size: usize,
}

impl Span {
    /// # Safety
    /// The bytes must lie within one RAM block.
    pub unsafe fn new(start: *mut u8, size: usize) -> Self {
        Self { start, size }
    }

    pub fn size(self) -> usize {
        self.size
    }

    /// Cuts the span where pages end.
    pub fn by_page(self) -> impl Iterator<Item = Self> {
        let parts = Space::Ram.at(self.start as u64).by_page(self.size);
        parts.map(move |part| self.part(part.start, part.len()))
    }

    /// Gives the whole page in which the span starts. Blocks consist of whole pages.
    pub fn page(self) -> Self {
        let start = self.start.map_addr(|address| address - address % PAGE);
        Self { start, size: PAGE }
    }

    fn part(self, offset: usize, size: usize) -> Self {
        assert!(offset <= self.size && size <= self.size - offset);
        let start = self.start.wrapping_add(offset);
        Self { start, size }
    }

    fn offset_in(self, block: Self) -> Option<u64> {
        let offset = (self.start as usize).wrapping_sub(block.start as usize);
        (offset < block.size).then_some(offset as u64)
    }
}

pub struct Ram {
    qemu: Qemu,
    main: Span,
    pub video: Span,
    /// The version of each page of main memory, as of the last survey. See [`Pages`].
    versions: RefCell<Vec<u32>>,
}

/// What is known of each page of main memory without reading it.
pub struct PageSurvey {
    versions: Vec<u32>,
    taint: Vec<u8>,
}

impl PageSurvey {
    /// Gives the part for the bank at this physical address.
    pub fn of_bank(&self, address: u64) -> Pages<'_> {
        let first = (address.min(HOLE_START) as usize / PAGE).min(self.versions.len());
        Pages {
            address,
            versions: &self.versions[first..],
            taint: &self.taint[first..],
        }
    }
}

impl Ram {
    /// # Safety
    /// The conditions of `Machine::new` must hold.
    pub(super) unsafe fn new(qemu: Qemu) -> Self {
        let block = |name: &CStr| {
            let mut size = 0;
            // SAFETY: the name ends in NUL.
            let start = unsafe { (qemu.ram_block)(name.as_ptr(), &mut size) };
            Span { start, size }
        };
        let main = block(c"pc.ram");
        Self {
            qemu,
            main,
            versions: vec![0; main.size / PAGE].into(),
            video: block(c"0000:00:02.0/vga.vram"),
        }
    }

    /// Gives the parts of main memory below and above the PCI hole, each with its physical address.
    pub fn banks(&self) -> [(u64, Span); 2] {
        let low = self.main.size.min(HOLE_START as usize);
        [
            (0, self.main.part(0, low)),
            (HOLE_END, self.main.part(low, self.main.size - low)),
        ]
    }

    /// Finds bytes of main memory by their physical address.
    #[inline]
    pub fn span_at(&self, address: PhysAddr, size: usize) -> Option<Span> {
        self.banks().into_iter().find_map(|(start, bank)| {
            let offset = address.0.checked_sub(start)? as usize;
            (size <= bank.size.checked_sub(offset)?).then(|| bank.part(offset, size))
        })
    }

    /// Gives the flow log's name for the start of a span. A ROM has none.
    pub fn locate(&self, span: Span) -> Option<Location> {
        match span.offset_in(self.main) {
            Some(low @ ..HOLE_START) => Some(Space::Ram.at(low)),
            Some(high) => Some(Space::Ram.at(high - HOLE_START + HOLE_END)),
            None => Some(Space::Framebuffer.at(span.offset_in(self.video)?)),
        }
    }

    pub fn bytes(&self, span: Span) -> &[u8] {
        // SAFETY: blocks stay mapped. The guest is not running, and writers need `&mut self`.
        unsafe { slice::from_raw_parts(span.start, span.size) }
    }

    /// Gives `None` unless tracking is elastic. So the other modes, which read every page, check it.
    pub fn survey_pages(&self) -> Option<PageSurvey> {
        let mut versions = self.versions.borrow_mut();
        // SAFETY: there is a version for each page, and QEMU gives a byte for each.
        let taint = unsafe {
            let taint = (self.qemu.survey_pages)(versions.as_mut_ptr());
            (!taint.is_null()).then(|| slice::from_raw_parts(taint, versions.len()))?
        };
        Some(PageSurvey {
            versions: versions.clone(),
            taint: taint.to_vec(),
        })
    }

    /// Must be called for a write of which QEMU has not been told since the last survey.
    pub fn note_write(&mut self, span: Span) {
        for offset in span.by_page().filter_map(|it| it.offset_in(self.main)) {
            let version = &mut self.versions.get_mut()[offset as usize / PAGE];
            *version = version.checked_add(1).unwrap_or(1);
        }
    }

    pub fn bytes_mut(&mut self, span: Span) -> &mut [u8] {
        self.note_write(span);
        // SAFETY: blocks stay mapped. The guest is not running, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(span.start, span.size) }
    }

    pub fn tags(&self, span: Span) -> &[u8] {
        // SAFETY: as for `bytes`, since the shadow of every block is mapped with it.
        unsafe { slice::from_raw_parts(span.start.add(SHADOW_OFFSET), span.size) }
    }

    /// A page of shadow that does not change is not written to, so a clean one takes no memory.
    pub fn set_tags(&mut self, span: Span, tags: &[u8]) {
        assert_eq!(tags.len(), span.size);
        let mut rest = tags;
        for part in span.by_page() {
            let tags = rest.split_off(..part.size).unwrap_or_default();
            if self.tags(part) != tags {
                // SAFETY: as for `bytes_mut`, and the part lies within one page of a block.
                unsafe {
                    slice::from_raw_parts_mut(part.start.add(SHADOW_OFFSET), part.size)
                        .copy_from_slice(tags);
                    (self.qemu.shadow_changed)(part.start, tag::union(tags) != 0);
                }
            }
        }
    }

    /// Makes QEMU report every access to the span's page.
    pub fn probe_page(&mut self, span: Span) {
        // SAFETY: the span lies in a RAM block.
        unsafe { (self.qemu.probe_page)(span.start) }
    }

    pub fn set_permit(&mut self, span: Span, permit: Permit) {
        // SAFETY: the span lies in a RAM block.
        unsafe { (self.qemu.set_permit)(span.start, permit) }
    }
}

impl PhysicalMemory for Ram {
    fn read(&self, address: PhysAddr, buffer: &mut [u8]) -> bool {
        let span = self.span_at(address, buffer.len());
        span.map(|span| buffer.copy_from_slice(self.bytes(span)))
            .is_some()
    }

    fn word(&self, address: PhysAddr) -> Option<u64> {
        let bytes = self.bytes(self.span_at(address, 8)?);
        bytes.first_chunk().copied().map(u64::from_le_bytes)
    }
}

impl TaggedMemory for Ram {
    fn tags_at(&self, start: PhysAddr, size: usize) -> Option<&[u8]> {
        Some(self.tags(self.span_at(start, size)?))
    }
}
