//! What a paused child can tell a debugger, and the search for a breakpoint or a watchpoint.

mod questions;
mod registers;
mod search;

pub use questions::Examined;
pub use search::Searcher;
