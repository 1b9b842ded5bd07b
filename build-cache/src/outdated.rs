//! Finds the entries that were made from packages that Debian has since replaced.

use std::collections::BTreeSet;

use crate::apt::LISTS_KIND;
use crate::{Apt, Cache, DEBIAN_SUITE, Entry, Input, Key, Origin, Result};

impl Cache {
    /// The entries with an input that is unknown, or that is not the archive's current version.
    /// An entry inherits the inputs of those that it was derived from, so it is outdated with them.
    pub(crate) fn outdated_entries(&self) -> Result<Vec<Entry>> {
        self.forget_that_lists_are_fresh();
        let key = Key::new("archive-check", DEBIAN_SUITE);
        self.run_uncached(&key, "Asking Debian's archive for its versions", |stage| {
            let apt = Apt::new(stage)?;
            let mut entries = self.entries()?;
            entries.retain(|entry| entry.kind != LISTS_KIND);
            let current = current_versions(&apt, &entries)?;
            let is_current = |it: &Input| it.origin == Origin::Host || current.contains(it);
            entries.retain(|it| it.inputs.has_unknown() || !it.inputs.known().all(is_current));
            Ok(entries)
        })
    }
}

/// Every binary package in the archive, and the source packages that `entries` were made from.
fn current_versions(apt: &Apt, entries: &[Entry]) -> Result<BTreeSet<Input>> {
    let inputs = entries.iter().flat_map(|entry| entry.inputs.known());
    let sources = inputs.filter(|input| input.origin == Origin::SourcePackage);
    let mut current = apt.binary_packages()?;
    for name in BTreeSet::from_iter(sources.map(|input| &input.name)) {
        current.extend(apt.source_package(name)?);
    }
    Ok(current)
}

#[cfg(test)]
mod tests;
