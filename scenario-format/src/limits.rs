//! How large a scenario may be.

use std::time::Duration;

const MIB: usize = 1 << 20;

pub const SCENARIO_FILE_BYTES: usize = 4 * MIB;
pub const SECRETS: usize = 8;
pub const SECRET_BYTES: usize = MIB;
pub const STEPS: usize = 10_000;
/// Reports of Kefence, in one run.
pub const FAULTS: usize = 10_000;
pub const CHECKS: usize = 1_000;
pub const NAME_BYTES: usize = 64;
/// What all placeholders of a scenario expand to, together.
pub const EXPANDED_BYTES: usize = 16 * MIB;
/// Linux's limit on one argument, less the closing NUL.
pub const COMMAND_BYTES: usize = 128 * 1024 - 1;
/// What fits one Ethernet frame.
pub const DATAGRAM_BYTES: usize = 1472;
/// What the guest's `crypt(3)` takes.
pub const CRYPT_BYTES: usize = 511;
pub const DURATION: Duration = Duration::from_secs(24 * 3600);
pub const GUEST_FILES: usize = 20_000;
pub const GUEST_FILE_BYTES: usize = 1024 * MIB;
pub const MIN_MEMORY_MIB: u32 = 128;
pub const MAX_MEMORY_MIB: u32 = 8192;
/// Swap, and the scratch disk.
pub const DISK_MIB: u32 = 65_536;
/// Arguments and variables of an `exec` step, together. Their bytes are limited like a command's.
pub const EXEC_STRINGS: usize = 4000;
/// What a terminal takes at once.
pub const TYPED_BYTES: usize = 4095;
/// Those that functions' returns and a program's own requests take, in one run.
pub const PROGRAM_SNAPSHOTS: usize = 200;
/// Fewer bytes than this, zeros aside, turn up by chance.
pub const LEAST_WATCHED_BYTES: usize = 6;
/// A `guest_log`: its size, its values, and the size of each.
pub const GUEST_LOG_BYTES: usize = 4 * MIB;
pub const LOGGED_VALUES: usize = 1024;
pub const LOGGED_VALUE_BYTES: usize = 1024;
/// The rows of one secret in one run, and the bytes of their contents.
pub const ROWS: usize = 1 << 20;
pub const ROW_BYTES: usize = 400 * MIB;
