//! What a tenancy says of a page.

use linger_records::Region;

use crate::VirtAddr;

/// An index in `Tenancies::names`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::owners) struct Name(pub(super) u32);

/// What a page that a process has mapped belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::owners) enum Backing {
    Private,
    SharedMemory,
    DiskFile,
}

/// The user of a page, with enough detail to tell later whether the page still has the same user.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(in crate::owners) enum Tenant {
    #[default]
    Unknown,
    /// The page is mapped in the process that made the store.
    Process {
        page: Option<VirtAddr>,
        /// A reference keeps a tenancy small and `Copy`. The flow log holds one for each flow.
        region: &'static Region,
        path: Option<Name>,
        backing: Backing,
    },
    /// The page belongs to a process that is not known, as when it is being read back from swap.
    Anonymous,
    File {
        mapping: VirtAddr,
        path: Option<Name>,
        page_offset: u64,
    },
    Slab(Name),
    /// The page is in the kernel stack of the task that made the store.
    KernelStack(VirtAddr),
    InterruptStack(VirtAddr),
    Pipe {
        inode: u64,
    },
    Socket,
    /// A network card has filled the page.
    ReceiveBuffer,
    BounceBuffer,
    Vmalloc {
        page: VirtAddr,
        caller: VirtAddr,
    },
    /// The kernel holds the page, for a purpose that is not known.
    Kernel,
}

/// A page of the writer's own, whose address is not known.
pub(super) const PRIVATE_PAGE: Tenant = Tenant::Process {
    page: None,
    region: &Region::Anon,
    path: None,
    backing: Backing::Private,
};

/// A record of who held a physical page at the moment when it was written. It applies to the whole
/// page.
///
/// [`crate::Tenancies::take`] makes one, and [`crate::Survey::holders_since`] compares it with the page's
/// holder at a snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tenancy(pub(in crate::owners) Tenant);

impl Tenancy {
    /// Says that a network card is the device which has written the page.
    pub fn filled_by_network_card(self) -> Self {
        match self.0 {
            Tenant::Kernel | Tenant::Socket => Self(Tenant::ReceiveBuffer),
            _ => self,
        }
    }

    /// Whether the page belonged to an unidentified process. That need not be the process that was
    /// running, because a disk may have filled the page.
    pub fn is_anonymous(self) -> bool {
        self.0 == Tenant::Anonymous
    }

    /// Whether the page may have belonged to the process that wrote it, and not to the kernel or a
    /// file.
    pub fn may_be_writers(self) -> bool {
        matches!(
            self.0,
            Tenant::Process { .. } | Tenant::Anonymous | Tenant::Unknown
        )
    }

    /// Whether the writer had mapped the page, but the page belonged to a file on a disk.
    pub fn is_mapped_disk_file(self) -> bool {
        matches!(self.0, Tenant::Process { backing, .. } if backing == Backing::DiskFile)
    }
}
