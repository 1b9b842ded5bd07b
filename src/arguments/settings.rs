//! Turns the options that `run`, `check` and `exec` share into the pipeline's settings.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use linger_pipeline::{Settings, SymbolSources};
use linger_scenario_format::script::Secret;
use linger_scenario_format::{Kernel, Options};

use super::{Play, Symbols};
use crate::failure::{Failure, Result};

impl Play {
    /// Returns the settings for a scenario file, whose contents some options override.
    pub fn settings(&self, kernel: Option<&Kernel>) -> Result<Settings> {
        Ok(Settings {
            scenario: Options {
                seed: self.seed,
                secrets: self
                    .secrets
                    .iter()
                    .map(|it| parse_secret("--secret", it))
                    .collect::<Result<_>>()?,
                append: self.append.clone(),
                kernel: kernel.cloned(),
                layers: self.layers.clone(),
                lifetimes: self.lifetimes.clone(),
                ..Options::default()
            },
            ..self.settings_without_overrides()
        })
    }

    /// Returns only the settings that a scenario has no key for. `exec` puts the other options into
    /// the scenario that it builds.
    pub fn settings_without_overrides(&self) -> Settings {
        Settings {
            scenario: Options {
                seed: self.seed,
                ..Options::default()
            },
            tracking: self.tracking,
            vmlinux: self.vmlinux.clone(),
            kernel_lines: self.kernel_lines,
            dotconfig: self.dotconfig.clone(),
            patches: self.patches.clone(),
            config_fragments: self.config_fragments.clone(),
            modules: self.modules.clone(),
            symbols: self.symbols.sources(),
        }
    }
}

impl Symbols {
    pub fn sources(&self) -> SymbolSources {
        SymbolSources {
            folders: self.debug_folders.clone(),
            dbgsym: self.dbgsym,
            asks_again: false,
        }
    }
}

/// Parses `NAME=VALUE`. This is not left to clap, whose error message would show the value.
pub fn parse_secret(flag: &str, argument: &OsString) -> Result<Secret> {
    let mut parts = argument.as_bytes().splitn(2, |&byte| byte == b'=');
    match (parts.next(), parts.next()) {
        (Some(name), Some(value)) => Ok(Secret::new(
            String::from_utf8_lossy(name).into_owned(),
            value.to_vec(),
        )),
        _ => Err(Failure::bad_input(format!(
            "{flag} needs NAME=VALUE, and this one has no `=`"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_split_at_its_first_equals_sign() {
        let secret = parse_secret("--secret", &"pw=a=b\u{e9}".into()).unwrap();
        assert_eq!(secret.name, "pw");
        assert_eq!(secret.value, "a=b\u{e9}".as_bytes());
    }
}
