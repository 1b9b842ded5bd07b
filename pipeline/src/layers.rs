//! What each user-space defence adds to a build.

use linger_build_cache::{Cache, Inputs, Result};
use linger_guest_images::GuestFile;
use linger_guest_images::layers::{heap, jvm, shreds, stack};
use linger_scenario_format::Layer;

pub struct Parts {
    pub host_packages: &'static [&'static str],
    pub guest_packages: &'static [&'static str],
    /// Builds the files that the layer puts in the guest.
    pub files: fn(&Cache) -> Result<Vec<GuestFile>>,
    /// Returns the versions of the packages that those files were built from.
    pub inputs: fn(&Cache) -> Result<Inputs>,
}

pub fn parts_of(layer: Layer) -> Parts {
    match layer {
        Layer::Heap => Parts {
            host_packages: &heap::HOST_PACKAGES,
            guest_packages: &[],
            files: heap::files,
            inputs: heap::inputs,
        },
        Layer::Stack => Parts {
            host_packages: &stack::HOST_PACKAGES,
            guest_packages: &stack::GUEST_PACKAGES,
            files: stack::files,
            inputs: stack::inputs,
        },
        Layer::Jvm => Parts {
            host_packages: &jvm::HOST_PACKAGES,
            guest_packages: &jvm::GUEST_PACKAGES,
            files: jvm::files,
            inputs: jvm::inputs,
        },
        Layer::Shreds => Parts {
            host_packages: &shreds::HOST_PACKAGES,
            guest_packages: &shreds::GUEST_PACKAGES,
            files: shreds::files,
            inputs: shreds::inputs,
        },
    }
}
