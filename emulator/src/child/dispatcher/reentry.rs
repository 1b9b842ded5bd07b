//! Holds back the calls that QEMU makes while we are calling QEMU.
//!
//! A callback borrows the whole session until it returns. Two things that the player does make QEMU
//! call back before then: giving the network card a frame, and resetting the machine. Such a call
//! only reports what has happened, so it waits here, and is handled as soon as QEMU has returned.

use std::cell::RefCell;
use std::ops::Range;

use crate::child::machine::Span;
use crate::child::tracker::Dma;

/// A callback that needs no answer, and can therefore wait.
pub enum Notice {
    /// The network card has written to its own memory. `from` is an offset in the incoming frame.
    NicStored {
        range: Range<usize>,
        from: Option<usize>,
    },
    /// Something other than a CPU has written to RAM.
    RamWritten(Span),
    /// A device has read RAM, and has not taken the tags along.
    RamRead(Span),
    /// The network card puts a part of the incoming frame into RAM.
    Received(Dma),
    /// A CPU has entered or left the kernel, or changed its address space.
    ContextChanged,
}

thread_local! {
    static WAITING: RefCell<Vec<Notice>> = const { RefCell::new(Vec::new()) };
}

pub fn hold_back(notice: Notice) {
    WAITING.with_borrow_mut(|waiting| waiting.push(notice));
}

/// Takes the notices that are waiting, the oldest first.
pub fn take_waiting() -> Vec<Notice> {
    WAITING.take()
}
