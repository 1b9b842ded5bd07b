//! Writes the core of a process, which gdb opens, or of the machine, which drgn opens.

mod notes;

use std::fs::File;
use std::io::{self, Seek, Write};
use std::ops::Range;

use linger_emulator::conversation::Order;
use linger_introspection::{Mapping, Process};

use crate::elf::{Class, FileKind, PAGE, Segment, Writer};
use crate::replay::{Replay, ask};
use crate::{Error, Result};

const CHUNK_BYTES: u64 = 1 << 20;
/// Untouched memory of this size is left out of the file altogether, and not only made a hole.
const LONG_GAP_BYTES: u64 = 16 << 20;
/// ELF counts segments in 16 bits, and keeps the last number for itself.
const MAX_SEGMENTS: usize = 0xfffe;
const ALL_RIGHTS: u32 = 0b111;

/// A core whose layout is known, and whose memory is yet to be read.
pub struct Core {
    notes: Writer,
    /// Their offsets count from the start of the memory in the file.
    segments: Vec<Segment>,
    /// The memory to store, in order. The addresses are the process's, or else physical.
    stored: Vec<Range<u64>>,
    pid: Option<u32>,
    /// Whether the kernel's file has DWARF. This is false for the core of a process.
    pub has_kernel_dwarf: bool,
}

impl Core {
    pub fn of_process(replay: &mut Replay, process: &Process) -> Result<Self> {
        let (pid, mut tids, running) = (process.pid, process.tids.clone(), replay.running_tid());
        // gdb starts in the first thread.
        tids.sort_by_key(|&tid| Some(tid) != running);
        let mut threads = Vec::new();
        for tid in tids {
            let registers = replay.registers((pid, tid), true)?;
            threads.push((
                tid,
                registers.ok_or(Error::Unreadable("a thread's registers"))?,
            ));
        }
        let is_32_bit = threads.iter().all(|it| it.1.is_32_bit());
        let mut notes = Writer::new(if is_32_bit {
            Class::Bits32
        } else {
            Class::Bits64
        });
        notes::add_process(&mut notes, process);
        for (tid, registers) in &threads {
            notes::add_thread(&mut notes, *tid, registers);
        }

        let populated = ask!(replay, Order::Populated(pid), Ranges);
        let populated = populated.ok_or(Error::Unreadable("the process's page tables"))?;
        let mut core = Self::new(notes, Some(pid));
        for mapping in &process.mappings {
            let rights = [
                mapping.is_executable,
                mapping.is_writable,
                mapping.is_readable,
            ];
            let flags = (0..)
                .zip(rights)
                .map(|(bit, has)| u32::from(has) << bit)
                .sum();
            for (extent, stored_end) in parts_of(mapping, &populated) {
                let segment = Segment {
                    flags,
                    address: extent.start,
                    memory_size: extent.end - extent.start,
                    ..Segment::default()
                };
                core.store(extent.start..stored_end, segment);
            }
        }
        Ok(core)
    }

    pub fn of_machine(replay: &mut Replay) -> Result<Self> {
        let kernel = ask!(replay, Order::KernelLayout, KernelLayout);
        let kernel = kernel.ok_or(Error::Unreadable("the kernel's layout"))?;
        let cpus = ask!(replay, Order::Cpus, Cpus).ok_or(Error::Unreadable("the registers"))?;
        let mut notes = Writer::default();
        for (tid, registers) in &cpus {
            notes::add_thread(&mut notes, *tid, registers);
        }
        notes.note("VMCOREINFO", 0, &kernel.vmcoreinfo);

        let mut core = Self::new(notes, None);
        core.has_kernel_dwarf = kernel.has_dwarf;
        let segment = |address, physical, size| Segment {
            flags: ALL_RIGHTS,
            address,
            physical,
            memory_size: size,
            ..Segment::default()
        };
        for bank in ask!(replay, Order::Banks, Ranges).unwrap_or_default() {
            let address = kernel.direct_map.wrapping_add(bank.start);
            core.store(
                bank.clone(),
                segment(address, bank.start, bank.end - bank.start),
            );
        }
        // The kernel's image is a second view of a part of the first bank.
        let size = kernel.image.end - kernel.image.start;
        core.segments.push(Segment {
            offset: kernel.image_physical,
            file_size: size,
            ..segment(kernel.image.start, kernel.image_physical, size)
        });
        Ok(core)
    }

    fn new(notes: Writer, pid: Option<u32>) -> Self {
        Self {
            notes,
            segments: Vec::new(),
            stored: Vec::new(),
            pid,
            has_kernel_dwarf: false,
        }
    }

