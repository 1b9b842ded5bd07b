//! Describes the stacks of a process and of its threads.

use linger_records::{Owner, ProcessStrings, Region, State};

use super::Finding;
use crate::bytes::Bytes;
use crate::linux::Guest;
use crate::linux::vma::{Mm, Vma};
use crate::machine::PAGE_SIZE;
use crate::{CpuState, VirtAddr};

const CONTROL_BLOCK_ALIGNMENT: usize = 64;
/// The stack of a thread that has ended is looked for at the sizes from 16 KiB to 64 MiB that are
/// powers of two, if its mapping may have been merged with another.
const STACK_SIZE_BITS: std::ops::RangeInclusive<u32> = 14..=26;

/// A mapping that may be a stack.
pub(super) struct Stack<'a> {
    pub guest: &'a Guest<'a>,
    pub cpus: &'a [CpuState],
    pub threads: &'a [VirtAddr],
    pub mm: Mm<'a>,
    pub vma: &'a Vma,
}

impl Stack<'_> {
    pub fn in_main(&self, address: VirtAddr) -> Option<Finding> {
        let arguments = self.mm.user_address("mm_struct.arg_start")?;
        let environment = self.mm.user_address("mm_struct.env_start")?;
        let end = self.mm.user_address("mm_struct.env_end")?;
        let strings =
            |end: VirtAddr| Finding::new(Owner::Process, Region::Stack, State::Live, end - address);
        Some(if address < arguments {
            self.by_stack_pointer(address).at_most(arguments - address)
        } else if address < environment {
            strings(environment).in_strings(ProcessStrings::Arguments)
        } else if address < end {
            strings(end).in_strings(ProcessStrings::Environment)
        } else {
            strings(self.vma.extent.end)
        })
    }

    /// Describes `address` if this mapping is a thread's stack that libc allocated. Other stacks
    /// are not recognised, because a runtime that allocates stacks from its heap has live data
    /// below them.
    pub fn in_thread(&self, address: VirtAddr) -> Option<Finding> {
        let block = self.lowest_control_block()?;
        let stack = self.mm.thread_stack(self.vma, block)?;
        stack.contains(&address).then_some(())?;
        match self
            .threads
            .iter()
            .find(|&&task| self.control_block_of(task) == Some(block))
        {
            Some(&task)
                if self
                    .stack_pointer(task)
                    .is_some_and(|it| stack.contains(&it)) =>
            {
                Some(self.by_stack_pointer(address))
            }
            // The main thread has a control block too, with no stack below it.
            Some(_) => None,
            None => self.mm.has_guard(self.vma).then(|| {
                Finding::new(Owner::Process, Region::Stack, State::DeadStack, u64::MAX)
                    .note("of a thread that has ended")
            }),
        }
    }

    fn control_block_of(&self, task: VirtAddr) -> Option<VirtAddr> {
        self.guest
            .get(task, "task_struct.thread.fsbase")
            .map(VirtAddr)
    }

    /// Looks for a control block in each page in which a stack at the start of the mapping may end.
    fn lowest_control_block(&self) -> Option<VirtAddr> {
        let extent = &self.vma.extent;
        let mut pages = vec![extent.end - PAGE_SIZE];
        if self.mm.has_guard(self.vma) {
            let running = self
                .threads
                .iter()
                .filter_map(|&it| self.control_block_of(it));
            let usual = STACK_SIZE_BITS.map(|bits| extent.start + ((1 << bits) - PAGE_SIZE));
            pages.extend(
                running
                    .chain(usual)
                    .filter(|it| extent.contains(it))
                    .map(VirtAddr::page),
            );
            pages.sort_unstable();
        }
        pages
            .into_iter()
            .find_map(|page| self.control_block_in(page))
    }

    /// A control block starts with its own address, that of another table, and its own again.
    fn control_block_in(&self, page: VirtAddr) -> Option<VirtAddr> {
        let mut bytes = [0; PAGE_SIZE as usize];
        self.mm.space.read(page, &mut bytes)?;
        let mut offsets = (0..bytes.len()).step_by(CONTROL_BLOCK_ALIGNMENT);
        offsets.find_map(|offset| {
            let block = page + offset as u64;
            let is_own = [0, 8, 16].map(|at| bytes.u64_at(offset + at) == Some(block.0));
            (is_own == [true, false, true]).then_some(block)
        })
    }

    fn stack_pointer(&self, task: VirtAddr) -> Option<VirtAddr> {
        let pointer = self.guest.user_stack_pointer(task, self.cpus)?;
        self.vma.extent.contains(&pointer).then_some(pointer)
    }

    fn by_stack_pointer(&self, address: VirtAddr) -> Finding {
        let finding = |state, length| Finding::new(Owner::Process, Region::Stack, state, length);
        let users = self.threads.iter();
        let lowest = users
            .filter_map(|&task| Some((self.stack_pointer(task)?, task)))
            .min();
        let Some((pointer, task)) = lowest else {
            return finding(State::Unknown, u64::MAX);
        };
        let finding = match address < pointer {
            true => finding(State::DeadStack, pointer - address),
            false => finding(State::Live, u64::MAX),
        };
        match self.guest.task(task) {
            Some(task) if task.tid != task.pid => finding.note(format!("thread {}", task.tid)),
            _ => finding,
        }
    }
}
