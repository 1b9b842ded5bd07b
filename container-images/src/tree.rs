//! A root file system in memory. A path or a link in it can lead only to its own nodes.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::PathBuf;

use crate::{bad, limits};

/// These are Linux's limits.
const MAX_LINKS_FOLLOWED: usize = 40;
const MAX_NAME_BYTES: usize = 255;
const MAX_TARGET_BYTES: usize = 4095;

/// The hard links of a file have the same ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(usize);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub kind: Kind,
    /// The permission bits.
    pub mode: u32,
    pub owner: u32,
    pub group: u32,
    /// Seconds since 1970.
    pub modified: u64,
    /// The attribute `security.capability`, as a file on the host.
    pub capabilities: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Folder(BTreeMap<Vec<u8>, NodeId>),
    /// The host's file with the contents, and its size.
    File(PathBuf, u64),
    Symlink(Vec<u8>),
    Fifo,
    CharacterDevice(u32, u32),
    BlockDevice(u32, u32),
}

impl Node {
    pub fn of_root(kind: Kind, mode: u32) -> Self {
        Self {
            kind,
            mode,
            owner: 0,
            group: 0,
            modified: 0,
            capabilities: None,
        }
    }

    pub fn folder(mode: u32) -> Self {
        Self::of_root(Kind::Folder(BTreeMap::new()), mode)
    }
}

#[derive(Debug)]
pub struct Tree(Vec<Node>);

impl Default for Tree {
    fn default() -> Self {
        Self(vec![Node::folder(0o755)])
    }
}

impl std::ops::Index<NodeId> for Tree {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.0[id.0]
    }
}

fn parts(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    (path.split(|&it| it == b'/')).filter(|it| !matches!(it, [] | [b'.']))
}

/// Splits a path into its folder and its last name. The root has no name.
pub fn split(path: &[u8]) -> (Vec<u8>, Option<&[u8]>) {
    let mut parts = Vec::from_iter(parts(path));
    let name = parts.pop();
    (parts.join(&b'/'), name)
}

/// The part of a path that exists, from the root on, and the names after it that do not.
struct Walk(Vec<NodeId>, VecDeque<Vec<u8>>);

impl Tree {
    pub const ROOT: NodeId = NodeId(0);

    pub fn children(&self, id: NodeId) -> Option<&BTreeMap<Vec<u8>, NodeId>> {
        match &self[id].kind {
            Kind::Folder(children) => Some(children),
            _ => None,
        }
    }

    fn children_mut(&mut self, id: NodeId) -> io::Result<&mut BTreeMap<Vec<u8>, NodeId>> {
        match &mut self.0[id.0].kind {
            Kind::Folder(children) => Ok(children),
            _ => Err(bad("its path leads through something that is not a folder")),
        }
    }

    /// Follows links as Linux would if this tree were the root.
    fn walk(&self, Walk(mut trail, mut rest): Walk, links: &mut usize) -> io::Result<Walk> {
        while let Some(name) = rest.pop_front() {
            if name == b".." {
                trail.truncate(trail.len().max(2) - 1);
                continue;
            }
            let here = trail[trail.len() - 1];
            let Some(&next) = self.children(here).and_then(|it| it.get(&name)) else {
                rest.push_front(name);
                break;
            };
            let Kind::Symlink(target) = &self[next].kind else {
                trail.push(next);
                continue;
            };
            *links += 1;
            if *links > MAX_LINKS_FOLLOWED {
                return Err(bad("its path has a loop of links"));
            } else if target.starts_with(b"/") {
                trail.truncate(1);
            }
            parts(target)
                .rev()
                .for_each(|it| rest.push_front(it.into()));
        }
        Ok(Walk(trail, rest))
    }

    fn start(path: &[u8]) -> Walk {
        Walk(vec![Self::ROOT], parts(path).map(Vec::from).collect())
    }

