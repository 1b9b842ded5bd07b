//! Reads the buffers of pipes and FIFOs.

use linger_records::State;

use super::{Buffer, Guest};
use crate::VirtAddr;
use crate::machine::PAGE_SIZE;

const MAX_RING_SIZE: u64 = 1 << 14;

impl Guest<'_> {
    pub fn pipe_of(&self, file: VirtAddr) -> Option<VirtAddr> {
        self.file_data(file, "pipefifo_fops").or_else(|| {
            self.kernel.optional_address("pipeanon_fops")?;
            self.file_data(file, "pipeanon_fops")
        })
    }

    /// The pages that the pipe allocated, each with its unread part listed first. Pages that were
    /// spliced in are left out, because they keep their own owners.
    pub fn pipe_buffers(&self, pipe: VirtAddr) -> Option<Vec<Buffer>> {
        let page_at = |page| Some(self.direct_address(self.page_start(page)?));
        let ring = self.pointer(pipe, "pipe_inode_info.bufs")?;
        let size = self.get(pipe, "pipe_inode_info.ring_size")?;
        let tail = self.get(pipe, "pipe_inode_info.tail")? as u32;
        let used = (self.get(pipe, "pipe_inode_info.head")? as u32).wrapping_sub(tail);
        if u64::from(used) > size || size > MAX_RING_SIZE {
            return None;
        }
        let mut buffers = Vec::new();
        for position in 0..used {
            let index = u64::from(tail.wrapping_add(position)) % size;
            let slot = self.element(ring, "pipe_buffer", index)?;
            if self.points_at(slot, "pipe_buffer.ops", "anon_pipe_buf_ops") {
                let page = page_at(self.pointer(slot, "pipe_buffer.page")?)?;
                let offset = self.get(slot, "pipe_buffer.offset")?.min(PAGE_SIZE);
                let length = self.get(slot, "pipe_buffer.len")?.min(PAGE_SIZE - offset);
                buffers.push(Buffer::new(page + offset, length, State::Live, "unread"));
                buffers.push(Buffer::new(page, PAGE_SIZE, State::Freed, "already read"));
            }
        }
        let spares = self.spare_pages(pipe)?.into_iter().filter_map(page_at);
        buffers.extend(spares.map(|it| Buffer::new(it, PAGE_SIZE, State::Freed, "cached page")));
        Some(buffers)
    }

    /// The pages that a pipe keeps for its next writes.
    fn spare_pages(&self, pipe: VirtAddr) -> Option<Vec<VirtAddr>> {
        let (slots, count) = match self.kernel.has_field("pipe_inode_info.tmp_page") {
            true => ("pipe_inode_info.tmp_page", u64::MAX),
            // The slots past the count keep stale pointers.
            false => (
                "pipe_inode_info.prealloc.pages",
                self.get(pipe, "pipe_inode_info.prealloc.count")?,
            ),
        };
        let slots = self.kernel.field(slots)?.extent().step_by(8);
        let pages = slots.take(count as usize);
        Some(pages.filter_map(|slot| self.follow(pipe + slot)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::KernelBuilder;

    #[test]
    fn only_the_unread_part_of_a_pipes_own_page_is_live() {
        let mut machine = KernelBuilder::default()
            .structure("page", "all:8")
            .structure("pipe_buffer", "page:8 offset:4 len:4 ops:8")
            .structure(
                "pipe_inode_info",
                "head:4 tail:4 ring_size:4 bufs:8 tmp_page:8",
            )
            .symbol("anon_pipe_buf_ops")
            .symbol("vmemmap_populate")
            .symbol("vmemmap_base")
            .build();
        let (vmemmap, ring) = (machine.allocate(), machine.allocate());
        machine.set_word(machine.symbol("vmemmap_base"), vmemmap.0);
        // The counters have wrapped. The last slot holds a spliced page, and the first an own one.
        let pipe = machine.object(&[
            ("pipe_inode_info.tail", u32::MAX.into()),
            ("pipe_inode_info.head", 1),
            ("pipe_inode_info.ring_size", 4),
            ("pipe_inode_info.bufs", ring.0),
        ]);
        machine.set(ring + 3 * 24, &[("pipe_buffer.page", vmemmap.0)]);
        let own = [
            ("pipe_buffer.page", vmemmap.0 + 8 * 7),
            ("pipe_buffer.offset", 100),
            ("pipe_buffer.len", 20),
            ("pipe_buffer.ops", machine.symbol("anon_pipe_buf_ops").0),
        ];
        machine.set(ring, &own);
        let page = machine
            .guest()
            .direct_address(crate::PhysAddr(7 * PAGE_SIZE));
        let expected = vec![
            Buffer::new(page + 100, 20, State::Live, "unread"),
            Buffer::new(page, PAGE_SIZE, State::Freed, "already read"),
        ];
        assert_eq!(machine.guest().pipe_buffers(pipe), Some(expected));

        machine.set(pipe, &[("pipe_inode_info.head", 9)]);
        assert_eq!(machine.guest().pipe_buffers(pipe), None);
    }
}
