//! A tree of source files. Changes are detected by content, never by modification time.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use ignore::gitignore::GitignoreBuilder;
use linger_build_cache::{Error, IoContext, Key, Result, files};
use sha2::{Digest, Sha256};

/// This bounds the scan of a folder that was given by mistake. Linux has under 100,000 files.
const MAX_FILES: usize = 500_000;
/// Debian's source ends its `.gitignore` with this rule, which would hide the whole tree.
const IGNORE_EVERYTHING: &str = "/*";

#[derive(Clone, PartialEq, Eq)]
struct File {
    /// A letter for the file's type, then a hash of its contents.
    hash: String,
    /// The folder that holds the file, as an index into `Tree::roots`.
    root: usize,
}

/// Source files by their relative paths. Patched files lie in other folders than the originals.
#[derive(Default)]
pub struct Tree {
    roots: Vec<PathBuf>,
    files: BTreeMap<String, File>,
}

impl Tree {
    /// Reads the tree at `root`. It skips hidden files, and files that a `.gitignore` names, such
    /// as build products.
    pub fn scan(root: &Path) -> Result<Self> {
        let mut at_top = GitignoreBuilder::new(root);
        let rules = files::read_text(&root.join(".gitignore")).unwrap_or_default();
        let unreadable =
            |cause| Error::BadInput(format!("cannot read {}: {cause}", root.display()));
        for rule in rules.lines().filter(|&rule| rule != IGNORE_EVERYTHING) {
            at_top.add_line(None, rule).map_err(unreadable)?;
        }
        let at_top = at_top.build().map_err(unreadable)?;

        let mut tree = Self::at(root);
        for top in files::list(root)? {
            let is_hidden = top
                .file_name()
                .is_some_and(|it| it.as_encoded_bytes()[0] == b'.');
            if is_hidden || at_top.matched(&top, top.is_dir()).is_ignore() {
                continue;
            }
            let rules = at_top.clone();
            let mut walk = WalkBuilder::new(top);
            walk.standard_filters(false)
                .hidden(true)
                .git_ignore(true)
                .require_git(false);
            walk.filter_entry(move |it| !rules.matched(it.path(), is_folder(it)).is_ignore());
            for entry in walk.build() {
                let entry = entry.map_err(unreadable)?;
                if !is_folder(&entry) {
                    tree.add(entry.path())?;
                }
            }
        }
        Ok(tree)
    }

    fn at(root: &Path) -> Self {
        Self {
            roots: vec![root.to_owned()],
            files: BTreeMap::new(),
        }
    }

    fn add(&mut self, path: &Path) -> Result<()> {
        let refuse = |why: &str| Err(Error::BadInput(format!("{}: {why}", path.display())));
        let relative = path
            .strip_prefix(&self.roots[0])
            .ok()
            .and_then(Path::to_str);
        let Some(relative) = relative.filter(|name| !name.contains('\n')) else {
            return refuse("a source file's name must be UTF-8, on one line");
        };
        if self.files.len() == MAX_FILES {
            return refuse(&format!("a source tree may have at most {MAX_FILES} files"));
        }
        let metadata = path.symlink_metadata().cannot("read", path)?;
        let (kind, contents) = if metadata.is_symlink() {
            let target = fs::read_link(path).cannot("read", path)?;
            ('l', target.into_os_string().into_encoded_bytes())
        } else if metadata.is_file() {
            let is_program = metadata.permissions().mode() & 0o100 != 0;
            (if is_program { 'x' } else { 'f' }, files::read(path)?)
        } else {
            return Ok(());
        };
        let hash = format!("{kind}{:.32x}", Sha256::digest(contents));
        self.files
            .insert(relative.to_owned(), File { hash, root: 0 });
        Ok(())
    }

    /// The hash and path of each file, as text that [`Self::listed`] can read back.
    pub fn listing(&self) -> String {
        let lines = self
            .files
            .iter()
            .map(|(path, file)| format!("{} {path}\n", file.hash));
        lines.collect()
    }

    pub fn listed(root: &Path, listing: &str) -> Self {
        let files = listing.lines().filter_map(|line| {
            let (hash, path) = line.split_once(' ')?;
            let hash = hash.to_owned();
            Some((path.to_owned(), File { hash, root: 0 }))
        });
        Self {
            files: files.collect(),
            ..Self::at(root)
        }
    }

