//! Builds QEMU with linger's overlay and hooks.
