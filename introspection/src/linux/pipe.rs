//! Pipes and FIFOs.

use linger_records::State;

use super::{Buffer, Guest};
use crate::VirtAddr;
use crate::machine::PAGE_SIZE;

const MAX_RING_SIZE: u64 = 1 << 14;

impl Guest<'_> {
    pub fn pipe_of(&self, file: VirtAddr) -> Option<VirtAddr> {
        self.file_data(file, "pipefifo_fops")
            .or_else(|| self.file_data(file, "pipeanon_fops"))
    }

    /// The pages of a pipe's own, unread parts first. Spliced pages keep their owners.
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
        let spares = self.kernel.field("pipe_inode_info.tmp_page")?.extent();
        for spare in spares.step_by(8) {
            let page = self.follow(pipe + spare).and_then(page_at);
            buffers.extend(page.map(|p| Buffer::new(p, PAGE_SIZE, State::Freed, "cached page")));
        }
        Some(buffers)
    }
}
