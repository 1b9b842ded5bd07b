//! The kernels that linger compiles, the secure deallocation series, and the loop for patch authors.

mod kefence;
mod layers;
mod own;
mod series;
mod suite;

use std::sync::Arc;

use linger_build_cache::Cache;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub fn cache() -> Cache {
    linger_support::need_host_packages(&linger_guest_images::KERNEL_HOST_PACKAGES);
    Cache::open(Arc::new(|_| ())).unwrap()
}
