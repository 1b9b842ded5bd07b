//! The record of what a run was made from.

use std::collections::BTreeMap;

use linger_guest_images::Guest;

use crate::Plan;
use crate::qemu::Qemu;

/// Maps the name of an input to its version. Users query these names, so they must not change.
pub type Versions = BTreeMap<&'static str, String>;

pub fn of_inputs(plan: &Plan, qemu: &Qemu, images: &Guest) -> Versions {
    let mut versions = Versions::from([
        ("linger", env!("CARGO_PKG_VERSION").to_owned()),
        ("qemu", qemu.version.clone()),
        ("kernel", images.kernel_version.clone()),
    ]);
    for (key, paths) in [
        ("patches", &plan.kernel.patches),
        ("kernel-configs", &plan.kernel.config_fragments),
        ("modules", &plan.kernel.modules),
    ] {
        let names = Vec::from_iter(paths.iter().map(|path| path.display().to_string()));
        versions.extend((!names.is_empty()).then(|| (key, names.join(" "))));
    }
    let layers = Vec::from_iter(plan.scenario.guest.layers.iter().map(|it| it.name()));
    versions.extend((!layers.is_empty()).then(|| ("layers", layers.join(" "))));
    versions
}
