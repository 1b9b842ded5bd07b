//! The objects that `guest-images/programs/specimens.c` makes, and the holder that each must have.

use linger_records::{Holder, KernelPart, Owner, Place, Region, Row, State};

const MARKER_BYTES: u32 = 16;
const PAGE: u64 = 4096;
const FIRST_ADDRESS: u64 = 0x1000_0000_0000;
pub const PROGRAM: &str = "specimens";

/// The program's `enum specimen` has the same order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Specimen {
    MappedPage,
    UserStack,
    DeadUserStack,
    FreedPage,
    SwappedPage,
    LiveObject,
    FreedObject,
    CompoundPage,
    KernelData,
    KernelStack,
    SavedRegister,
    UnreadPipe,
    DrainedPipe,
    ClosedPipe,
    TcpQueue,
    UnixQueue,
    Terminal,
    Screen,
    TmpfsFile,
    DiskFile,
    ExitingProgram,
    ExitingChild,
}

/// How many of the rows with a specimen's marker must have the right holder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quorum {
    /// There must be one. Any others are copies that the marker left on its way.
    One,
    /// The same, but a kernel may be configured without such objects, and then there are no rows.
    OneIfAny,
    /// The object has been freed. The kernel may have wiped all its copies, or reused a few.
    HalfIfAny,
}

pub struct Truth {
    pub specimen: Specimen,
    /// What the object is, for a message.
    pub name: &'static str,
    pub part: KernelPart,
    pub quorum: Quorum,
    pub is_right: fn(&Holder) -> bool,
}

impl Specimen {
    /// Whether the row holds this specimen's marker and no other.
    pub fn is_in(self, row: &Row) -> bool {
        let first = self as u32 * MARKER_BYTES;
        let place = match self {
            Self::SwappedPage => Place::Disk,
            _ => Place::Ram,
        };
        row.place == place
            && row
                .positions
                .iter()
                .copied()
                .eq(first..first + MARKER_BYTES)
    }
}

fn is(holder: &Holder, owner: Owner, region: Region, state: State) -> bool {
    (holder.owner, &holder.region, holder.state) == (Some(owner), &Some(region), Some(state))
}

fn is_in_slab(holder: &Holder) -> bool {
    matches!(holder.region, Some(Region::Slab(_)))
}

fn is_of_program(holder: &Holder) -> bool {
    holder.process.as_deref() == Some(PROGRAM)
}

/// A process maps its page at an address that gives its id away.
pub fn has_own_page(holder: &Holder) -> bool {
    let address = holder.pid.map(|pid| FIRST_ADDRESS + u64::from(pid) * PAGE);
    is_of_program(holder) && address.is_some() && holder.vaddr == address
}

fn is_file(holder: &Holder, path: &str) -> bool {
    is(holder, Owner::File, Region::PageCache, State::Live) && holder.path.as_deref() == Some(path)
}

const fn truth(
    (specimen, name): (Specimen, &'static str),
    (part, quorum): (KernelPart, Quorum),
    is_right: fn(&Holder) -> bool,
) -> Truth {
    Truth {
        specimen,
        name,
        part,
        quorum,
        is_right,
    }
}

/// The objects that the program holds at the first snapshot.
pub const HELD: &[Truth] = {
    use KernelPart as Part;
    use Owner::{Free, Kernel, Process};
    use Quorum::*;
    use Specimen::*;
    use State::{DeadStack, Freed, Live};
    &[
        truth(
            (MappedPage, "a process's page"),
            (Part::ProcessMemory, One),
            |it| is(it, Process, Region::Anon, Live) && has_own_page(it),
        ),
        truth(
            (UserStack, "a process's stack"),
            (Part::ProcessMemory, One),
            |it| is(it, Process, Region::Stack, Live),
        ),
        truth(
            (DeadUserStack, "a process's dead stack"),
            (Part::ProcessMemory, HalfIfAny),
            |it| is(it, Process, Region::Stack, DeadStack) || is(it, Free, Region::Stack, Freed),
        ),
        truth(
            (FreedPage, "a page that a process unmapped"),
            (Part::FreePages, HalfIfAny),
            |it| is(it, Free, Region::Anon, Freed),
        ),
        truth(
            (SwappedPage, "a process's page in swap"),
            (Part::Swap, OneIfAny),
            |it| is(it, Process, Region::Swap, Live) && is_of_program(it),
        ),
        truth(
            (LiveObject, "a slab object in use"),
            (Part::SlabObjects, One),
            |it| is_in_slab(it) && (it.owner, it.state) == (Some(Kernel), Some(Live)),
        ),
        truth(
            (FreedObject, "a freed slab object"),
            (Part::SlabObjects, HalfIfAny),
            |it| is_in_slab(it) && it.state == Some(Freed),
        ),
        truth(
            (CompoundPage, "the second page of a slab object"),
            (Part::CompoundPages, HalfIfAny),
            // A kernel that is built to be small takes such a size straight from the page allocator.
            |it| is_in_slab(it) || is(it, Free, Region::Pages, Freed),
        ),
        truth(
            (KernelData, "a variable of the kernel"),
            (Part::StaticData, One),
            |it| is(it, Kernel, Region::Data, Live),
        ),
        truth(
            (KernelStack, "a sleeping task's kernel stack"),
            (Part::Stacks, One),
            |it| is(it, Kernel, Region::KernelStack, Live) && is_of_program(it),
        ),
        truth(
            (SavedRegister, "a sleeping task's vector register"),
            (Part::SavedRegisters, One),
            |it| it.region == Some(Region::SavedRegisters) && is_of_program(it),
        ),
        truth(
            (UnreadPipe, "a pipe's unread data"),
            (Part::Pipes, One),
            |it| is(it, Kernel, Region::Pipe, Live) && is_of_program(it),
        ),
        truth(
            (DrainedPipe, "data that was read from a pipe"),
            (Part::Pipes, HalfIfAny),
            |it| is(it, Kernel, Region::Pipe, Freed) || is(it, Free, Region::Pipe, Freed),
        ),
        truth(
            (ClosedPipe, "a closed pipe's page"),
            (Part::Pipes, HalfIfAny),
            |it| is(it, Free, Region::Pipe, Freed),
        ),
        truth(
            (TcpQueue, "a TCP socket's unread data"),
            (Part::Sockets, One),
            |it| is(it, Kernel, Region::Socket, Live) && is_of_program(it),
        ),
        truth(
            (UnixQueue, "a Unix socket's unread data"),
            (Part::Sockets, OneIfAny),
            |it| is(it, Kernel, Region::Socket, Live) && is_of_program(it),
        ),
        truth(
            (Terminal, "a terminal's unread input"),
            (Part::Terminals, One),
            |it| is(it, Kernel, Region::Tty, Live) && is_of_program(it),
        ),
        truth(
            (Screen, "a console's screen"),
            (Part::Terminals, One),
            |it| is(it, Kernel, Region::Screen, Live),
        ),
        truth(
            (TmpfsFile, "the file /dev/shm/specimen"),
            (Part::Files, One),
            |it| is_file(it, "/dev/shm/specimen"),
        ),
        truth(
            (DiskFile, "the file /root/specimen"),
            (Part::Files, One),
            |it| is_file(it, "/root/specimen"),
        ),
    ]
};
