//! Tests that boot the real emulator and real guests. Each builds what the cache lacks.

mod apache;
mod support;
