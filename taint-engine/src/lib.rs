//! The taint engine: it decides how a secret spreads through a machine, and what is left of it.
//!
//! Every guest byte has a one-byte *tag* that says which byte of the secret it depends on. The tags
//! of a register or of memory are its *shadow*. This crate holds the rules and the bookkeeping, and
//! calls neither QEMU nor the guest, so all of it can be tested without booting.
//!
//! | When | Module | Job |
//! |---|---|---|
//! | Always | [`tag`], [`cpu`] | Define tags, and locate registers and their shadows. |
//! | | [`offset`] | Tells apart the bytes of a long secret that share a tag. |
//! | QEMU translates code | [`ir`], [`opcodes`] | Represent a block of QEMU's intermediate code. |
//! | | [`pass`] | Adds the ops that propagate tags. |
//! | | [`elastic`] | Tells when a block can run without those ops. |
//! | The guest runs | [`helpers`] | Propagates tags through instructions that QEMU runs in C. |
//! | | [`flows`] | Logs who copied tainted bytes, and from where. |
//! | | [`lifetimes`] | Measures how long heap data survives. |
//! | A snapshot is taken | [`residue`] | Turns bytes and tags into rows. |
//!
//! Start with [`tag`], and then read the taint policy at the top of `pass/rules.rs`.

pub mod cpu;
pub mod elastic;
pub mod flows;
pub mod helpers;
pub mod ir;
pub mod lifetimes;
pub mod offset;
pub mod opcodes;
pub mod pass;
pub mod residue;
pub mod tag;

const PAGE: usize = 4096;
