//! Puts what the store holds into words, for the terminal, the report and JUnit alike.
//!
//! The kinds of loss and the messages of checks are stored as terse, fixed texts that users' SQL may
//! match. `losses` and `checks` translate those texts when they are printed.

mod checks;
mod exposure;
mod findings;
mod holders;
mod key_cures;
mod keys;
mod lifetimes;
mod losses;
mod numbers;
mod phrases;
mod releases;
mod stacks;
mod twins;

pub use exposure::{ExposureLine, exposure_lines};
pub use holders::{AGENT_PIPE, author, route, spelling, task_name};
pub use key_cures::{KeyKind, key_cure};
pub use keys::{first_few, key_history};
pub use lifetimes::lifetimes_table;
pub use losses::losses;
pub use numbers::{count, duration, instant, number, ranges};
pub use stacks::{short_stack, stack_down_to_program, starts_program};
pub use twins::twin_finding;
