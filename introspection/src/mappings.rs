//! Lists where a process has mappings, so that two runs of it can be compared.

use std::ops::Range;

use crate::linux::Guest;
use crate::{Kernel, PhysicalMemory};

/// Gives the addresses of each mapping of the process `pid`, in order. There are none if the
/// process has ended.
pub fn mappings_of(kernel: &Kernel, memory: &dyn PhysicalMemory, pid: u32) -> Vec<Range<u64>> {
    let guest = Guest::new(kernel, memory);
    let mut leaders = guest.leaders().unwrap_or_default().into_iter();
    let leader = leaders.find(|&it| guest.task(it).is_some_and(|task| task.pid == pid));
    // The main thread may have exited before the others.
    let threads = leader.and_then(|it| guest.threads(it)).unwrap_or_default();
    let mm = (leader.into_iter().chain(threads)).find_map(|thread| guest.mm(thread));
    let vmas = mm.iter().flat_map(|mm| mm.vmas());
    vmas.map(|it| it.extent.start.0..it.extent.end.0).collect()
}
