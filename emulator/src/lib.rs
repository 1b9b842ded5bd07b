//! Runs a script in QEMU with the taint engine inside.
