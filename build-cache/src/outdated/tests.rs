//! Runs the real apt against a small archive in a temporary folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::{Apt, Cache, DEBIAN_SUITE, Key, Prune, Result, Stage, files};

struct Site(TempDir);

impl Site {
    fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    fn cache(&self) -> Cache {
        let cache = Cache::open_at(&self.path("cache"), Arc::new(|_| {})).unwrap();
        let archive = format!("[trusted=yes] copy:{}", self.path("archive").display());
        *cache.archive.lock().unwrap() = Some(archive);
        cache
    }

    /// Replaces the archive's contents. Each package is a name and a version.
    fn publish(&self, binaries: &[(&str, &str)], sources: &[(&str, &str)]) {
        let (mut packages, mut source_packages) = (String::new(), String::new());
        for (name, version) in binaries {
            let control = format!(
                "Package: {name}\nVersion: {version}\nArchitecture: all\n\
                 Maintainer: linger\nDescription: a test\n"
            );
            files::write(&self.path("package/DEBIAN/control"), &control).unwrap();
            files::set_mode(&self.path("package/DEBIAN"), 0o755).unwrap();
            let file = format!("{name}_{version}.deb");
            files::create_folder(&self.path("archive")).unwrap();
            let mut build = Command::new("dpkg-deb");
            build.args(["--build", "package", &format!("archive/{file}")]);
            let built = build.current_dir(&self.0).output().unwrap();
            assert!(built.status.success(), "{built:?}");
            let (hash, size) = self.hash_and_size(&file);
            packages += &format!("{control}Filename: {file}\nSize: {size}\nSHA256: {hash}\n\n");
        }
        for (name, version) in sources {
            let file = format!("{name}_{version}.orig.tar.xz");
            files::write(&self.path("archive").join(&file), version).unwrap();
            let (hash, size) = self.hash_and_size(&file);
            source_packages += &format!(
                "Package: {name}\nBinary: {name}\nVersion: {version}\nDirectory: .\n\
                 Checksums-Sha256:\n {hash} {size} {file}\n\n"
            );
        }
        let main = self.path(&format!("archive/dists/{DEBIAN_SUITE}/main"));
        files::write(&main.join("binary-amd64/Packages"), packages).unwrap();
        files::write(&main.join("source/Sources"), source_packages).unwrap();
    }

    fn hash_and_size(&self, file: &str) -> (String, usize) {
        let contents = files::read(&self.path("archive").join(file)).unwrap();
        (format!("{:x}", Sha256::digest(&contents)), contents.len())
    }
}

fn build(cache: &Cache, name: &str, work: impl FnOnce(&Stage) -> Result<()>) -> PathBuf {
    let key = Key::new("test", name);
    cache.artefact(&key, "Testing", work).unwrap()
}

fn from_binary(cache: &Cache, name: &str) -> PathBuf {
    build(cache, name, |stage| {
        Apt::new(stage)?.unpack(&[name], stage.output())
    })
}

fn from_source(cache: &Cache, name: &str) -> PathBuf {
    build(cache, name, |stage| {
        Apt::new(stage)?.download_source(name, stage.output())
    })
}

fn derived(cache: &Cache, name: &str, parent: &Path) -> PathBuf {
    build(cache, name, |stage| {
        stage.record_inputs_of(parent);
        let tree = Key::new("test", format!("{name}-tree"));
        stage.in_work_tree(&tree, |_| Ok(()))
    })
}

fn prune(cache: &Cache) -> Vec<String> {
    let pruned = cache.prune(Prune::Outdated).unwrap();
    assert_eq!(pruned.in_use, []);
    let mut names = Vec::from_iter(pruned.removed.into_iter().map(|entry| entry.name));
    names.sort();
    names
}

#[test]
fn an_update_removes_what_was_made_from_the_old_version_and_nothing_else() {
    let site = Site(TempDir::new().unwrap());
    site.publish(
        &[("steady", "1"), ("updated", "1"), ("dropped", "1")],
        &[
            ("steady-src", "1"),
            ("updated-src", "9"),
            ("dropped-src", "1"),
        ],
    );
    let cache = site.cache();
    for name in ["steady", "updated", "dropped"] {
        let child = derived(&cache, &format!("{name}-child"), &from_binary(&cache, name));
        assert_eq!(cache.inputs_of(&child).to_string(), format!("{name}=1"));
        from_source(&cache, &format!("{name}-src"));
    }
    build(&cache, "from-the-host", |it| it.record_host_package("dpkg"));
    drop(cache);

    let cache = site.cache();
    assert_eq!(prune(&cache), [""; 0]);
    // Debian keeps an old source package beside the new one while a binary still refers to it.
    site.publish(
        &[("steady", "1"), ("updated", "2")],
        &[
            ("steady-src", "1"),
            ("updated-src", "10"),
            ("updated-src", "9"),
        ],
    );
    let removed = ["dropped", "updated"]
        .map(|name| ["", "-child", "-child-tree", "-src"].map(|end| format!("{name}{end}")));
    assert_eq!(prune(&cache), removed.concat());

    let inputs = |path: PathBuf| cache.inputs_of(&path).to_string();
    assert_eq!(inputs(from_binary(&cache, "updated")), "updated=2");
    let source = from_source(&cache, "updated-src");
    assert!(source.join("updated-src_10.orig.tar.xz").is_file());
    assert_eq!(inputs(source), "src:updated-src=10");
}

#[test]
fn an_entry_without_a_record_is_removed_with_what_was_derived_from_it() {
    let site = Site(TempDir::new().unwrap());
    site.publish(&[("old", "1"), ("new", "1")], &[]);
    let cache = site.cache();
    let old = from_binary(&cache, "old");
    fs::remove_file(old.with_file_name("inputs")).unwrap();
    let child = derived(&cache, "old-child", &old);
    assert_eq!(cache.inputs_of(&child).to_string(), "unknown");
    from_binary(&cache, "new");
    drop(cache);

    let cache = site.cache();
    assert_eq!(prune(&cache), ["old", "old-child", "old-child-tree"]);
}

#[test]
fn nothing_is_removed_when_the_archive_cannot_be_reached() {
    let site = Site(TempDir::new().unwrap());
    site.publish(&[("package", "1")], &[]);
    let entry = from_binary(&site.cache(), "package");
    files::remove_folder(&site.path("archive")).unwrap();

    let error = site.cache().prune(Prune::Outdated).unwrap_err().to_string();
    assert!(
        error.contains("cannot fetch Debian's package lists"),
        "{error}"
    );
    assert!(entry.is_dir());
}
