//! What each user-space defence adds to a build.

use linger_build_cache::{Cache, Result};
use linger_guest_images::GuestFile;
use linger_guest_images::layers::{heap, jvm, shreds, stack};
use linger_scenario_format::Layer;

pub struct Parts {
    pub host_packages: &'static [&'static str],
    pub guest_packages: &'static [&'static str],
    /// Builds the files that the layer puts in the guest.
    pub files: fn(&Cache) -> Result<Vec<GuestFile>>,
}

pub fn parts_of(layer: Layer) -> Parts {
    match layer {
        Layer::Heap => Parts {
            host_packages: &[],
            guest_packages: &[],
            files: heap::files,
        },
        Layer::Stack => Parts {
            host_packages: &stack::HOST_PACKAGES,
            guest_packages: &stack::GUEST_PACKAGES,
            files: stack::files,
        },
        Layer::Jvm => Parts {
            host_packages: &[],
            guest_packages: &jvm::GUEST_PACKAGES,
            files: jvm::files,
        },
        Layer::Shreds => Parts {
            host_packages: &shreds::HOST_PACKAGES,
            guest_packages: &shreds::GUEST_PACKAGES,
            files: shreds::files,
        },
    }
}
