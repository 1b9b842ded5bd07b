//! A store, and what the system call that makes it tells of its page.

use super::record::Tenant;
use crate::linux::Guest;
use crate::linux::page::Folio;
use crate::{CpuState, PhysAddr, VirtAddr};

/// `execve` and `execveat`.
pub const EXEC_CALLS: [u64; 2] = [59, 322];
/// `write`, `writev`, `sendto`, `sendmsg` and `sendmmsg`.
const SEND_CALLS: [u64; 5] = [1, 20, 44, 46, 307];
const IOCTL: u64 = 16;
const UFFDIO_COPY: u32 = 0xc028_aa03;

/// The store whose tenancy is being taken.
pub struct Store<'a> {
    pub guest: Guest<'a>,
    /// The CPU that makes the store, or `None` if a device makes it.
    pub cpu: Option<&'a CpuState>,
    pub task: VirtAddr,
    pub folio: Folio,
    pub physical: PhysAddr,
    pub address: VirtAddr,
}

impl Store<'_> {
    fn call_register(&self, path: &'static str) -> Option<u64> {
        self.guest.get(self.guest.user_registers(self.task)?, path)
    }

    pub fn is_in(&self, calls: &[u64]) -> bool {
        let call = self.call_register("pt_regs.orig_ax");
        call.is_some_and(|call| calls.contains(&call))
            && self.cpu.is_some()
            && !self.guest.in_interrupt()
    }

    pub fn is_userfault_copy(&self) -> bool {
        let request = self.call_register("pt_regs.si");
        self.is_in(&[IOCTL]) && request.is_some_and(|it| it as u32 == UFFDIO_COPY)
    }

    /// Finds the pipe or socket that is being written. A page does not point back to either, but
    /// the current system call has its file descriptor.
    pub fn descriptor_tenant(&self) -> Option<Tenant> {
        let guest = &self.guest;
        let address = guest.direct_address(self.physical);
        let holds = |buffer: crate::linux::Buffer| buffer.extent.contains(&address);
        if !self.is_in(&SEND_CALLS) {
            return guest
                .receive_fragments()
                .any(holds)
                .then_some(Tenant::Socket);
        }
        let file = guest.open_file(self.task, self.call_register("pt_regs.di")? & 0xffff_ffff)?;
        if guest.socket_of(file).is_some() {
            return Some(Tenant::Socket);
        }
        let inode = guest.inode_number(guest.file_inode(file)?)?;
        let buffers = guest.pipe_buffers(guest.pipe_of(file)?)?;
        // Some kernels fill a page before they add it to the pipe. Of the copies that a write can
        // lead to, only that one is from the process's memory, whose address is then in rsi.
        let source = VirtAddr(self.cpu?.registers[CpuState::RSI]);
        let is_from_process = !source.is_kernel() && guest.is_direct(self.address);
        (is_from_process || buffers.into_iter().any(holds)).then_some(Tenant::Pipe { inode })
    }
}
