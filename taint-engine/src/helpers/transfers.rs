//! Models of the helpers that move registers to or from memory, such as `xsave` and gathers.
//!
//! Such a helper makes many accesses, and any of them can fault, so its tags cannot be moved in
//! advance. Instead the model makes a plan, with entries like "the 16 bytes at `area + 160` are
//! `xmm0`". The emulator passes each access that the helper really makes to [`Transfers::load`] or
//! [`Transfers::store`], which look the address up in the plan and move the tags.

use std::ops::Range;

use super::HelperCall;
use super::x87::Operand;
use crate::cpu::{Cpu, X87_BYTES, little_endian};
use crate::tag;

/// The offset of each group of registers in an FXSAVE or XSAVE area. Each register takes 16 bytes.
const SAVED_X87: u64 = 32;
const SAVED_XMM: u64 = 160;
const SAVED_YMM_HIGH: u64 = 576;
/// The bit for each group of registers in an XSAVE mask.
const X87_STATE: u64 = 1;
const SSE_STATE: u64 = 2;
const AVX_STATE: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryModel {
    /// `fld m80`, or `fbld`, which also converts from decimal.
    LoadX87 { converts: bool },
    /// `fstp m80`, or `fbstp`, which also converts to decimal.
    StoreX87 { converts: bool },
    /// `fsave` and `frstor`.
    LegacyState { saves: bool },
    /// `fxsave` and `fxrstor`, or `xsave` and `xrstor` if `masked` is true.
    State { saves: bool, masked: bool },
    /// Stores selected bytes of a register of `size` bytes, which is argument number `source`.
    MaskedStore { source: u8, size: u8 },
    /// `vpgather*`. The fields are the sizes of an index, of an element and of the register.
    Gather { index: u8, element: u8, size: u8 },
}

/// Bytes of a register that the running helper may move to or from `vaddr`.
struct Transfer {
    vaddr: u64,
    register: u32,
    size: usize,
    is_store: bool,
    /// A tag that is added to every byte. For a store it comes from a conversion, and for a load it
    /// is the tag of the address.
    extra: u8,
    happened: bool,
}

/// Work on the tags that must wait until the helper has returned.
pub(super) enum FollowUp {
    /// Clears the tags at these offsets from `env`.
    Clear(Range<u32>),
    /// Gives each byte of this x87 register the union of the register's tags.
    Mix(u32),
    /// Clears the registers that a restore did not load, because it has zeroed them.
    ClearUnread,
    /// Moves the x87 tags to their physical registers. They were loaded in stack order, because the
    /// new top of the stack was not known yet.
    RotateX87,
    /// Gives `st(0)` this tag if the helper pushed a value.
    IfPushed { old_top: u32, tag: u8 },
}

/// The plan for the helper that is running. A helper's store that is not in the plan is clean.
#[derive(Default)]
pub struct Transfers {
    planned: Vec<Transfer>,
    follow_ups: Vec<FollowUp>,
}

impl Transfers {
    pub fn is_empty(&self) -> bool {
        self.planned.is_empty()
    }

    /// Discards the plan. Call this when the helper has faulted and will not return.
    pub fn abandon(&mut self) {
        self.planned.clear();
        self.follow_ups.clear();
    }

    /// Fills in `tags`, which must start clean, for the helper's store to `vaddr`. Returns the
    /// offset in the CPU's state that they came from, or `None` if the store is not in the plan.
    pub fn store(&self, cpu: &Cpu, vaddr: u64, tags: &mut [u8]) -> Option<u32> {
        let mut stored = None;
        for transfer in self.planned.iter().filter(|transfer| transfer.is_store) {
            if let Some(register) = transfer.covers(vaddr, tags.len()) {
                tags.copy_from_slice(cpu.tags(register, tags.len()));
                tags.iter_mut().for_each(|tag| *tag |= transfer.extra);
                stored = Some(register);
            }
        }
        stored
    }

    /// Moves the `tags` of the helper's load from `vaddr` into a register. Returns the offset in
    /// the CPU's state that they went to, or `None` if the load is not in the plan.
    pub fn load(&mut self, cpu: &mut Cpu, vaddr: u64, value: &[u8], tags: &[u8]) -> Option<u32> {
        let mut loaded = None;
        for transfer in self
            .planned
            .iter_mut()
            .filter(|transfer| !transfer.is_store)
        {
            if let Some(register) = transfer.covers(vaddr, tags.len()) {
                let by_address = tag::through_address(transfer.extra, value);
                for (to, from) in cpu.tags_mut(register, tags.len()).iter_mut().zip(tags) {
                    *to = from | by_address;
                }
                transfer.happened = true;
                loaded = Some(register);
            }
        }
        loaded
    }

    pub(super) fn then(&mut self, follow_up: FollowUp) {
        self.follow_ups.push(follow_up);
    }

    fn plan(&mut self, is_store: bool, vaddr: u64, register: u32, size: usize, extra: u8) {
        self.planned.push(Transfer {
            vaddr,
            register,
            size,
            is_store,
            extra,
            happened: false,
        });
    }

