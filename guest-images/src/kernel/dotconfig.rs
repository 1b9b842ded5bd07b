//! Adapts a user's whole `.config`, by changing only what linger cannot do without.

use std::path::Path;

use linger_build_cache::{Error, Result};

use super::config::Fragment;
use super::requirements;

/// What the required options depend on, or conflict with.
const PREREQUISITES: &str = include_str!("../../needed.config");
/// Each of these is a way to make DWARF, from which BTF is made.
const DWARF: [&str; 3] = [
    "DEBUG_INFO_DWARF5",
    "DEBUG_INFO_DWARF4",
    "DEBUG_INFO_DWARF_TOOLCHAIN_DEFAULT",
];
/// A distribution's configuration names files with its own keys in these.
const KEY_FILES: [&str; 3] = [
    "SYSTEM_TRUSTED_KEYS",
    "SYSTEM_REVOCATION_KEYS",
    "MODULE_SIG_KEY",
];
/// Linux makes this key by itself.
const GENERATED_KEY: &str = "\"certs/signing_key.pem\"";

pub fn read(path: &Path) -> Result<Fragment> {
    let config = Fragment::read(path)?;
    match config.value_of("X86_64") {
        "y" => Ok(config),
        _ => Err(Error::BadInput(format!(
            "{} lacks CONFIG_X86_64=y, so it is not a whole .config for x86-64; \
             a few options go to --kernel-config",
            path.display()
        ))),
    }
}

/// `has_file` tells whether the source tree has a path.
pub fn adapt(mut config: Fragment, has_file: impl Fn(&str) -> bool) -> Fragment {
    let prerequisites = Fragment::parse(PREREQUISITES).unwrap_or_default();
    let required = requirements::options()
        .map(|(name, may_be_module)| (name, if may_be_module { "m" } else { "y" }));
    for (name, wanted) in prerequisites.options().chain(required) {
        // Here, `m` means that a module will do as well.
        match wanted {
            "m" if config.value_of(name) == "m" => {}
            "m" => config.set(name, "y"),
            _ => config.set(name, wanted),
        }
    }
    if DWARF.iter().all(|it| config.value_of(it) == "n") {
        config.set(DWARF[0], "y");
    }
    for name in KEY_FILES {
        let value = config.value_of(name);
        if !["n", "\"\"", GENERATED_KEY].contains(&value) && !has_file(value.trim_matches('"')) {
            config.set(
                name,
                if name == "MODULE_SIG_KEY" {
                    GENERATED_KEY
                } else {
                    "\"\""
                },
            );
        }
    }
    config
}

/// The options whose values in `built` are not those that the user gave, as `NAME=VALUE`. Kconfig
/// drops what the host's compiler cannot do, which may be the very option that wipes.
pub fn changes(given: &Fragment, built: &Fragment) -> Vec<String> {
    // Kconfig works these out from the host's tools, whatever a file says.
    let describes_tools = |name: &str| {
        let starts = [
            "CC_",
            "GCC_VERSION",
            "AS_",
            "LD_",
            "LLD_",
            "CLANG_",
            "PAHOLE_",
            "RUSTC_",
            "TOOLS_",
            "BINDGEN_",
        ];
        starts.iter().any(|it| name.starts_with(it)) && !name.starts_with("CC_OPTIMIZE")
    };
    let changed = (given.options())
        .filter(|&(name, value)| built.value_of(name) != value && !describes_tools(name));
    Vec::from_iter(changed.map(|(name, _)| format!("{name}={}", built.value_of(name))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapted(text: &str) -> Fragment {
        adapt(Fragment::parse(text).unwrap(), |path| {
            path == "certs/ours.pem"
        })
    }

    #[test]
    fn only_what_linger_needs_is_changed() {
        let given = "CONFIG_EXT4_FS=m\nCONFIG_SCSI=m\nCONFIG_DEBUG_INFO_DWARF4=y\nCONFIG_ZSWAP=y\n\
                     # CONFIG_NE2K_PCI is not set\nCONFIG_UNWINDER_FRAME_POINTER=y\n\
                     CONFIG_SYSTEM_TRUSTED_KEYS=\"debian/theirs.pem\"\n\
                     CONFIG_MODULE_SIG_KEY=\"certs/ours.pem\"\n";
        let config = adapted(given);
        assert_eq!(
            changes(&Fragment::parse(given).unwrap(), &config),
            [
                "NE2K_PCI=y",
                "SYSTEM_TRUSTED_KEYS=\"\"",
                "UNWINDER_FRAME_POINTER=n"
            ]
        );
        assert_eq!(config.value_of("DEBUG_INFO_DWARF5"), "n");
        requirements::check_config(&config).unwrap();
    }

    #[test]
    fn a_configuration_without_debug_information_gets_some() {
        let config = adapted("CONFIG_DEBUG_INFO_NONE=y");
        let values = ["DEBUG_INFO_NONE", "DEBUG_INFO_DWARF5"].map(|it| config.value_of(it));
        assert_eq!(values, ["n", "y"]);
    }

    #[test]
    fn an_option_that_kconfig_dropped_is_a_change_and_the_compiler_is_not() {
        let parse = |text| Fragment::parse(text).unwrap();
        let given = parse("CONFIG_GCC_VERSION=140200\nCONFIG_GCC_PLUGIN_STACKLEAK=y");
        let built = parse("CONFIG_GCC_VERSION=120200");
        assert_eq!(changes(&given, &built), ["GCC_PLUGIN_STACKLEAK=n"]);
    }
}
