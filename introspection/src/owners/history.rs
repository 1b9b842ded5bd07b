//! Compares the current holder of a byte with its holder at the time when it was written.
//!
//! This gives a free page its last owner, and shows when memory has been reused without being
//! overwritten.

use std::ops::Range;

use linger_records::{Holder, Owner, Region, State};

use super::claims::pipe_name;
use super::tenancy::{Backing, Tenant};
use super::{Finding, Pieces, Survey, Tenancies, Tenancy, cut, rest_of_page};
use crate::linux::page::PageUse;
use crate::{PhysAddr, Task};

/// The regions that identify the user of a kernel page whose `struct page` says nothing about it.
const IDENTIFIED_REGIONS: [Region; 7] = [
    Region::KernelStack,
    Region::Pipe,
    Region::SavedRegisters,
    Region::Screen,
    Region::Socket,
    Region::Tty,
    Region::Vmalloc,
];

const RECEIVE_BUFFER: &str = "a buffer that the network card has filled";

/// The most recent write to some bytes that lie within one page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LastWrite {
    pub tenancy: Tenancy,
    pub task: Option<Task>,
    /// The address at which the write began, even if its first bytes have been overwritten since.
    /// If that is before the heap block that holds the remaining bytes, the block was allocated
    /// after the write. This is `None` for writes that were not contiguous.
    pub start: Option<PhysAddr>,
}

