//! Tests that boot the real emulator and real guests. Each builds what the cache lacks.

mod apache;
mod chains;
mod consoles;
mod conversions;
mod cookbook;
mod cross_check;
mod disks;
mod emacs;
mod failures;
mod guest;
mod memory;
mod moments;
mod network;
mod owners;
mod programs;
mod replay;
mod support;
mod unprivileged;
mod vocabulary;