    fn store(&mut self, extent: Range<u64>, segment: Segment) {
        self.segments.push(Segment {
            offset: self
                .segments
                .last()
                .map_or(0, |it| it.offset + it.file_size),
            file_size: extent.end - extent.start,
            ..segment
        });
        self.stored.push(extent);
    }

    /// Writes the core, with holes for its zeros if `file` can have any. Returns how many bytes
    /// could not be read from the guest, and were written as zeros.
    pub fn write(&self, replay: &mut Replay, file: &mut File) -> Result<u64> {
        let cannot_write = |cause| Error::Host("write the core", cause);
        let is_regular = file.metadata().map_err(cannot_write)?.is_file();
        file.write_all(&self.head()?).map_err(cannot_write)?;
        let mut unreadable = 0;
        for extent in &self.stored {
            let mut at = extent.start;
            while at < extent.end {
                let chunk = at..extent.end.min(at.saturating_add(CHUNK_BYTES));
                let mut bytes = match self.pid {
                    Some(pid) => replay.read(pid, chunk, false)?.bytes,
                    None => {
                        ask!(replay, Order::ReadRam(chunk), Memory)
                            .unwrap_or_default()
                            .bytes
                    }
                };
                if bytes.is_empty() {
                    bytes.resize((PAGE - at % PAGE) as usize, 0);
                    unreadable += bytes.len() as u64;
                }
                write_sparsely(file, &bytes, is_regular).map_err(cannot_write)?;
                at += bytes.len() as u64;
            }
        }
        if is_regular {
            (file.stream_position().and_then(|end| file.set_len(end))).map_err(cannot_write)?;
        }
        Ok(unreadable)
    }

    fn head(&self) -> Result<Vec<u8>> {
        let (class, count) = (self.notes.class, self.segments.len() + 1);
        if count > MAX_SEGMENTS {
            let cause = io::Error::other("the process has more mappings than a core can list");
            return Err(Error::Host("write the core", cause));
        }
        let notes = Segment {
            is_note: true,
            offset: class.header_size() + count as u64 * class.segment_size(),
            file_size: self.notes.bytes.len() as u64,
            ..Segment::default()
        };
        let (mut head, start) = (
            Writer::new(class),
            (notes.offset + notes.file_size).next_multiple_of(PAGE),
        );
        head.header(FileKind::Core, count as u16, 0);
        head.segment(&notes);
        for segment in &self.segments {
            let offset = start + segment.offset;
            head.segment(&Segment { offset, ..*segment });
        }
        head.put(&self.notes.bytes).align(PAGE as usize);
        Ok(head.bytes)
    }
}

fn write_sparsely(file: &mut File, bytes: &[u8], has_holes: bool) -> io::Result<()> {
    let zeros = [0; PAGE as usize];
    for page in bytes.chunks(zeros.len()) {
        match has_holes && *page == zeros[..page.len()] {
            true => file.seek_relative(page.len() as i64)?,
            false => file.write_all(page)?,
        }
    }
    Ok(())
}

/// Cuts a mapping after each long gap. Each part comes with the address at which its gap begins.
fn parts_of(mapping: &Mapping, populated: &[Range<u64>]) -> Vec<(Range<u64>, u64)> {
    let Range { start, end } = mapping.extent;
    let file = mapping.file.as_ref().filter(|_| mapping.is_readable);
    // The vDSO is code without a file, and its pages are there even if they were never touched.
    let is_small_code = mapping.is_executable && end - start < LONG_GAP_BYTES;
    let in_file = file
        .map_or(if is_small_code { u64::MAX } else { 0 }, |it| {
            it.size.saturating_sub(mapping.offset)
        })
        .min(end - start);
    let (mut parts, mut from, mut stored_end) =
        (Vec::new(), start, start + in_file.next_multiple_of(PAGE));
    let later = &populated[populated.partition_point(|it| it.end <= start)..];
    for pages in later.iter().take_while(|it| it.start < end) {
        if pages.start.saturating_sub(stored_end) >= LONG_GAP_BYTES {
            parts.push((from..pages.start, stored_end));
            from = pages.start;
        }
        stored_end = stored_end.max(pages.end.min(end));
    }
    parts.push((from..end, stored_end));
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vast_mapping_is_stored_only_where_it_was_touched() {
        const FAR: u64 = 1 << 40;
        let mapping = Mapping {
            extent: PAGE..2 * FAR,
            is_readable: true,
            is_writable: true,
            is_executable: false,
            file: None,
            offset: 0,
        };
        let populated = [0, 2 * PAGE, 5 * PAGE, FAR, 2 * FAR].map(|start| start..start + PAGE);
        let expected = [(PAGE..FAR, 6 * PAGE), (FAR..2 * FAR, FAR + PAGE)];
        assert_eq!(parts_of(&mapping, &populated), expected);
    }
}
