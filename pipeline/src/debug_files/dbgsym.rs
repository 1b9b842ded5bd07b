//! Fetches debug files from Debian's packages, which list the build IDs that they hold.

use std::collections::BTreeMap;
use std::path::Path;

use linger_build_cache::{Apt, Cache, Key, Result, Stage, Suite, files};
use linger_introspection::{DebugContents, build_id_path};
use linger_records::CodeFile;
use walkdir::WalkDir;

use super::{cached, has_id, keep};

/// Puts the debug files of `wanted` in the cache, as far as Debian has them. Returns what went wrong.
pub fn fetch(cache: &Cache, wanted: &[&CodeFile]) -> Vec<String> {
    let (mut wanted, mut problems) = (wanted.to_vec(), Vec::new());
    // A few packages, such as libc6-dbg, are in the main archive.
    for suite in [Suite::Debug, Suite::Stable] {
        if suite == Suite::Stable {
            wanted.retain(|it| it.package.is_some() || it.name().contains(".so"));
        }
        let ids = Vec::from_iter(wanted.iter().filter_map(|it| it.build_id.as_deref()));
        if ids.is_empty() {
            break;
        }
        let title = format!("Looking for debug packages in {}", suite.name());
        let key = Key::new("debug-packages", suite.name());
        let done = cache.run_uncached(&key, &title, |stage| from_suite(stage, suite, &ids));
        problems.extend(done.err().map(|it| it.to_string()));
        wanted.retain(|it| (it.build_id.as_deref()).is_some_and(|id| cached(cache, id).is_none()));
    }
    if problems.is_empty() {
        problems.extend(wanted.iter().filter_map(|file| {
            Some(format!(
                "Debian's archive has no debug file for the guest's version of {}; if the package \
                 has been updated, run `linger cache prune --outdated` and play again",
                file.package.as_ref()?
            ))
        }));
    }
    problems
}

fn from_suite(stage: &Stage, suite: Suite, ids: &[&str]) -> Result<()> {
    let apt = Apt::of(stage, suite)?;
    for (package, ids) in packages_with(&apt.all_records()?, ids) {
        let folder = stage.scratch().join("unpacked");
        files::remove_folder(&folder)?;
        apt.unpack(&[&package], &folder)?;
        for id in ids {
            let Some(path) = file_with(&folder, id) else {
                continue;
            };
            let link = DebugContents::of_file(&path).and_then(|it| it.supplement);
            if let Some((id, path)) =
                link.and_then(|it| Some((it.id.clone(), file_with(&folder, &it.id)?)))
            {
                keep(stage.cache(), &id, &path)?;
            }
            keep(stage.cache(), id, &path)?;
        }
    }
    Ok(())
}

/// Gives each package that holds some of `ids`, as `NAME=VERSION`.
fn packages_with<'a>(records: &str, ids: &[&'a str]) -> BTreeMap<String, Vec<&'a str>> {
    let (mut packages, mut ids) = (BTreeMap::new(), ids.to_vec());
    for stanza in records.split("\n\n") {
        let field = |name| stanza.lines().find_map(|line| line.strip_prefix(name));
        let Some(listed) = field("Build-Ids: ") else {
            continue;
        };
        let held = Vec::from_iter(ids.extract_if(.., |id| listed.split(' ').any(|it| it == *id)));
        if let Some((name, version)) = field("Package: ").zip(field("Version: "))
            && !held.is_empty()
        {
            packages.insert(format!("{name}={version}"), held);
        }
    }
    packages
}

fn file_with(folder: &Path, id: &str) -> Option<std::path::PathBuf> {
    let usual = folder.join("usr/lib/debug").join(build_id_path(id)?);
    let all = WalkDir::new(folder).into_iter().flatten();
    let mut paths = [usual].into_iter().chain(all.map(|it| it.into_path()));
    paths.find(|it| has_id(it, id))
}
