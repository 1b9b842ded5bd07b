//! What a run was made from, and what differs in that between two runs.

use std::collections::{BTreeMap, BTreeSet};

use linger_records::Binary;

use crate::error::Result;
use crate::store::{Masks, Run, Store};

/// The other settings already say how these inputs differ.
const EXPLAINED_INPUTS: [&str; 2] = ["the kernel's arguments", "linger's version"];

pub struct Setting {
    pub name: String,
    pub value: String,
    /// Whether the value is a list of words, of which a comparison shows only those that differ.
    is_list: bool,
}

pub struct Setup {
    pub settings: Vec<Setting>,
    /// The Debian packages that each part of the machine was built from.
    pub packages: Vec<Setting>,
    /// The programs and libraries that touched a secret.
    pub binaries: Vec<Binary>,
    /// Each step's text, and whether the step failed.
    pub steps: Vec<(String, bool)>,
    pub stored_at: String,
    fingerprints: Option<BTreeMap<String, String>>,
}

pub struct Differences {
    /// Each setting's name, and what only the first and only the second run has of it.
    pub settings: Vec<(String, [String; 2])>,
    /// The inputs whose checksums differ, or `None` if a run has no checksums.
    pub inputs: Option<Vec<String>>,
}

impl Setup {
    pub fn read(store: &Store, run: &Run, masks: &Masks) -> Result<Self> {
        let (stored, provenance) = (store.settings(run, masks)?, store.provenance(run, masks)?);
        let setting = |name: &str, value: String, is_list| Setting {
            name: name.to_owned(),
            value,
            is_list,
        };
        let mut settings = vec![
            setting("Scenario", run.scenario.clone(), false),
            setting("Kernel", run.kernel.clone(), false),
            setting("Kernel arguments", stored.kernel_args, true),
            setting("Memory", format!("{} MiB", run.memory_mib), false),
            setting("Seed", provenance.seed.to_string(), false),
            setting("Tracking", stored.tracking, false),
        ];
        let mut packages = Vec::new();
        for (key, value) in provenance.versions {
            let value = masks.apply(value);
            match (key.strip_suffix("-inputs"), &*key) {
                (Some(part), _) => {
                    packages.push(setting(&format!("Packages of {part}"), value, true))
                }
                (_, "kernel") => settings.insert(2, setting("Kernel version", value, false)),
                (_, "qemu") => settings.push(setting("QEMU", value, false)),
                (_, "linger") => settings.push(setting("linger", value, false)),
                _ => {
                    let mut name = key.replace('-', " ");
                    if let Some(initial) = name.get_mut(..1) {
                        initial.make_ascii_uppercase();
                    }
                    settings.push(setting(&name, value, true));
                }
            }
        }
        if !provenance.cpu_features.is_empty() {
            settings.push(setting(
                "CPU features",
                provenance.cpu_features.join(" "),
                true,
            ));
        }
        Ok(Self {
            binaries: provenance.binaries,
            settings,
            packages,
            steps: store.step_texts(run)?,
            stored_at: stored.stored_at.replace('T', " ").replace('Z', " UTC"),
            fingerprints: store.recipe(run)?.map(|it| it.fingerprints),
        })
    }

    fn all(&self) -> impl Iterator<Item = &Setting> {
        self.settings.iter().chain(&self.packages)
    }
}

impl Differences {
    pub fn between([a, b]: [&Setup; 2]) -> Self {
        let (mut settings, mut seen) = (Vec::new(), BTreeSet::new());
        for setting in a.all().chain(b.all()).filter(|it| seen.insert(&it.name)) {
            let values = [a, b].map(|setup| {
                let own = setup.all().find(|it| it.name == setting.name);
                own.map_or("", |it| &it.value)
            });
            if values[0] != values[1] {
                let words = [0, 1].map(|side| only_in(values[side], values[1 - side]));
                // The same words in another order may mean something else.
                let shown = match setting.is_list && words != ["", ""] {
                    true => words,
                    false => values.map(str::to_owned),
                };
                settings.push((setting.name.clone(), shown));
            }
        }
        // A file that only one run lists may just not have touched a secret in the other.
        let paths = BTreeSet::from_iter(a.binaries.iter().map(|it| &it.path));
        for path in paths {
            let hashes = [a, b].map(|setup| {
                let own = setup.binaries.iter().filter(|it| it.path == *path);
                Vec::from_iter(own.filter_map(|it| it.sha256.as_deref())).join(" ")
            });
            if hashes[0] != hashes[1] && hashes.iter().all(|it| !it.is_empty()) {
                settings.push((format!("SHA-256 of {path}"), hashes));
            }
        }
        let both = a.fingerprints.as_ref().zip(b.fingerprints.as_ref());
        let inputs = both.map(|(a, b)| {
            let names = BTreeSet::from_iter(a.keys().chain(b.keys())).into_iter();
            let differs = |name: &&String| {
                a.get(*name) != b.get(*name) && !EXPLAINED_INPUTS.contains(&name.as_str())
            };
            names.filter(differs).cloned().collect()
        });
        Self { settings, inputs }
    }
}

fn only_in(own: &str, other: &str) -> String {
    let other = BTreeSet::from_iter(other.split_whitespace());
    Vec::from_iter(own.split_whitespace().filter(|it| !other.contains(it))).join(" ")
}