    pub fn added_to(&self, key: Key) -> Key {
        key.input(self.listing())
    }

    pub fn path_of(&self, relative: &str) -> Option<PathBuf> {
        Some(self.roots[self.files.get(relative)?.root].join(relative))
    }

    /// Copies the files `touched` to `folder`, and lets `edit` change them there. From then on the
    /// tree refers to those copies.
    pub fn change(
        &mut self,
        touched: &[&str],
        folder: &Path,
        edit: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        files::create_folder(folder)?;
        for relative in touched {
            if let Some(from) = self.path_of(relative) {
                place(&from, &folder.join(relative))?;
                self.files.remove(*relative);
            }
        }
        edit()?;
        let mut changed = Self::at(folder);
        for entry in WalkBuilder::new(folder)
            .standard_filters(false)
            .build()
            .flatten()
        {
            if !is_folder(&entry) {
                changed.add(entry.path())?;
            }
        }
        let root = self.roots.len();
        self.roots.push(folder.to_owned());
        let changed = changed.files.into_iter();
        self.files
            .extend(changed.map(|(path, file)| (path, File { root, ..file })));
        Ok(())
    }

    /// Makes `folder` equal to this tree, and writes only the files that differ, so that `make`
    /// rebuilds no more than it must. The file `record` keeps a listing of the folder between calls.
    pub fn copy_to(&self, folder: &Path, record: &Path) -> Result<()> {
        let present = Self::listed(folder, &files::read_text(record).unwrap_or_default());
        if present.files.is_empty() {
            files::remove_folder(folder)?;
        }
        files::write(record, "")?;
        for relative in present
            .files
            .keys()
            .filter(|&it| !self.files.contains_key(it))
        {
            let path = folder.join(relative);
            fs::remove_file(&path).cannot("remove", path)?;
        }
        for (relative, file) in &self.files {
            if present
                .files
                .get(relative)
                .is_none_or(|it| it.hash != file.hash)
            {
                place(
                    &self.roots[file.root].join(relative),
                    &folder.join(relative),
                )?;
            }
        }
        let draft = record.with_extension("draft");
        files::write(&draft, self.listing())?;
        files::rename(&draft, record)
    }
}

fn is_folder(entry: &ignore::DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

fn place(from: &Path, to: &Path) -> Result<()> {
    files::create_folder(to.parent().unwrap_or(to))?;
    if to.symlink_metadata().is_ok() {
        fs::remove_file(to).cannot("replace", to)?;
    }
    match fs::read_link(from) {
        Ok(target) => symlink(target, to).cannot("create", to),
        Err(_) => files::copy(from, to),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_follows_edits_and_leaves_out_what_was_built() {
        let site = tempfile::tempdir().unwrap();
        let at = |path: &str| site.path().join(path);
        for (path, text) in [
            ("a/.gitignore", "*.o\n/vmlinux\n/*\n"),
            ("a/mm/.gitignore", "table.c\n"),
            ("a/mm/table.c", ""),
            ("a/mm/slub.o", ""),
            ("a/vmlinux", ""),
            ("a/.git/HEAD", ""),
            ("a/mm/slub.c", "old"),
            ("a/mm/gone.c", ""),
            ("a/Makefile", ""),
        ] {
            files::write(&at(path), text).unwrap();
        }
        let copy = || {
            Tree::scan(&at("a"))
                .unwrap()
                .copy_to(&at("b"), &at("record"))
                .unwrap()
        };
        copy();
        assert_eq!(
            files::list(&at("b")).unwrap(),
            [at("b/Makefile"), at("b/mm")]
        );

        files::write(&at("b/Makefile"), "not copied again").unwrap();
        files::write(&at("a/mm/slub.c"), "new").unwrap();
        fs::remove_file(at("a/mm/gone.c")).unwrap();
        copy();
        assert_eq!(files::list(&at("b/mm")).unwrap(), [at("b/mm/slub.c")]);
        assert_eq!(files::read_text(&at("b/mm/slub.c")).unwrap(), "new");
        assert_eq!(
            files::read_text(&at("b/Makefile")).unwrap(),
            "not copied again"
        );
    }
}