    pub(super) fn finish(&mut self, cpu: &mut Cpu) {
        for follow_up in self.follow_ups.drain(..) {
            match follow_up {
                FollowUp::Clear(range) => cpu.tags_mut(range.start, range.len()).fill(0),
                FollowUp::Mix(register) => {
                    let tags = cpu.tags_mut(register, X87_BYTES);
                    tags.fill(tag::union(tags));
                }
                FollowUp::ClearUnread => {
                    for unread in self.planned.iter().filter(|transfer| !transfer.happened) {
                        cpu.tags_mut(unread.register, unread.size).fill(0);
                    }
                }
                FollowUp::RotateX87 => {
                    let (first, stride) =
                        (cpu.layout.x87(0), cpu.layout.x87(1) - cpu.layout.x87(0));
                    let by = (stride * cpu.x87_top()) as usize;
                    cpu.tags_mut(first, 8 * stride as usize).rotate_right(by);
                }
                FollowUp::IfPushed { old_top, tag } if cpu.x87_top() != old_top => {
                    cpu.tags_mut(cpu.x87_stack(0), X87_BYTES).fill(tag);
                }
                FollowUp::IfPushed { .. } => {}
            }
        }
        self.planned.clear();
    }
}

impl Transfer {
    /// If the `size` bytes at `vaddr` are part of this transfer, returns their offset from `env`.
    fn covers(&self, vaddr: u64, size: usize) -> Option<u32> {
        let offset = vaddr.wrapping_sub(self.vaddr);
        (offset < self.size as u64 && offset as usize + size <= self.size)
            .then(|| self.register + offset as u32)
    }
}

impl MemoryModel {
    pub(super) fn plan(self, call: &mut HelperCall, transfers: &mut Transfers) {
        match self {
            Self::LoadX87 { converts } => {
                let register = Operand::Pushed.offset(call);
                transfers.plan(false, call.value(0), register, X87_BYTES, 0);
                if converts {
                    transfers.then(FollowUp::Mix(register));
                }
            }
            Self::StoreX87 { converts } => {
                let mixed = if converts {
                    tag::union(&Operand::St0.tags(call))
                } else {
                    0
                };
                transfers.plan(
                    true,
                    call.value(0),
                    Operand::St0.offset(call),
                    X87_BYTES,
                    mixed,
                );
            }
            Self::LegacyState { saves } => {
                let environment = 14 << call.value(1);
                let first = call.value(0).wrapping_add(environment);
                plan_x87_stack(call.cpu, transfers, saves, first, X87_BYTES as u64);
            }
            Self::State { saves, masked } => {
                let enabled = call.cpu.word(call.cpu.layout.xcr0);
                let parts = if masked {
                    call.value(1) & enabled
                } else {
                    X87_STATE | SSE_STATE
                };
                plan_state(call.cpu, transfers, saves, call.value(0), parts);
            }
            Self::MaskedStore { source, size } => {
                transfers.plan(
                    true,
                    call.value(2),
                    call.register(source.into()),
                    size.into(),
                    0,
                );
            }
            Self::Gather {
                index,
                element,
                size,
            } => {
                plan_gather(call, transfers, index.into(), element.into(), size.into());
            }
        }
    }
}

fn plan_x87_stack(cpu: &Cpu, transfers: &mut Transfers, saves: bool, first: u64, stride: u64) {
    for depth in 0..8 {
        let register = if saves {
            cpu.x87_stack(depth)
        } else {
            cpu.layout.x87(depth)
        };
        let vaddr = first.wrapping_add(stride * u64::from(depth));
        transfers.plan(saves, vaddr, register, X87_BYTES, 0);
    }
    if !saves {
        transfers.then(FollowUp::RotateX87);
    }
}

fn plan_state(cpu: &Cpu, transfers: &mut Transfers, saves: bool, area: u64, parts: u64) {
    if !saves {
        transfers.then(FollowUp::ClearUnread);
    }
    if parts & X87_STATE != 0 {
        plan_x87_stack(cpu, transfers, saves, area.wrapping_add(SAVED_X87), 16);
    }
    let count = if cpu.runs_64_bit_code() { 16 } else { 8 };
    for (part, first, half) in [(SSE_STATE, SAVED_XMM, 0), (AVX_STATE, SAVED_YMM_HIGH, 16)] {
        for number in (0..count).filter(|_| parts & part != 0) {
            let vaddr = area.wrapping_add(first + 16 * u64::from(number));
            transfers.plan(saves, vaddr, cpu.layout.vector(number) + half, 16, 0);
        }
    }
}

fn plan_gather(call: &HelperCall, transfers: &mut Transfers, index: u32, element: u32, size: u32) {
    let [output, mask, indices] = [0, 1, 2].map(|argument| call.register(argument));
    let (base, scale, address_mask) = (call.value(3), call.value(4), call.value(5));
    let count = size / index.max(element);
    for lane in 0..count {
        if call.cpu.bytes(mask + element * (lane + 1) - 1, 1)[0] < 0x80 {
            continue;
        }
        let at = indices + index * lane;
        let unused_bits = 64 - 8 * index;
        let offset = (little_endian(call.cpu.bytes(at, index as usize)) << unused_bits) as i64;
        let vaddr = base.wrapping_add_signed(offset >> unused_bits << scale) & address_mask;
        let by_address = tag::union(call.cpu.tags(at, index as usize)) | tag::union(&call.tags(3));
        transfers.plan(
            false,
            vaddr,
            output + element * lane,
            element as usize,
            by_address,
        );
    }
    transfers.then(FollowUp::Clear(mask..mask + size));
    transfers.then(FollowUp::Clear(output + element * count..output + size));
}
