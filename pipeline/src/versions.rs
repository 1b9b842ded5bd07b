//! The record of what a run was made from.

use std::collections::BTreeMap;

use linger_build_cache::{Cache, Inputs};
use linger_guest_images::Guest;

use crate::qemu::Qemu;
use crate::{Plan, Result, layers};

/// Maps the name of an input to its version. Users query these names, so they must not change.
pub type Versions = BTreeMap<&'static str, String>;

/// The name of the list of options that did not come out as the user's `.config` has them.
pub const DOTCONFIG_CHANGES: &str = "kernel-dotconfig-changes";

pub fn of_inputs(plan: &Plan, cache: &Cache, qemu: &Qemu, images: &Guest) -> Result<Versions> {
    let mut versions = Versions::from([
        ("linger", env!("CARGO_PKG_VERSION").to_owned()),
        ("qemu", qemu.version.clone()),
        ("kernel", images.kernel_version.clone()),
    ]);
    // The inputs of added packages include those of the disk.
    let system = (images.added_packages.as_ref()).map_or(&images.root_disk, |it| &it.archive);
    // These list the Debian packages that each artefact was built from.
    for (key, artefact) in [
        ("qemu-inputs", &qemu.library),
        ("firmware-inputs", &qemu.firmware),
        ("kernel-inputs", &images.kernel),
        ("initramfs-inputs", &images.initramfs),
        ("root-disk-inputs", system),
    ] {
        versions.insert(key, cache.inputs_of(artefact).to_string());
    }
    for (key, paths) in [
        ("patches", &plan.kernel.patches),
        ("kernel-configs", &plan.kernel.config_fragments),
        ("modules", &plan.kernel.modules),
    ] {
        let names = Vec::from_iter(paths.iter().map(|path| path.display().to_string()));
        versions.extend((!names.is_empty()).then(|| (key, names.join(" "))));
    }
    if let Some(path) = &plan.kernel.dotconfig {
        versions.insert("kernel-dotconfig", path.display().to_string());
        versions.insert(DOTCONFIG_CHANGES, images.dotconfig_changes.join(" "));
    }
    if let Some(image) = &plan.scenario.guest.image {
        versions.insert("image", image.id.clone());
    }
    let machine = plan.scenario.guest.machine;
    if machine != Default::default() {
        versions.insert("machine", machine.to_string());
    }
    if plan.kernel.runs_systemd {
        versions.insert("init", plan.scenario.guest.init.name().to_owned());
    }
    let enabled = &plan.scenario.guest.layers;
    if !enabled.is_empty() {
        let names = Vec::from_iter(enabled.iter().map(|layer| layer.name()));
        let inputs = (enabled.iter()).map(|&layer| Ok((layers::parts_of(layer).inputs)(cache)?));
        versions.insert("layers", names.join(" "));
        versions.insert(
            "layer-inputs",
            inputs.collect::<Result<Inputs>>()?.to_string(),
        );
    }
    Ok(versions)
}
