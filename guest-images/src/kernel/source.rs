//! Linux's source, from Debian or from the user, with patches applied.

use std::path::{Path, PathBuf};
use std::process::Command;

use include_dir::{Dir, include_dir};
use linger_build_cache::{Apt, Cache, DEBIAN_SUITE, Error, Key, Result, Stage, files};

use super::tree::Tree;

const PACKAGE: &str = "linux-source-6.12";
const REJECTED_LINES_SHOWN: usize = 30;

static SERIES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../defences/secure-deallocation");
static KEFENCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../defences/kefence");
static UNTRACEABLE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../defences/untraceable");

pub struct Patch {
    pub name: String,
    pub text: Vec<u8>,
}

/// The secure deallocation series, in order.
pub fn series() -> Vec<Patch> {
    patches_in(&SERIES)
}

/// All that makes `secure` of `stock`.
pub(super) fn secure() -> Vec<Patch> {
    [&SERIES, &KEFENCE, &UNTRACEABLE]
        .into_iter()
        .flat_map(patches_in)
        .collect()
}

fn patches_in(folder: &Dir) -> Vec<Patch> {
    let is_patch = |path: &Path| path.extension().is_some_and(|end| end == "patch");
    let patches = folder
        .files()
        .filter(|file| is_patch(file.path()))
        .map(|file| Patch {
            name: file.path().display().to_string(),
            text: file.contents().to_vec(),
        });
    let mut patches: Vec<_> = patches.collect();
    patches.sort_by(|a, b| a.name.cmp(&b.name));
    patches
}

pub(super) fn is_linux(folder: &Path) -> bool {
    ["Kbuild", "Makefile", "arch/x86/Kconfig"]
        .iter()
        .all(|it| folder.join(it).is_file())
}

/// Debian's source, unpacked. It is in the cache, and must not be changed.
pub fn stock_tree(cache: &Cache) -> Result<PathBuf> {
    let key = Key::new("kernel-source", PACKAGE).input(DEBIAN_SUITE);
    let folder = cache.artefact(&key, "Fetching Linux's source", |stage| {
        let unpacked = stage.scratch().join("unpacked");
        Apt::new(stage)?.unpack(&[PACKAGE], &unpacked)?;
        let tree = stage.output().join("tree");
        files::create_folder(&tree)?;
        stage.detail("unpacking the source");
        let mut tar = Command::new("tar");
        tar.args([
            "--extract",
            "--no-same-owner",
            "--strip-components=1",
            "--file",
        ]);
        stage.run(
            tar.arg(unpacked.join(format!("usr/src/{PACKAGE}.tar.xz")))
                .current_dir(&tree),
        )?;
        files::write(
            &stage.output().join("listing"),
            Tree::scan(&tree)?.listing(),
        )
    })?;
    Ok(folder.join("tree"))
}

pub(super) fn stock(cache: &Cache) -> Result<Tree> {
    let tree = stock_tree(cache)?;
    Ok(Tree::listed(
        &tree,
        &files::read_text(&tree.with_file_name("listing"))?,
    ))
}

impl Patch {
    /// The changed files go to `folder`; those of `tree` stay as they are.
    pub(super) fn apply(&self, stage: &Stage, tree: &mut Tree, folder: &Path) -> Result<()> {
        let text = String::from_utf8_lossy(&self.text);
        let touched = touched_files(&text);
        if touched.is_empty() {
            let name = &self.name;
            return Err(Error::BadInput(format!(
                "{name} holds no diff with a/ and b/ paths"
            )));
        }
        let [input, rejects, log] = ["diff", "rejects", "log"].map(|it| folder.with_extension(it));
        files::write(&input, &self.text)?;
        tree.change(&touched, folder, || {
            let mut patch = Command::new("sh");
            patch
                .args(["-c", r#"LC_ALL=C patch "$@" >"$0" 2>&1"#])
                .arg(&log);
            patch.args([
                "-p1",
                "--batch",
                "--forward",
                "--fuzz=1",
                "--no-backup-if-mismatch",
            ]);
            patch
                .arg("--input")
                .arg(&input)
                .arg("--reject-file")
                .arg(&rejects);
            stage
                .run(patch.current_dir(folder))
                .map_err(|error| match files::read(&log) {
                    Ok(log) => self.refusal(&log, &files::read(&rejects).unwrap_or_default()),
                    Err(_) => error,
                })
        })
    }

    fn refusal(&self, log: &[u8], rejects: &[u8]) -> Error {
        let (log, rejects) = (
            String::from_utf8_lossy(log),
            String::from_utf8_lossy(rejects),
        );
        let log = log.lines().filter(|line| !line.contains("succeeded at"));
        let log = log.filter_map(|line| line.split(" -- saving rejects").next());
        let lines = log.chain(rejects.lines().take(REJECTED_LINES_SHOWN));
        let quoted = String::from_iter(lines.map(|line| format!("\n  | {line}")));
        Error::BadInput(format!("the patch {} does not apply:{quoted}", self.name))
    }
}

/// Every path that the headers of a diff may name.
fn touched_files(diff: &str) -> Vec<&str> {
    let paths = diff.lines().flat_map(|line| {
        let paths: Vec<&str> = match line.split_once(' ') {
            Some(("---" | "+++", rest)) => rest.split('\t').take(1).collect(),
            Some(("diff", rest)) => rest.split(' ').collect(),
            _ => Vec::new(),
        };
        paths
            .into_iter()
            .filter_map(|path| Some(path.trim_end().split_once('/')?.1))
    });
    paths.collect()
}
