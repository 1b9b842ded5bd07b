//! Reads the buffers and reports of Kefence, linger's kernel patches that put guard pages around
//! allocations.

use std::ops::Range;

use linger_records::{CallSite, FaultReport, State};

use super::{Buffer, Guest};
use crate::{CpuState, Kernel, VirtAddr};

/// `KMALLOC_MAX_SIZE`.
const MAX_SIZE: u64 = 4 << 20;

/// Pairs each of the kernel's constants with the name that the store uses for it.
type Names = [(&'static str, &'static str)];

const KINDS: &Names = &[
    ("KEFENCE_OVERFLOW", "overflow"),
    ("KEFENCE_UNDERFLOW", "underflow"),
    ("KEFENCE_STALE", "stale"),
    ("KEFENCE_INVALID", "invalid"),
];
const ACCESSES: &Names = &[
    ("KEFENCE_READ", "read"),
    ("KEFENCE_WRITE", "write"),
    ("KEFENCE_FREE", "free"),
];
const OUTCOMES: &Names = &[
    ("KEFENCE_STOP", "stop"),
    ("KEFENCE_READ_ONLY", "read-only"),
    ("KEFENCE_WRITABLE", "writable"),
    ("KEFENCE_GO_ON", "go-on"),
];
const ALIGNMENTS: &Names = &[("KEFENCE_UPPER", "upper"), ("KEFENCE_LOWER", "lower")];

/// The addresses of the two functions to probe in a kernel with Kefence. The first argument of each
/// describes the event.
#[derive(Clone, Copy)]
pub struct KefenceFunctions {
    pub report: u64,
    pub release: u64,
}

impl KefenceFunctions {
    pub fn of(kernel: &Kernel) -> Option<Self> {
        Some(Self {
            report: kernel.symbol("kefence_report")?.start,
            release: kernel.symbol("kefence_slot_release")?.start,
        })
    }
}

/// The numbers of guarded allocations and of reports since the kernel started.
#[derive(Clone, Copy, Default)]
pub struct KefenceCounts {
    pub guarded: u64,
    pub reports: u64,
}

pub struct KefenceReport {
    pub report: FaultReport,
    /// The CPU's state at the faulting access if the kernel saved it, and otherwise its current
    /// state.
    pub cpu: CpuState,
    /// If the buffer was freed from a call site that the kernel has no name for, that call's return
    /// address.
    pub freed_from: Option<u64>,
}

impl Guest<'_> {
    pub fn kefence_counts(&self) -> Option<KefenceCounts> {
        KefenceFunctions::of(self.kernel)?;
        let counters = self.kernel.address_of("kefence_counters")?;
        let count = |name| self.word(counters + self.kernel.constant(name)?.checked_mul(8)?);
        Some(KefenceCounts {
            guarded: count("KEFENCE_GUARDED")?,
            reports: count("KEFENCE_REPORTS")?,
        })
    }

    /// Reads a `struct kefence_buffer`.
    pub fn guarded_extent(&self, buffer: VirtAddr) -> Option<Range<VirtAddr>> {
        let start = self.pointer(buffer, "kefence_buffer.start")?;
        let size = self.get(buffer, "kefence_buffer.size")?;
        (size <= MAX_SIZE).then(|| start..start + size)
    }

    /// The guarded buffers that are allocated, each with the call site that allocated it.
    pub fn guarded_buffers(&self) -> Option<Vec<(Buffer, CallSite)>> {
        KefenceFunctions::of(self.kernel)?;
        let slots = self.xarray_entries(self.kernel.address_of("kefence_slots")?)?;
        let buffers = slots.into_iter().filter_map(|(_, slot)| {
            let buffer = self.member(VirtAddr(slot), "kefence_slot.buffer")?;
            (self.get(buffer, "kefence_buffer.is_freed")? == 0).then_some(())?;
            let Range { start, end } = self.guarded_extent(buffer)?;
            let site = self.call_site(self.member(buffer, "kefence_buffer.allocated")?)?;
            Some((Buffer::new(start, end - start, State::Live, ""), site))
        });
        Some(buffers.collect())
    }

    /// Reads a `struct kefence_report`.
    pub fn kefence_report(&self, report: VirtAddr, now: CpuState) -> Option<KefenceReport> {
        let buffer = self.member(report, "kefence_report.buffer")?;
        let extent = self.guarded_extent(buffer)?;
        let name = |base, path, names: &Names| {
            let value = self.get(base, path);
            let found = names.iter().find(|it| self.kernel.constant(it.0) == value);
            Some(found?.1.to_owned())
        };
        let is_freed = self.get(buffer, "kefence_buffer.is_freed")? != 0;
        let freed = self.member(buffer, "kefence_buffer.freed")?;
        let mut cpu = now;
        if let Some(saved) = self.pointer(report, "kefence_report.regs") {
            cpu.rip = self.get(saved, "pt_regs.ip")?;
            cpu.registers[CpuState::RSP] = self.get(saved, "pt_regs.sp")?;
            cpu.registers[CpuState::RBP] = self.get(saved, "pt_regs.bp")?;
        }
        Some(KefenceReport {
            report: FaultReport {
                kind: name(report, "kefence_report.kind", KINDS)?,
                access: name(report, "kefence_report.access", ACCESSES)?,
                outcome: name(report, "kefence_report.outcome", OUTCOMES)?,
                alignment: name(buffer, "kefence_buffer.align", ALIGNMENTS)?,
                address: self.get(report, "kefence_report.address")?,
                buffer: extent.start.0,
                size: extent.end - extent.start,
                allocated: self.call_site(self.member(buffer, "kefence_buffer.allocated")?)?,
                freed: self.call_site(freed).filter(|_| is_freed),
            },
            cpu,
            freed_from: (self.get(freed, "kefence_site.ip")).filter(|&ip| is_freed && ip != 0),
        })
    }

    fn call_site(&self, site: VirtAddr) -> Option<CallSite> {
        let text = |path| self.string(self.member(site, path)?);
        let line = self.get(site, "kefence_site.line")? as u32;
        Some(CallSite {
            module: text("kefence_site.module")?,
            function: text("kefence_site.function")?,
            source: Some((text("kefence_site.file")?, line)).filter(|_| line != 0),
        })
    }
}
