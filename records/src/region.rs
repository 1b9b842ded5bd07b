//! The part of a process, of the kernel or of a device that holds some bytes.

use std::fmt;

use serde::{Deserialize, Serialize};

const SLAB_PREFIX: &str = "slab:";

macro_rules! regions {
    ($($(#[$doc:meta])* $value:ident = $text:literal,)*) => {
        /// The value of the `region` column. The documentation on owners describes each one.
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Region {
            $($(#[$doc])* $value,)*
            /// One cache of the kernel's slab allocator.
            Slab(SlabCache),
            /// A register of the CPU, by its name.
            Register(String),
        }

        impl Region {
            /// The text that the store keeps.
            pub fn name(&self) -> &str {
                match self {
                    $(Self::$value => $text,)*
                    Self::Slab(cache) => &cache.0,
                    Self::Register(name) => name,
                }
            }
        }

        /// Parses the text that the store keeps. Any name that is not known is taken to be a
        /// register's.
        impl From<&str> for Region {
            fn from(text: &str) -> Self {
                match text {
                    $($text => Self::$value,)*
                    _ => match text.strip_prefix(SLAB_PREFIX) {
                        Some(cache) => Self::slab(cache),
                        None => Self::Register(text.to_owned()),
                    },
                }
            }
        }

        #[cfg(test)]
        const FIXED: &[Region] = &[$(Region::$value),*];
    };
}

regions! {
    // In a process.
    Anon = "anon",
    /// Static data, of a program or of the kernel.
    Data = "data",
    Heap = "heap",
    /// The private memory of a shred.
    Pool = "s-pool",
    Stack = "stack",
    Swap = "swap",
    SwapCache = "swap-cache",

    // In a JVM.
    Eden = "eden",
    Survivor = "survivor",
    Old = "old",
    G1Eden = "g1:eden",
    G1Free = "g1:free",
    G1Humongous = "g1:humongous",
    G1Old = "g1:old",
    G1Survivor = "g1:survivor",
    /// A part of the Java heap whose space is not known.
    JavaHeap = "java-heap",
    /// What a JVM allocates outside the Java heap.
    Native = "native",

    // In the kernel.
    /// Where the kernel copies what a device may not reach.
    BounceBuffer = "bounce-buffer",
    Kefence = "kefence",
    KernelStack = "kernel-stack",
    PageTable = "page-table",
    Pages = "pages",
    PerCpu = "per-cpu",
    Pipe = "pipe",
    Reserved = "reserved",
    SavedRegisters = "saved-registers",
    Screen = "screen",
    Socket = "socket",
    Tty = "tty",
    Vmalloc = "vmalloc",
    Zram = "zram",
    Zswap = "zswap",

    // In a file system.
    File = "file",
    /// A free disk block, or a free page whose last user is not known.
    Free = "free",
    Journal = "journal",
    Metadata = "metadata",
    PageCache = "page-cache",

    // In a device.
    DriveBuffer = "drive-buffer",
    Framebuffer = "framebuffer",
    HibernationImage = "hibernation-image",
    RootDisk = "root",
    RunDisk = "run",
    RxFifo = "rx-fifo",
    RxRing = "rx-ring",
    ScratchDisk = "scratch",
    /// The VGA card's text memory.
    Text = "text",
    TxBuffer = "tx-buffer",
    /// A frame on its way to or from a network card that has no memory.
    Wire = "wire",
}

/// Holds the region's whole name, so that [`Region::name`] need not allocate.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SlabCache(String);

impl SlabCache {
    /// The cache's name in the kernel, such as `kmalloc-64`.
    pub fn name(&self) -> &str {
        &self.0[SLAB_PREFIX.len()..]
    }
}

impl Region {
    pub fn slab(cache: &str) -> Self {
        Self::Slab(SlabCache(format!("{SLAB_PREFIX}{cache}")))
    }

    pub fn is_in_java_heap(&self) -> bool {
        use Region::*;
        matches!(
            self,
            Eden | Survivor | Old | G1Eden | G1Free | G1Humongous | G1Old | G1Survivor | JavaHeap
        )
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_name_reads_back_as_the_same_region() {
        let named = [Region::slab("kmalloc-64"), Region::Register("xmm3".into())];
        for region in FIXED.iter().chain(&named) {
            assert_eq!(&Region::from(region.name()), region);
        }
    }
}
