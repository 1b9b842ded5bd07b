//! Notices the instructions and the accesses that a debugger wants to stop at.

use linger_introspection::{Inspector, Kernel, VirtAddr};

use crate::child::machine::{Machine, PAGE};
use crate::child::qemu::CodeSite;
use crate::conversation::{Cause, Hit, Mode, Search};

pub struct Searcher {
    pub search: Search,
    pub last_hit: Option<Hit>,
}

impl Searcher {
    /// Sets the probes. None can be taken away again, so only a copy of the machine should search.
    pub fn arm(search: Search, kernel: &Kernel, machine: &mut Machine) -> Self {
        if search.every_instruction.is_some() {
            (machine.qemu.probe_every_instruction)();
        }
        for &address in &search.breakpoints {
            machine.qemu.probe(&[address]);
        }
        // QEMU asks about a page as it enters the TLB, so only those that are there need a flag.
        for extent in search.watchpoints.iter().map(|it| &it.extent) {
            for page in (VirtAddr(extent.start).page().0..extent.end).step_by(PAGE) {
                let physical = inspector(kernel, machine).translate(page);
                if let Some(span) = physical.and_then(|it| machine.ram.span_at(it, 1)) {
                    machine.ram.probe_page(span);
                }
            }
        }
        let last_hit = None;
        Self { search, last_hit }
    }

    pub fn watches_page(&self, vaddr: u64) -> bool {
        let (page, mut watchpoints) = (VirtAddr(vaddr).page().0, self.search.watchpoints.iter());
        watchpoints.any(|it| (VirtAddr(it.extent.start).page().0..it.extent.end).contains(&page))
    }

    /// The CPU is at a probed instruction.
    pub fn instruction(&self, pc: u64, site: CodeSite, guest: (&Kernel, &Machine)) -> Option<Hit> {
        let cause = match self.search.every_instruction {
            Some(Mode::Any) => Cause::Instruction,
            Some(Mode::User) if !VirtAddr(pc).is_kernel() => Cause::Instruction,
            _ if self.search.breakpoints.contains(&pc) => Cause::Breakpoint,
            _ => return None,
        };
        let hit = self.hit(cause, pc, site, guest)?;
        (hit.ns >= self.search.instructions_from_ns).then_some(hit)
    }

    /// The CPU is about to access `size` bytes.
    pub fn access(
        &self,
        (vaddr, size, is_store): (u64, usize, bool),
        site: CodeSite,
        guest: (&Kernel, &Machine),
    ) -> Option<Hit> {
        let watchpoint = self.search.watchpoints.iter().find(|it| {
            let overlaps =
                vaddr < it.extent.end && it.extent.start < vaddr.saturating_add(size as u64);
            overlaps
                && if is_store {
                    it.sees_stores
                } else {
                    it.sees_loads
                }
        })?;
        self.hit(Cause::Watchpoint(watchpoint.clone()), vaddr, site, guest)
    }

    fn hit(
        &self,
        cause: Cause,
        address: u64,
        site: CodeSite,
        (kernel, machine): (&Kernel, &Machine),
    ) -> Option<Hit> {
        let task = inspector(kernel, machine).task()?;
        let counts = match self.search.only_thread {
            Some(tid) => task.tid == tid,
            None => VirtAddr(address).is_kernel() || task.pid == self.search.pid,
        };
        let position = counts.then(|| machine.position(site))?;
        let (ns, pc) = (position.ns, position.pc);
        Some(Hit { ns, pc, cause })
    }
}

fn inspector<'a>(kernel: &'a Kernel, machine: &'a Machine) -> Inspector<'a> {
    Inspector::new(
        kernel,
        &machine.ram,
        machine.cpus.state(machine.cpus.running(), 0),
    )
}
