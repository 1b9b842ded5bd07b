//! Limits on the size of a scenario and of a run.

use std::time::Duration;

const MIB: usize = 1 << 20;

pub const SCENARIO_FILE_BYTES: usize = 4 * MIB;
pub const SECRETS: usize = 8;
pub const SECRET_BYTES: usize = MIB;
/// The number of keys that the guest may make from one secret, and use.
pub const KEYS: usize = 16_384;
pub const STEPS: usize = 10_000;
/// The number of Kefence reports in one run.
pub const FAULTS: usize = 10_000;
pub const CHECKS: usize = 1_000;
pub const NAME_BYTES: usize = 64;
pub const CHECK_NAME_BYTES: usize = 200;
/// The total size of what a scenario's `{{secret}}` placeholders expand to.
pub const EXPANDED_BYTES: usize = 16 * MIB;
/// How deeply brackets may be nested between `{{` and `}}`.
pub const PHRASE_DEPTH: usize = 8;
/// Linux's limit on the length of one argument, without the terminating NUL.
pub const COMMAND_BYTES: usize = 128 * 1024 - 1;
/// The largest UDP payload that fits in one Ethernet frame.
pub const DATAGRAM_BYTES: usize = 1472;
/// The longest password that the guest's `crypt(3)` accepts.
pub const CRYPT_BYTES: usize = 511;
pub const DURATION: Duration = Duration::from_secs(24 * 3600);
pub const GUEST_FILES: usize = 20_000;
pub const GUEST_FILE_BYTES: usize = 1024 * MIB;
pub const MIN_MEMORY_MIB: u32 = 128;
pub const MAX_MEMORY_MIB: u32 = 8192;
/// The size of swap, and of the scratch disk.
pub const DISK_MIB: u32 = 65_536;
/// The number of arguments and variables in an `exec` step. [`COMMAND_BYTES`] limits their total size.
pub const EXEC_STRINGS: usize = 4000;
/// The size of a terminal's input buffer.
pub const TYPED_BYTES: usize = 4095;
/// The number of snapshots in one run that are taken at a function's return or through `linger.h`.
pub const PROGRAM_SNAPSHOTS: usize = 200;
/// A watched value with fewer nonzero bytes than this would be found in memory by chance.
pub const LEAST_WATCHED_BYTES: usize = 6;
/// These three limit a `guest_log`: the size of the file, the number of values, and the size of each.
pub const GUEST_LOG_BYTES: usize = 4 * MIB;
pub const LOGGED_VALUES: usize = 1024;
pub const LOGGED_VALUE_BYTES: usize = 1024;
/// These two limit the TLS sessions whose keys are searched for, and the keys of any one session.
pub const TLS_SESSIONS: usize = 128;
pub const KEYS_OF_TLS_SESSION: usize = 128;
/// These two limit the rows of one secret in one run: their number, and the size of their contents.
pub const ROWS: usize = 1 << 20;
pub const ROW_BYTES: usize = 400 * MIB;
pub const CPUS: u8 = 8;