impl Survey<'_> {
    /// Works like [`Survey::holders`], except that a free page is given its last owner, and memory
    /// that has passed to another owner since `write` is `reused`.
    pub fn holders_since(
        &self,
        physical: Range<u64>,
        write: &LastWrite,
        tenancies: &Tenancies,
    ) -> Pieces {
        cut(physical, |address| {
            let address = PhysAddr(address);
            let mut findings = self.find(address);
            if findings.is_empty() {
                findings.push(Finding::unknown(rest_of_page(address.0)));
            }
            let reconcile = |now| self.reconcile(now, address, write, tenancies);
            findings.into_iter().map(reconcile).collect()
        })
    }

    /// The holder of a byte at the time when it was written.
    pub fn holder_then(
        &self,
        address: PhysAddr,
        write: &LastWrite,
        tenancies: &Tenancies,
    ) -> Holder {
        let Some(Finding { holder, .. }) = self.last_owner(address, write, tenancies) else {
            return Holder::default();
        };
        let owner = match write.tenancy.0 {
            Tenant::Process { .. } | Tenant::Anonymous => Owner::Process,
            Tenant::File { .. } => Owner::File,
            _ => Owner::Kernel,
        };
        Holder {
            owner: Some(owner),
            state: None,
            ..holder
        }
    }

    /// Corrects the current holder, `now`, with what is known from the time of the write.
    fn reconcile(
        &self,
        mut now: Finding,
        address: PhysAddr,
        write: &LastWrite,
        tenancies: &Tenancies,
    ) -> Finding {
        let Some(then) = self.last_owner(address, write, tenancies) else {
            return now;
        };
        if now.holder.owner == Some(Owner::Free) {
            return then.at_most(now.length);
        }
        // No socket has the packet, but its page stays allocated for the card's next ones.
        if write.tenancy.0 == Tenant::ReceiveBuffer && now.holder.region == Some(Region::Pages) {
            now.holder.region = then.holder.region;
            (now.holder.state, now.holder.detail) = (then.holder.state, then.holder.detail);
            return now;
        }
        let began_before_block =
            now.block_offset
                .zip(write.start)
                .is_some_and(|(offset, start)| {
                    start.page() == address.page() && start + offset < address
                });
        if began_before_block && now.holder.state == Some(State::Live) {
            now.holder.state = Some(State::Reused);
            now.note("left in an earlier chunk")
        } else if self.changed_hands(&now, &then.holder, address, write) == Some(true) {
            now.holder.state = Some(State::Reused);
            now.note(format!("left by {}", describe(&then.holder)))
        } else {
            now
        }
    }

    /// The holder that `address` would have if its page were free.
    fn last_owner(
        &self,
        address: PhysAddr,
        write: &LastWrite,
        tenancies: &Tenancies,
    ) -> Option<Finding> {
        let offset = address.page_offset();
        let freed = |region: Region| {
            Finding::new(Owner::Free, region, State::Freed, rest_of_page(address.0))
        };
        let of_writer = |finding: Finding| match write.task {
            Some(task) => finding.task(task),
            None => finding,
        };
        // The process that filled a kernel buffer does not own it, so it is named only in the
        // detail.
        let filled = |finding: Finding| match write.task.filter(|task| !task.in_interrupt) {
            Some(task) => finding.note(format!("written by {} ({})", task.name, task.pid)),
            None => finding,
        };
        Some(match write.tenancy.0 {
            Tenant::Unknown => return None,
            Tenant::Process {
                page, region, path, ..
            } => {
                let mut finding = of_writer(freed(region.clone()));
                finding.holder.vaddr = page.map(|page| (page + offset).0);
                finding.path(path.and_then(|path| tenancies.name(path)))
            }
            Tenant::Anonymous => freed(Region::Anon),
            Tenant::File {
                path, page_offset, ..
            } => freed(Region::PageCache)
                .path(path.and_then(|path| tenancies.name(path)))
                .note(format!("offset {}", page_offset + offset)),
            Tenant::Slab(cache) => filled(freed(Region::slab(&tenancies.name(cache)?))),
            Tenant::KernelStack(page) => of_writer(freed(Region::KernelStack)).at(page + offset),
            Tenant::InterruptStack(page) => freed(Region::KernelStack)
                .at(page + offset)
                .note("for interrupts"),
            Tenant::Pipe { inode } => filled(freed(Region::Pipe).note(pipe_name(inode))),
            Tenant::Socket => filled(freed(Region::Socket)),
            Tenant::ReceiveBuffer => freed(Region::Socket).note(RECEIVE_BUFFER),
            Tenant::BounceBuffer => freed(Region::BounceBuffer),
            Tenant::Vmalloc { page, caller } => {
                let function = self
                    .guest
                    .kernel
                    .symbols()
                    .at(caller.0)
                    .map(|symbol| symbol.name);
                let region = match function {
                    // This function reserves the address range of all guarded buffers.
                    Some("kefence_init") => return Some(freed(Region::Kefence).at(page + offset)),
                    Some("n_tty_open") => Region::Tty,
                    // The compiler may inline the first of these into the others.
                    Some("vc_uniscr_alloc" | "vc_uniscr_check" | "vc_do_resize") => Region::Screen,
                    _ => Region::Vmalloc,
                };
                self.allocated_by(freed(region).at(page + offset), caller)
            }
            Tenant::Kernel => filled(freed(Region::Pages)),
        })
    }

    /// Whether the page has passed to another owner since it was written.
    fn changed_hands(
        &self,
        Finding {
            holder: now,
            pipe_inode,
            ..
        }: &Finding,
        then: &Holder,
        address: PhysAddr,
        write: &LastWrite,
    ) -> Option<bool> {
        let (folio, usage) = self.page(address)?;
        let is_identified = now
            .region
            .as_ref()
            .is_some_and(|region| IDENTIFIED_REGIONS.contains(region));
        let is_now = |region| now.region == Some(region);
        Some(match (write.tenancy.0, usage) {
            // A page is zeroed or completely overwritten before a process gets it.
            (_, PageUse::Anonymous | PageUse::SwapCache | PageUse::Reserved) => false,
            (Tenant::Slab(_), PageUse::Slab) => {
                let cache = self.guest.cache_name(self.guest.slab_cache(folio)?)?;
                *then.region.as_ref()? != Region::slab(&cache)
            }
            // Without CONFIG_VMAP_STACK a stack has no address range of its own, so compare the
            // tasks.
            (Tenant::KernelStack(_), _)
                if is_now(Region::KernelStack) || is_now(Region::SavedRegisters) =>
            {
                now.pid.zip(then.pid).is_some_and(|(now, then)| now != then)
            }
            (Tenant::Slab(_), _) | (_, PageUse::Slab) => true,
            (
                Tenant::File {
                    mapping,
                    page_offset,
                    ..
                },
                PageUse::Cache(present),
            ) => {
                let offset = self.guest.offset_in_mapping(folio, address.page())?;
                (mapping, page_offset) != (present, offset)
            }
            (Tenant::Process { backing, .. }, PageUse::Cache(_)) => backing == Backing::Private,
            // A page that is migrated or swapped in is filled before it joins the page cache.
            (Tenant::Kernel | Tenant::Anonymous, PageUse::Cache(_)) => false,
            (_, PageUse::Cache(_)) => true,
            (Tenant::Process { .. } | Tenant::Anonymous | Tenant::File { .. }, _) => {
                now.owner == Some(Owner::Kernel)
            }
            // `splice` and `tee` pass a pipe's page on, so its bytes can be another's unread data.
            (Tenant::Pipe { .. }, _)
                if now.state == Some(State::Live)
                    && (is_now(Region::Pipe) || is_now(Region::Socket)) =>
            {
                false
            }
            (Tenant::Pipe { inode }, _) => is_identified && *pipe_inode != Some(inode),
            (Tenant::Socket | Tenant::ReceiveBuffer, _) => is_identified && !is_now(Region::Socket),
            (Tenant::Vmalloc { page, .. } | Tenant::KernelStack(page), _) => {
                self.guest.physical(page) != Some(address.page())
            }
            (
                Tenant::InterruptStack(_) | Tenant::BounceBuffer | Tenant::Kernel | Tenant::Unknown,
                _,
            ) => false,
        })
    }
}

/// Names a holder in words, such as "the heap of perl (213)".
fn describe(holder: &Holder) -> String {
    let region = holder.region.as_ref().map_or("", Region::name);
    match (&holder.process, holder.pid, &holder.path) {
        (Some(process), Some(pid), _) => format!("the {region} of {process} ({pid})"),
        (_, _, Some(path)) => format!("the {region} of {path}"),
        _ => region.into(),
    }
}
