//! Reads a Linux guest from outside.