    /// Follows every link, the last one too.
    pub fn find(&self, path: impl AsRef<[u8]>) -> Option<NodeId> {
        let Walk(mut trail, rest) = self.walk(Self::start(path.as_ref()), &mut 0).ok()?;
        trail.pop().filter(|_| rest.is_empty())
    }

    /// Like [`Self::find`], but a link at the end is not followed.
    pub fn find_entry(&self, path: impl AsRef<[u8]>) -> Option<NodeId> {
        let (folder, name) = split(path.as_ref());
        self.children(self.find(folder)?)?.get(name?).copied()
    }

    /// Makes a folder and its parents, where they are missing.
    pub fn make_folders(&mut self, path: impl AsRef<[u8]>) -> io::Result<NodeId> {
        let (mut walk, mut links) = (Self::start(path.as_ref()), 0);
        loop {
            walk = self.walk(walk, &mut links)?;
            let here = walk.0[walk.0.len() - 1];
            if walk.0.len() > limits::DEPTH {
                return Err(bad(format!(
                    "it is more than {} folders deep",
                    limits::DEPTH
                )));
            }
            let Some(name) = walk.1.front().cloned() else {
                return self.children_mut(here).map(|_| here);
            };
            let folder = self.add(Node::folder(0o755))?;
            self.attach(here, &name, folder)?;
        }
    }

    fn add(&mut self, node: Node) -> io::Result<NodeId> {
        // Each entry of a layer can imply many folders.
        if self.0.len() > 2 * limits::ENTRIES {
            return Err(bad(format!(
                "the image has more than the limit of {} files",
                limits::ENTRIES
            )));
        }
        self.0.push(node);
        Ok(NodeId(self.0.len() - 1))
    }

    fn attach(&mut self, folder: NodeId, name: &[u8], id: NodeId) -> io::Result<()> {
        if name.len() > MAX_NAME_BYTES || name.contains(&0) || name == b".." {
            return Err(bad("Linux does not allow its name"));
        }
        self.children_mut(folder)?.insert(name.into(), id);
        Ok(())
    }

    /// Replaces whatever is at `path`, except that a folder which replaces a folder keeps its contents.
    pub fn put(&mut self, path: impl AsRef<[u8]>, node: Node) -> io::Result<()> {
        if let Kind::Symlink(target) = &node.kind
            && (!(1..=MAX_TARGET_BYTES).contains(&target.len()) || target.contains(&0))
        {
            return Err(bad("Linux does not allow its link's target"));
        }
        let (folder, name) = split(path.as_ref());
        let old = name.map_or(Some(Self::ROOT), |_| self.find_entry(&path));
        if let (Some(old), Kind::Folder(_)) = (old, &node.kind)
            && let Ok(children) = self.children_mut(old)
        {
            let kind = Kind::Folder(std::mem::take(children));
            self.0[old.0] = Node { kind, ..node };
            return Ok(());
        }
        let name = name.ok_or_else(|| bad("the root must be a folder"))?;
        let (folder, id) = (self.make_folders(folder)?, self.add(node)?);
        self.attach(folder, name, id)
    }

    pub(crate) fn link(&mut self, path: &[u8], target: &[u8]) -> io::Result<()> {
        let id = (self.find_entry(target)).filter(|&it| self.children(it).is_none());
        let id =
            id.ok_or_else(|| bad("it is a hard link to a file that the image does not have"))?;
        let (folder, name) = split(path);
        let folder = self.make_folders(folder)?;
        self.attach(
            folder,
            name.ok_or_else(|| bad("the root must be a folder"))?,
            id,
        )
    }

    /// Removes one name from a folder, or all of them. This follows no link, because a layer that
    /// replaces a link by a folder must not empty the link's target.
    pub fn remove(&mut self, folder: &[u8], name: Option<&[u8]>) {
        let folder =
            parts(folder).try_fold(Self::ROOT, |id, part| self.children(id)?.get(part).copied());
        match (folder.and_then(|it| self.children_mut(it).ok()), name) {
            (Some(children), Some(name)) => drop(children.remove(name)),
            (Some(children), None) => children.clear(),
            (None, _) => {}
        }
    }
}
