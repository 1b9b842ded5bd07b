//! What a kernel must have to run in linger's machine.

use std::path::Path;

use linger_build_cache::{Error, Result, files};

use super::config::Fragment;
use crate::initramfs::module_name;

/// Each row has a required option, a symbol that `vmlinux` has if the option is built in, and the
/// module that can provide the option instead. Modules are listed in loading order.
const REQUIRED: [(&str, &str, Option<&str>); 17] = [
    ("BLK_DEV_INITRD", "unpack_to_rootfs", None),
    ("BINFMT_ELF", "elf_format", None),
    ("BINFMT_SCRIPT", "script_format", None),
    ("DEVTMPFS", "devtmpfs_init", None),
    ("PROC_FS", "proc_root_init", None),
    ("SYSFS", "sysfs_init", None),
    ("TMPFS", "shmem_parse_one", None),
    ("UNIX98_PTYS", "devpts_new_index", None),
    ("VT", "vty_init", None),
    ("SERIAL_8250_CONSOLE", "serial8250_console_write", None),
    ("X86_IOPL_IOPERM", "ksys_ioperm", None),
    ("INET", "tcp_v4_init", None),
    ("KEYBOARD_ATKBD", "atkbd_drv", Some("atkbd")),
    ("EXT4_FS", "ext4_fs_type", Some("ext4")),
    ("ATA_PIIX", "piix_pci_driver", Some("ata_piix")),
    ("BLK_DEV_SD", "sd_template", Some("sd_mod")),
    ("NE2K_PCI", "ne2k_driver", Some("ne2k_pci")),
];
/// The options that introspection needs to read the kernel's types, symbols and call stacks.
const FOR_INTROSPECTION: [&str; 3] = ["DEBUG_INFO_BTF", "KALLSYMS_ALL", "UNWINDER_ORC"];
/// ext4 requests this module by name when it mounts, and does not list it as a dependency.
const CHECKSUM_MODULE: &str = "crc32c_generic";
/// Only a kernel with the secure deallocation series has this symbol.
const SERIES_SYMBOL: &str = "secure_dealloc_deadline_ms";

fn refuse_without(options: Vec<&str>) -> Result<()> {
    let settings = Vec::from_iter(options.iter().map(|option| format!("CONFIG_{option}=y")));
    match settings.join(", ") {
        none if none.is_empty() => Ok(()),
        settings => Err(Error::BadInput(format!(
            "this kernel lacks options that linger needs; build it with {settings}"
        ))),
    }
}

/// Each option that linger needs, and whether it may be a module.
pub fn options<'a>() -> impl Iterator<Item = (&'a str, bool)> {
    let drivers = REQUIRED
        .iter()
        .map(|(option, _, module)| (*option, module.is_some()));
    drivers.chain(FOR_INTROSPECTION.map(|option| (option, false)))
}

/// Checks a kernel's `.config`, so that a missing option is reported before a long build.
pub fn check_config(config: &Fragment) -> Result<()> {
    let lacking = options().filter(|&(option, may_be_module)| match config.value_of(option) {
        "y" => false,
        "m" => !may_be_module,
        _ => true,
    });
    refuse_without(lacking.map(|(option, _)| option).collect())
}

/// Without these options, systemd would freeze as it starts.
pub fn check_for_systemd(folder: &Path) -> Result<()> {
    let kernel = load(folder)?;
    let needed = [
        ("CGROUPS", "cgroup_init"),
        ("INOTIFY_USER", "inotify_fops"),
        ("UNIX", "unix_family_ops"),
    ];
    let lacking = needed.iter().filter(|it| kernel.symbol(it.1).is_none());
    refuse_without(lacking.map(|it| it.0).collect())
}

pub(super) fn load(folder: &Path) -> Result<linger_introspection::Kernel> {
    linger_introspection::Kernel::load(&files::read(&folder.join("vmlinux"))?)
        .map_err(|error| Error::BadInput(error.to_string()))
}

pub(super) fn is_loadable(folder: &Path, module: &str) -> bool {
    let loadable = files::read_text(&folder.join("modules/modules.order")).unwrap_or_default();
    loadable.lines().any(|path| module_name(path) == module)
}

/// Checks the built kernel in `folder`, and writes the files `boot-modules` and `secure` there.
pub fn examine(folder: &Path) -> Result<()> {
    let kernel = load(folder)?;
    let is_loadable = |name: &&str| is_loadable(folder, name);

    let mut modules = Vec::from_iter(Some(CHECKSUM_MODULE).filter(is_loadable));
    let mut lacking = Vec::new();
    for (option, symbol, module) in REQUIRED {
        match module.filter(is_loadable) {
            Some(module) => modules.push(module),
            None if kernel.symbol(symbol).is_none() => lacking.push(option),
            None => {}
        }
    }
    lacking.extend(
        kernel
            .symbol("__start_orc_unwind")
            .is_none()
            .then_some("UNWINDER_ORC"),
    );
    refuse_without(lacking)?;
    if kernel.symbol(SERIES_SYMBOL).is_some() {
        files::write(&folder.join("secure"), "")?;
    }
    files::write(&folder.join("boot-modules"), modules.join("\n"))
}
