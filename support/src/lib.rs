//! What linger's tests and benchmarks share.
