//! Tests the entries that come with a bundle, and a cache that may not build.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use linger_build_cache::{Cache, Error, Input, Key, Origin, Prune, Result, files};
use tempfile::TempDir;

fn open(folder: &Path) -> Cache {
    Cache::open_at(folder, Arc::new(|_| {})).unwrap()
}

fn get(cache: &Cache, name: &str, contents: &str) -> Result<PathBuf> {
    let folder = cache.artefact(&Key::new("test", name), "Making it", |stage| {
        stage.record(Input::new(Origin::Host, "maker", contents));
        files::write(&stage.output().join("file"), contents)
    });
    Ok(folder?.join("file"))
}

/// Gives a folder with a `bundle` that holds the entry `a`, and an empty cache that uses this.
fn with_bundle() -> (TempDir, Cache) {
    let folder = TempDir::new().unwrap();
    let path = |name: &str| folder.path().join(name);
    get(&open(&path("maker")), "a", "bundled").unwrap();
    fs::create_dir_all(path("bundle/share/linger")).unwrap();
    fs::rename(path("maker/entries"), path("bundle/share/linger/entries-1")).unwrap();
    symlink("entries-1", path("bundle/share/linger/entries")).unwrap();
    let cache = open(&path("own")).with_bundle(&path("bundle")).unwrap();
    (folder, cache)
}

#[test]
fn a_bundled_entry_is_used_in_place_and_others_are_built() {
    let (folder, cache) = with_bundle();
    let [a, b] = ["a", "b"].map(|name| get(&cache, name, "own").unwrap());
    assert_eq!(files::read_text(&a).unwrap(), "bundled");
    assert_eq!(cache.inputs_of(&a).to_string(), "host:maker=bundled");
    assert_eq!(files::read_text(&b).unwrap(), "own");

    drop(cache);
    open(&folder.path().join("own")).prune(Prune::All).unwrap();
    assert!(a.exists() && !b.exists());
}

#[test]
fn a_damaged_bundle_is_named_and_not_used() {
    let (_folder, cache) = with_bundle();
    fs::write(get(&cache, "a", "own").unwrap(), "cut").unwrap();
    let message = get(&cache, "a", "own").unwrap_err().to_string();
    assert!(message.ends_with("unpack the bundle again"), "{message}");
}

#[test]
fn a_cache_without_builds_names_what_it_lacks_and_protects_what_it_has() {
    let folder = TempDir::new().unwrap();
    let cache = open(folder.path());
    let lack = get(&cache.without_builds(), "a", "own").unwrap_err();
    assert!(matches!(lack, Error::NotCached { stage } if stage == "Making it"));

    get(&open(folder.path()), "b", "own").unwrap();
    let b = get(&cache.without_builds(), "b", "other").unwrap();
    open(folder.path()).prune(Prune::All).unwrap();
    assert_eq!(files::read_text(&b).unwrap(), "own");
}
