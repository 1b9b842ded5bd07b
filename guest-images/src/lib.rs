//! Builds and caches kernels and root disks.
