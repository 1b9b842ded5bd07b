//! Tells whether a scenario would play today as it did in a stored run.
//!
//! Each input has a checksum. The secrets are left out of them all, so that none helps to guess one.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use linger_queries::{Run, Store};
use linger_scenario_format::script::{Action, Script, Secret, Text};
use linger_scenario_format::{Scenario, mask_secrets};
use linger_taint_engine::tag::{self, Meaning};

use crate::{Built, Plan, Result};

/// With more files than this, a change is not traced to one of them.
const MAX_NAMED_FILES: usize = 32;
const ALL_FILES: &str = "the files that are put into the guest";

impl Plan {
    pub(crate) fn fingerprints(&self, built: &Built) -> BTreeMap<String, String> {
        let (job, script) = (&built.job, &self.scenario.script);
        let hardware = &job.hardware;
        let of = |bytes: &[u8]| checksum(bytes, &script.secrets);
        let cached = |paths: &[&Path]| {
            let identities = Vec::from_iter(paths.iter().map(|path| identity(path, built)));
            of(identities.concat().as_bytes())
        };
        let mut system = vec![&*hardware.root_disk, &hardware.initramfs];
        system.extend(hardware.added_packages.iter().map(|it| &*it.archive));
        let sizes = [
            hardware.memory_mib,
            hardware.swap_mib,
            hardware.scratch_disk_mib,
        ];
        let named = [
            ("the steps", of(&steps_without_secrets(script))),
            (ALL_FILES, of(&hardware.run_disk)),
            (
                "the kernel",
                cached(&[&hardware.kernel, &hardware.module_disk]),
            ),
            (
                "the kernel's arguments",
                of(hardware.kernel_args.as_bytes()),
            ),
            (
                (self.scenario.guest.image.as_ref())
                    .map_or("the guest's packages", |_| "the image"),
                cached(&system),
            ),
            ("the guest's memory or disks", format!("{sizes:?}")),
            ("the guest's CPUs or devices", hardware.machine.to_string()),
            ("QEMU", cached(&[&job.library, &hardware.firmware])),
            ("linger's version", env!("CARGO_PKG_VERSION").to_owned()),
        ];
        let files = &self.scenario.guest.files;
        let files = files
            .iter()
            .filter(|_| files.len() <= MAX_NAMED_FILES)
            .map(|file| {
                let name = format!("the guest's file {}", Path::new(&file.path).display());
                (mask_secrets(&name, &script.secrets), of(&file.contents))
            });
        let named = named
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value));
        named.chain(files).collect()
    }

    /// Names each input that differs from those of a stored run, which had these fingerprints.
    pub fn changes_since(&self, built: &Built, then: &BTreeMap<String, String>) -> Vec<String> {
        let now = self.fingerprints(built);
        let names = BTreeSet::from_iter(now.keys().chain(then.keys()));
        let mut changed = Vec::from_iter(
            names
                .into_iter()
                .filter(|&it| now.get(it) != then.get(it))
                .cloned(),
        );
        if changed.iter().any(|it| it.starts_with("the guest's file ")) {
            changed.retain(|it| it != ALL_FILES);
        }
        changed
    }
}

/// Names the first of a scenario's secrets that cannot be the one that `run` had.
pub fn changed_secret(scenario: &Scenario, store: &Store, run: &Run) -> Result<Option<String>> {
    let stored = store.secret_traces(run)?;
    for secret in &scenario.script.secrets {
        let has_length =
            (stored.iter()).any(|it| it.name == secret.name && it.length == secret.value.len());
        if !has_length || contradicts(&store.plain_samples(run, &secret.name)?, &secret.value) {
            return Ok(Some(secret.name.clone()));
        }
    }
    Ok(None)
}

/// Whether some position of the secret is in the samples, but never with the byte that `value` has.
fn contradicts(samples: &[(Vec<u8>, Vec<u8>)], value: &[u8]) -> bool {
    let mut agrees = [None; tag::CODE_COUNT];
    for (byte, &tag) in samples
        .iter()
        .flat_map(|(bytes, tags)| bytes.iter().zip(tags))
    {
        if let Meaning::Position(code) = tag::meaning(tag)
            && agrees[code] != Some(true)
        {
            let mut candidates = value.iter().skip(code).step_by(tag::CODE_COUNT);
            agrees[code] = Some(candidates.any(|it| it == byte));
        }
    }
    agrees.contains(&Some(false))
}

