//! Arithmetic on guest time, which is counted in nanoseconds.

use std::time::Duration;

/// The wake-up time of something that needs no timer.
pub const NEVER: u64 = u64::MAX;

pub fn after(now_ns: u64, delay: Duration) -> u64 {
    now_ns.saturating_add(u64::try_from(delay.as_nanos()).unwrap_or(NEVER))
}

/// The time since 1970 at which the guest's real-time clock starts: 2026-01-01, in UTC.
pub const POWER_ON: Duration = Duration::from_secs(1_767_225_600);
