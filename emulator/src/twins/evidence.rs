//! What a play records so that it can be compared with a twin.

use linger_records::{Place, ReleaseKind, Row};
use serde::{Deserialize, Serialize};

/// A match with fewer bits than this could turn up by chance in a few hundred megabytes.
const LEAST_CERTAIN_BITS: usize = 36;

/// What the child is asked to do for twins.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Orders {
    pub checks: Vec<TwinCheck>,
    /// A twin records all that is tainted. The run itself records only where its doubtful rows are.
    pub is_twin: bool,
    /// Whether some check may count rows that are not recoverable, so that none may be left out.
    pub counts_unrecoverable_rows: bool,
    pub additions: Vec<Addition>,
}

/// What twins need to know of a check.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TwinCheck {
    pub at: String,
    pub is_of_releases: bool,
    pub is_of_program: bool,
    pub is_of_file_copies: bool,
    pub is_strict: bool,
    /// Whether the check has SQL that may leave any row out.
    pub is_selective: bool,
}

impl TwinCheck {
    pub fn is_at(&self, snapshot: &str) -> bool {
        self.at == snapshot || self.is_of_program && self.at == without_number(snapshot)
    }

    pub fn sees_release(&self, is_file_copy: bool) -> bool {
        self.is_of_releases && (is_file_copy || !self.is_of_file_copies)
    }

    pub fn sees(&self, row: &Row) -> bool {
        row.holder.in_program || !self.is_of_program
    }
}

/// Turns `NAME#2` into `NAME`.
pub fn without_number(snapshot: &str) -> &str {
    snapshot.split_once('#').map_or(snapshot, |(name, _)| name)
}

/// Bytes that differ between twins and have no row. A replay gives them one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addition {
    /// The play for this secret makes the row.
    pub secret: String,
    /// The index of the [`Moment`] in that play.
    pub moment: usize,
    pub site: Site,
    pub length: u64,
}

/// Where a byte lies in the machine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Site {
    /// The CPU and the name of a register. This is `None` for RAM.
    pub register: Option<(u8, String)>,
    pub address: u64,
}

impl Site {
    /// Gives the site of a row's first byte. Rows on disks and in devices are not compared.
    pub fn of(row: &Row) -> Option<Self> {
        let register = match row.place {
            Place::Ram => None,
            Place::Register => Some((
                row.holder.cpu?,
                row.holder.region.as_ref()?.name().to_owned(),
            )),
            _ => return None,
        };
        let address = row.address;
        Some(Self { register, address })
    }

    pub fn in_ram(address: u64) -> Self {
        let register = None;
        Self { register, address }
    }

    pub fn at(&self, address: u64) -> Self {
        let register = self.register.clone();
        Self { register, address }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Evidence {
    /// The blocks that follow were recorded at this moment.
    Moment(Moment),
    Block(Block),
    /// A program has declared these bytes public.
    Public(Vec<u8>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Moment {
    pub occasion: Occasion,
    pub guest_ns: u64,
    /// Whether the blocks are all of the program's memory, as a strict check needs.
    pub is_whole: bool,
    /// A hash of the program's processes and their mappings, if the moment is whole.
    pub layout: u64,
}

/// What names a moment in all the plays of one run: its time in the guest.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum When {
    Snapshot(u64),
    Release(u64),
}

impl Moment {
    pub fn when(&self) -> When {
        match self.occasion {
            Occasion::Snapshot { .. } => When::Snapshot(self.guest_ns),
            Occasion::Release { .. } => When::Release(self.guest_ns),
        }
    }
}

/// What names a moment in both twins, together with how often it has come before.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Occasion {
    Snapshot {
        name: String,
        only_process: Option<u32>,
    },
    Release {
        kind: ReleaseKind,
        pid: u32,
        /// The address of a heap block. The first page that a system call frees may differ.
        block: Option<u64>,
    },
}

/// Bytes that lie within one page or one register.
#[derive(Serialize, Deserialize)]
pub struct Block {
    pub home: Home,
    pub site: Site,
    pub bytes: Vec<u8>,
    pub tags: Vec<u8>,
}

/// What names a block in both twins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Home {
    /// A page of a process that has no block holds only zeros, if the moment is whole.
    Memory {
        pid: u32,
        address: u64,
    },
    Register {
        pid: u32,
        cpu: u8,
        name: String,
    },
    /// The registers that the kernel has saved for a process's threads, in the kernel's order.
    SavedRegisters {
        pid: u32,
        index: usize,
    },
    /// A page that no process maps, such as one that was given back, by its physical address.
    Unmapped(u64),
}

impl Home {
    pub fn pid(&self) -> Option<u32> {
        match *self {
            Self::Memory { pid, .. } | Self::Register { pid, .. } => Some(pid),
            Self::SavedRegisters { pid, .. } => Some(pid),
            Self::Unmapped(_) => None,
        }
    }
}

/// Tells whether chance or excess taint could explain a row that spells a piece of `secret`.
pub fn is_doubtful(row: &Row, secret: &[u8]) -> bool {
    // Text of the same kind, such as the hex of a hash, matches a character more often than random
    // bytes do.
    let bits_at = |&position: &u32| match secret.get(position as usize) {
        Some(b'0'..=b'9' | b'a'..=b'f') => 4,
        Some(byte) if byte.is_ascii_alphabetic() => 6,
        _ => 8,
    };
    let bits: usize = row
        .positions
        .iter()
        .take(LEAST_CERTAIN_BITS)
        .map(bits_at)
        .sum();
    row.form.is_readable()
        && row.assessment.material.is_none()
        && row.tags.iter().any(|&tag| tag != 0)
        && bits < LEAST_CERTAIN_BITS
}
