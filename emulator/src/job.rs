//! What the emulator is asked to do, and what it answers.

use std::collections::BTreeSet;
use std::path::PathBuf;

use linger_records::Findings;
use linger_scenario_format::Machine;
use linger_scenario_format::script::{Script, Secret};
use serde::{Deserialize, Serialize};

use crate::keys::orders::KeyFindings;
use crate::twins::TwinPlan;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// QEMU with linger's hooks, as a shared library.
    pub library: PathBuf,
    /// The program to start as the child. Its `main` must begin with [`crate::serve_if_child`].
    pub child_program: PathBuf,
    pub hardware: Hardware,
    pub script: Script,
    pub seed: u64,
    pub tracking: Tracking,
    /// Whether to look for material and for keys. Only a benchmark turns this off, as its baseline.
    pub finds_material: bool,
    pub twins: TwinPlan,
    /// If this is set, the first play saves the machine at each snapshot, in a subfolder with the
    /// snapshot's name. [`linger_introspection::SavedMachine`] opens such a subfolder.
    pub save_machines_in: Option<PathBuf>,
}

impl Job {
    /// The `child_program` that stands for the running program.
    pub const THIS_PROGRAM: &str = "/proc/self/exe";
}

/// The machine and what it boots.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hardware {
    /// The folder that holds the BIOS and option ROMs.
    pub firmware: PathBuf,
    pub kernel: PathBuf,
    /// The ELF file inside `kernel`.
    pub vmlinux: PathBuf,
    pub initramfs: PathBuf,
    pub kernel_args: String,
    /// The image is only read. The guest's writes stay in the child's memory.
    pub root_disk: PathBuf,
    pub added_packages: Option<AddedPackages>,
    /// The image of the start of the run disk, which holds the kernel's modules.
    pub module_disk: PathBuf,
    /// Folders on the host that may hold modules with DWARF. Each lists them in `modules.order`.
    pub module_folders: Vec<PathBuf>,
    /// A file with the symbols of the modules on that disk, if the script names a kernel's symbol.
    pub module_symbols: Option<PathBuf>,
    /// A tar archive that the guest unpacks over its root file system.
    pub run_disk: Vec<u8>,
    /// The size of the disk that holds that archive, and where on it the archive starts.
    pub run_disk_bytes: u64,
    pub run_disk_offset: u64,
    pub machine: Machine,
    pub memory_mib: u32,
    /// A disk of size 0 is not attached.
    pub swap_mib: u32,
    pub scratch_disk_mib: u32,
}

/// Packages that the root disk lacks. They are installed once, into the booted machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AddedPackages {
    /// A cached archive for the run disk.
    pub archive: PathBuf,
    /// The command that installs them once that is unpacked.
    pub command: String,
    /// A folder with the list of each package's files.
    pub lists: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tracking {
    /// Only code that touches taint is instrumented. The rows are the same as with `Always`.
    Elastic,
    /// All code is instrumented, from the moment when the secret enters.
    Always,
    /// Like `Always`, but every access to taint is logged. This is the reference for sampling.
    Unsampled,
    /// Nothing is tracked, and snapshots have no rows. This is a baseline for timing.
    Off,
}

/// How far a run has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// A play begins. The script is played once for each secret.
    Starting {
        secret: Option<String>,
    },
    StepStarted {
        index: usize,
    },
    /// The play is still running, and the guest's clock has come this far.
    GuestTime {
        ns: u64,
    },
    /// A program has declared a secret, which needs a play of its own.
    SecretDeclared,
    SnapshotTaken {
        name: String,
    },
    /// The program of an `exec` step has written output.
    Written {
        is_error: bool,
        bytes: Vec<u8>,
        /// The same bytes, with `*` for each one that a secret has tainted.
        masked: Vec<u8>,
    },
    /// The step with this index has written output, or the kernel has logged during it.
    StepWrote {
        index: usize,
        stream: Stream,
        bytes: Vec<u8>,
        masked: Vec<u8>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Output,
    KernelLog,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// After a failure, this holds what had been found until then.
    pub findings: Findings,
    /// The secrets that the guest declared through `linger.h`.
    pub born: Vec<Secret>,
    /// The secrets that the guest wrote to its logs, and the keys of the player's TLS sessions.
    pub logged: Vec<Secret>,
    /// The tainted values that the guest used as keys.
    pub keys: Vec<Secret>,
    /// This is empty once those keys have been followed.
    pub key_findings: KeyFindings,
    /// The symbols, types and members that a play has needed, and that the kernel lacks.
    pub kernel_lacks: BTreeSet<String>,
    pub failure: Option<Failure>,
}

/// Why a run has no verdict.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub message: String,
    /// The end of the serial console, or of QEMU's log if that crashed.
    pub console: Vec<u8>,
}
