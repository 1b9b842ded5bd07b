//! Reads what a run was made with, so that its result can be tied to one build.

use std::collections::BTreeMap;

use linger_records::Binary;

use super::runs::Run;
use crate::error::Result;
use crate::store::file::Store;
use crate::store::masks::Masks;

#[derive(Debug, Default)]
pub struct Provenance {
    /// The versions of linger, QEMU, the kernel and other inputs.
    pub versions: BTreeMap<String, String>,
    pub seed: u64,
    /// This is empty if the features are not known.
    pub cpu_features: Vec<String>,
    /// The programs and libraries that touched a secret.
    pub binaries: Vec<Binary>,
}

impl Store {
    pub fn provenance(&self, run: &Run, masks: &Masks) -> Result<Provenance> {
        let (versions, seed, features): (String, u64, String) =
            self.one(sql!("read/provenance"), [&run.name], |row| row.try_into())?;
        let binaries = self.all(sql!("read/binaries"), [&run.name], |row| {
            Ok(Binary {
                path: masks.apply(row.get("path")?),
                build_id: row.get("build_id")?,
                sha256: row.get("sha256")?,
            })
        })?;
        let versions: BTreeMap<String, String> = serde_json::from_str(&versions)?;
        Ok(Provenance {
            versions: (versions
                .into_iter()
                .map(|(name, it)| (name, masks.apply(it))))
            .collect(),
            seed,
            cpu_features: serde_json::from_str(&features)?,
            binaries,
        })
    }
}
