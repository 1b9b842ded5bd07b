//! Turns a tree into commands for debugfs, which needs no privilege to set an owner or make a device.
//!
//! debugfs also has commands that write to the host. So every name is quoted, and one that could end
//! its line, or overflow it, is refused.

use std::collections::HashMap;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use linger_container_images::{Kind, Node, NodeId, Tree, shown};

/// debugfs reads a line of 8,192 bytes or more as several commands.
const MAX_LINE_BYTES: usize = 8000;
const BLOCK_BYTES: u64 = 4096;
/// mke2fs makes this folder itself.
const LOST_AND_FOUND: &[u8] = b"/lost+found";

#[derive(Default)]
pub struct Recipe {
    pub commands: Vec<u8>,
    pub bytes: u64,
    pub inodes: usize,
    /// The first path of each file, and the number of its links so far.
    files: HashMap<NodeId, (Vec<u8>, u32)>,
}

impl Recipe {
    /// debugfs must run in `folder`.
    pub fn of(tree: &Tree, folder: &Path) -> io::Result<Self> {
        let mut recipe = Self::default();
        recipe.describe(b"/", &tree[Tree::ROOT], folder)?;
        recipe.fill(tree, Tree::ROOT, b"", folder)?;
        Ok(recipe)
    }

    fn command(&mut self, verb: &str, names: &[&[u8]], rest: &str) -> io::Result<()> {
        let mut line = Vec::from(verb);
        for name in names {
            let pieces = Vec::from_iter(name.split(|&it| it == b'"'));
            line.extend([&b" \""[..], &pieces.join(&b"\"\""[..]), b"\""].concat());
        }
        line.extend(format!(" {rest}").bytes());
        if line.len() > MAX_LINE_BYTES || line.iter().any(|it| b"\n\r\0".contains(it)) {
            return Err(io::Error::other(
                "its name or its link has a line break, or is too long",
            ));
        }
        self.commands.extend(line);
        self.commands.push(b'\n');
        Ok(())
    }

    fn fill(&mut self, tree: &Tree, id: NodeId, path: &[u8], folder: &Path) -> io::Result<()> {
        for (name, &child) in tree.children(id).into_iter().flatten() {
            let path = [path, b"/", name].concat();
            if path == LOST_AND_FOUND {
                continue;
            }
            let added = self.add(child, &tree[child], (name, &path), folder);
            added.map_err(|cause| io::Error::other(format!("{}: {cause}", shown(&path))))?;
            if tree.children(child).is_some() {
                self.command("cd", &[&here(name)], "")?;
                self.fill(tree, child, &path, folder)?;
                self.command("cd", &[b".."], "")?;
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        id: NodeId,
        node: &Node,
        (name, path): (&[u8], &[u8]),
        folder: &Path,
    ) -> io::Result<()> {
        if let Some((first, links)) = self.files.get_mut(&id) {
            *links += 1;
            let (first, links) = (first.clone(), *links);
            // `ln` cannot enlarge a full folder, so another command makes room first.
            self.command("mknod", &[name], "p")?;
            self.command("rm", &[&here(name)], "")?;
            self.command("ln", &[&first, name], "")?;
            return self.command("sif", &[&here(name)], &format!("links_count {links}"));
        }
        self.files.insert(id, (path.into(), 1));
        self.inodes += 1;
        self.bytes += BLOCK_BYTES;
        match &node.kind {
            Kind::Folder(_) => self.command("mkdir", &[name], ""),
            Kind::File(contents, size) => {
                self.bytes += size;
                self.command("write", &[within(folder, contents), name], "")
            }
            Kind::Symlink(target) => self.command("symlink", &[name, target], ""),
            Kind::Fifo => self.command("mknod", &[name], "p"),
            Kind::CharacterDevice(major, minor) => {
                self.command("mknod", &[name], &format!("c {major} {minor}"))
            }
            Kind::BlockDevice(major, minor) => {
                self.command("mknod", &[name], &format!("b {major} {minor}"))
            }
        }?;
        self.describe(&here(name), node, folder)
    }

    fn describe(&mut self, path: &[u8], node: &Node, folder: &Path) -> io::Result<()> {
        let type_bits = match node.kind {
            Kind::Fifo => 0o010_000,
            Kind::CharacterDevice(..) => 0o020_000,
            Kind::Folder(_) => 0o040_000,
            Kind::BlockDevice(..) => 0o060_000,
            Kind::File(..) => 0o100_000,
            Kind::Symlink(_) => 0o120_000,
        };
        self.command(
            "sif",
            &[path],
            &format!("mode 0{:o}", type_bits | node.mode),
        )?;
        // Python compares this time with the one in its compiled files.
        self.command(
            "sif",
            &[path],
            &format!("mtime @{}", node.modified.min(i32::MAX as u64)),
        )?;
        for (field, id) in [("uid", node.owner), ("gid", node.group)] {
            if id != 0 {
                self.command("sif", &[path], &format!("{field} {id}"))?;
            }
        }
        node.capabilities.as_ref().map_or(Ok(()), |value| {
            self.command(
                "ea_set -f",
                &[within(folder, value), path],
                "security.capability",
            )
        })
    }
}

/// debugfs would take a bare `<12>` for the number of an inode.
fn here(name: &[u8]) -> Vec<u8> {
    [b"./", name].concat()
}

fn within<'a>(folder: &Path, path: &'a Path) -> &'a [u8] {
    path.strip_prefix(folder)
        .unwrap_or(path)
        .as_os_str()
        .as_bytes()
}
