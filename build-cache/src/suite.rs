//! The parts of Debian's archive that linger downloads from.

/// The release that every guest runs.
pub const DEBIAN_SUITE: &str = "trixie";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suite {
    /// Debian 13.
    Stable,
    /// Debian 13, with the newer kernels that are backported to it.
    Backports,
    /// Debian 12, for its kernel.
    Previous,
    /// The release that Debian is working on, whose libraries some tests need.
    Next,
    /// The `-dbgsym` packages of Debian 13, which have an archive of their own.
    Debug,
}

impl Suite {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stable => DEBIAN_SUITE,
            Self::Backports => "trixie-backports",
            Self::Previous => "bookworm",
            Self::Next => "forky",
            Self::Debug => "trixie-debug",
        }
    }

    /// The lines of a `sources.list`. `archive` is the options and the address of the mirror.
    pub(crate) fn sources(self, archive: &str) -> String {
        let line = |kind, suite: Self| format!("{kind} {archive} {} main\n", suite.name());
        match self {
            Self::Stable => line("deb", self) + &line("deb-src", self),
            Self::Backports => line("deb", Self::Stable) + &line("deb", self),
            Self::Previous | Self::Next | Self::Debug => line("deb", self),
        }
    }
}
