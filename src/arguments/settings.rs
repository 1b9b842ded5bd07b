//! Turns the options that `run`, `check` and `exec` share into the pipeline's settings.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use linger_pipeline::{Settings, SymbolSources};
use linger_scenario_format::script::Secret;
use linger_scenario_format::{CpuModel, Kernel, MachineChanges, Options};

use super::{Check, Play, Symbols};
use crate::failure::{Failure, Result};

/// The kernel and the CPU model that replace a scenario's own.
pub type Platform<'a> = (Option<&'a Kernel>, Option<CpuModel>);

impl Check {
    /// Each scenario is played on each of these.
    pub fn platforms(&self) -> Vec<Platform<'_>> {
        fn each_or_none<T>(given: &[T]) -> impl Iterator<Item = Option<&T>> {
            given
                .iter()
                .map(Some)
                .chain(given.is_empty().then_some(None))
        }
        let with_models =
            |kernel| each_or_none(&self.play.cpu_models).map(move |it| (kernel, it.copied()));
        each_or_none(&self.kernels).flat_map(with_models).collect()
    }
}

impl Play {
    /// Returns the settings for a scenario file, whose contents some options override.
    pub fn settings(&self, kernel: Option<&Kernel>) -> Result<Settings> {
        self.settings_on((kernel, self.only_cpu_model()?))
    }

    pub fn only_cpu_model(&self) -> Result<Option<CpuModel>> {
        match self.cpu_models[..] {
            [_, _, ..] => Err(Failure::bad_input(
                "only `linger check` takes more than one --cpu",
            )),
            _ => Ok(self.cpu_models.first().copied()),
        }
    }

    pub fn settings_on(&self, (kernel, cpu): Platform) -> Result<Settings> {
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
                machine: MachineChanges {
                    cpus: self.cpus,
                    cpu,
                    disk: self.disk,
                    nic: self.nic,
                },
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
