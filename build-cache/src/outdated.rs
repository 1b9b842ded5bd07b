//! Finds the entries that were made from packages that Debian has since replaced.

use std::collections::BTreeSet;

use crate::apt::LISTS_KIND;
use crate::{Apt, Cache, DEBIAN_SUITE, Entry, Input, Key, Origin, Result, Stage, Suite};

impl Cache {
    /// The entries with an input that is unknown, or that is not the archive's current version.
    /// An entry inherits the inputs of those that it was derived from, so it is outdated with them.
    pub(crate) fn outdated_entries(&self) -> Result<Vec<Entry>> {
        self.forget_that_lists_are_fresh();
        let key = Key::new("archive-check", DEBIAN_SUITE);
        self.run_uncached(&key, "Asking Debian's archive for its versions", |stage| {
            let mut entries = self.entries()?;
            entries.retain(|entry| entry.kind != LISTS_KIND);
            let current = current_versions(stage, &entries)?;
            let is_current = |it: &Input| it.origin == Origin::Host || current.contains(it);
            entries.retain(|it| it.inputs.has_unknown() || !it.inputs.known().all(is_current));
            Ok(entries)
        })
    }
}

/// Every binary package in the suites that `entries` were made from, and their source packages.
fn current_versions(stage: &Stage, entries: &[Entry]) -> Result<BTreeSet<Input>> {
    let inputs = || entries.iter().flat_map(|entry| entry.inputs.known());
    let apt = Apt::new(stage)?;
    let mut current = apt.binary_packages()?;
    for suite in [Suite::Backports, Suite::Previous, Suite::Next] {
        if inputs().any(|input| input.origin == Origin::BinaryPackage(suite)) {
            current.extend(Apt::of(stage, suite)?.binary_packages()?);
        }
    }
    let sources = inputs().filter(|input| input.origin == Origin::SourcePackage);
    for name in BTreeSet::from_iter(sources.map(|input| &input.name)) {
        current.extend(apt.source_package(name)?);
    }
    Ok(current)
}

#[cfg(test)]
mod tests;
