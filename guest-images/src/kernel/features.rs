//! What a scenario's machine and steps may need of a kernel, beyond what every guest does.

use std::path::Path;

use linger_build_cache::{Error, Result};

use super::requirements::{is_loadable, load};

pub const SLEEP_CONFIG: &str = include_str!("../../sleep.config");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// More than one CPU.
    Cpus(u8),
    VirtioDisk,
    VirtioNic,
    SuspendToRam,
    SuspendToDisk,
    Kexec,
}

/// An option, a symbol that `vmlinux` has if it is built in, and the module that can provide it instead.
type Part = (&'static str, &'static str, Option<&'static str>);

const VIRTIO: Part = ("VIRTIO_PCI", "virtio_pci_driver", Some("virtio_pci"));
const ACPI: Part = ("ACPI", "acpi_sleep_init", None);

impl Feature {
    /// Whether a kernel that linger compiles needs [`SLEEP_CONFIG`] for this.
    pub(super) fn needs_sleep_config(self) -> bool {
        matches!(self, Self::SuspendToRam | Self::SuspendToDisk | Self::Kexec)
    }

    fn parts(self) -> &'static [Part] {
        match self {
            Self::Cpus(_) => &[("SMP", "__per_cpu_offset", None)],
            Self::VirtioDisk => &[VIRTIO, ("VIRTIO_BLK", "virtblk_probe", Some("virtio_blk"))],
            Self::VirtioNic => &[VIRTIO, ("VIRTIO_NET", "virtnet_probe", Some("virtio_net"))],
            Self::SuspendToRam => &[ACPI, ("SUSPEND", "pm_suspend", None)],
            Self::SuspendToDisk => &[ACPI, ("HIBERNATION", "hibernate", None)],
            Self::Kexec => &[("KEXEC_FILE", "kexec_bzImage64_ops", None)],
        }
    }

    fn refusal(self, setting: &str) -> Error {
        let asked = match self {
            Self::Cpus(count) => &format!("cpus = {count}"),
            Self::VirtioDisk => r#"disk = "virtio""#,
            Self::VirtioNic => r#"nic = "virtio""#,
            Self::SuspendToRam => r#"suspend = "ram""#,
            Self::SuspendToDisk => r#"suspend = "disk""#,
            Self::Kexec => r#"reboot = "kexec""#,
        };
        Error::BadInput(format!(
            "`{asked}` cannot work with this kernel; build it with CONFIG_{setting}"
        ))
    }
}

/// Refuses a feature that the kernel in `folder` lacks, and gives the modules that it must load at boot.
pub fn drivers_for(features: &[Feature], folder: &Path) -> Result<Vec<String>> {
    let mut modules = Vec::new();
    if features.is_empty() {
        return Ok(modules);
    }
    let kernel = load(folder)?;
    for &feature in features {
        for &(option, symbol, module) in feature.parts() {
            match module.filter(|name| is_loadable(folder, name)) {
                Some(module) => modules.push(module.to_owned()),
                None if kernel.symbol(symbol).is_some() => {}
                None => return Err(feature.refusal(&format!("{option}=y"))),
            }
        }
        if let Feature::Cpus(count) = feature
            && kernel.most_cpus() < count.into()
        {
            return Err(feature.refusal(&format!("NR_CPUS={count}")));
        }
    }
    Ok(modules)
}