/// A cached file is known by its entry, which is named after all that it was built from.
fn identity(path: &Path, built: &Built) -> String {
    let own_time = || Some(path.metadata().ok()?.mtime().to_string());
    let inputs = built.cache.inputs_of(path).to_string();
    let edition = built.cache.edition_of(path);
    match built.cache.id_of(path) {
        Some(entry) => format!("{entry} {inputs} {edition:?}"),
        None => format!("{} {:?}", path.display(), own_time()),
    }
}

/// Leaves out each place where `bytes` spell a secret.
fn checksum(bytes: &[u8], secrets: &[Secret]) -> String {
    let places = secrets.iter().flat_map(|secret| {
        let starts = memchr::memmem::find_iter(bytes, &secret.value);
        starts.map(|start| (start, start + secret.value.len()))
    });
    let (mut sum, mut at) = (crc32fast::Hasher::new(), 0);
    for (start, end) in BTreeSet::from_iter(places) {
        sum.update(&bytes[at.min(start)..start]);
        at = at.max(end);
    }
    sum.update(&bytes[at..]);
    format!("{:08x}", sum.finalize())
}

fn steps_without_secrets(script: &Script) -> Vec<u8> {
    let (mut steps, mut on_disk) = (script.steps.clone(), script.on_disk.clone());
    let mut texts = Vec::from_iter(on_disk.iter_mut().map(|it| &mut it.1));
    for step in &mut steps {
        step.label.clear();
        match &mut step.action {
            Action::Run { command, stdin, .. } => texts.extend([command, stdin]),
            Action::Exec(exec) => {
                // These are indices, which depend on the order in which the secrets were given.
                exec.secrets.clear();
                texts.extend(exec.arguments.iter_mut().chain(&mut exec.environment));
                texts.extend(
                    exec.typing
                        .iter_mut()
                        .map(|it| &mut it.text)
                        .chain(&mut exec.stdin),
                );
            }
            Action::Http {
                path,
                headers,
                body,
                ..
            } => texts.extend(
                headers
                    .iter_mut()
                    .map(|it| &mut it.1)
                    .chain([path])
                    .chain(body),
            ),
            Action::Send { data, .. } | Action::Serial(data) => texts.push(data),
            Action::Type(keys) => keys.retain(|it| it.mark.is_none()),
            Action::Wait(_)
            | Action::Sleep(_)
            | Action::Snapshot { .. }
            | Action::WarmReboot
            | Action::Kexec
            | Action::Suspend { .. } => {}
        }
    }
    texts.into_iter().for_each(blank);
    postcard::to_stdvec(&(steps, on_disk, &script.births)).expect("a script is plain data")
}

fn blank(text: &mut Text) {
    for mark in std::mem::take(&mut text.marks) {
        text.bytes[mark.at] = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checksum_depends_on_everything_but_the_secrets() {
        let of = |secret: &str, command: &str| {
            let steps = format!(
                r#"steps = [{{ run = "{command} {secret}", stdin = "{{{{pw}}}}" }}, {{ type = "{{{{pw}}}}" }}, {{ snapshot = "a" }}]"#
            );
            let text = format!("{steps}\n[secrets]\npw = '{secret}'");
            let script = Scenario::from_text("test", &text).unwrap().script;
            checksum(&steps_without_secrets(&script), &script.secrets)
        };
        assert_eq!(of("Zq7vK2xW9pLm", "echo"), of("hT4rY8bN3cJd", "echo"));
        assert_ne!(of("Zq7vK2xW9pLm", "echo"), of("Zq7vK2xW9pLm", "true"));
    }

    #[test]
    fn one_wrong_byte_contradicts_a_copy() {
        let samples = [(
            b"cd".to_vec(),
            vec![tag::of_position(2), tag::of_position(3)],
        )];
        assert!(!contradicts(&samples, b"abcdef") && contradicts(&samples, b"abcxef"));
    }
}
