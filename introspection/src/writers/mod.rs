//! Identifies the code that wrote a byte. A call stack is taken during the store, as offsets in
//! files, and is turned into function names at the end of the run.

mod binaries;
mod call_frames;
mod contexts;
pub mod debug_links;
mod disassemble;
mod elf_symbols;
mod entries;
mod epilogue;
mod files;
mod function_set;
mod go_functions;
mod module_files;
mod namer;
mod objects;
mod orc;
mod pool_code;
mod registers;
mod runtimes;
mod shapes;
mod unwinder;
mod user_stacks;

pub use contexts::{Context, ContextId, Contexts};
pub use entries::{Entry, find_function, resolve_function};
pub(crate) use files::Files;
pub use function_set::{FoundFunction, FunctionFinder, FunctionSet};
pub use module_files::ModuleFile;
pub use namer::{DebugTables, Namer};
pub(crate) use objects::Program;
pub use objects::{CodeAddress, CodeObjects};
pub(crate) use orc::rules::frame_rules;
pub use orc::rules::{FrameEnd, FrameRule, FrameTop, SavedBp};
pub use pool_code::PoolCode;
pub use shapes::Shapes;
