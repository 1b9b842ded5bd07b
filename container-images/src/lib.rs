//! Reads a container image from an OCI layout, or from an archive of `docker save` or `podman save`.
//!
//! An image is untrusted. Its layers are merged into a [`Tree`] in memory, and the contents of its
//! files go to numbered files in one folder. So no name or link in an image is ever a path on the host.

mod catalogue;
mod compression;
mod layer;
pub mod limits;
mod source;
mod tree;
mod user;

use std::io;
use std::path::{Path, PathBuf};

use source::Source;

pub use tree::{Kind, Node, NodeId, Tree};
pub use user::User;

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    pub path: PathBuf,
    /// The digest of the configuration, which has those of all layers. Docker calls it the image's ID.
    pub id: String,
    /// As the image writes it: `NAME`, `UID`, or either of them followed by `:GROUP`.
    pub user: String,
    /// It always has `PATH`.
    pub environment: Vec<(String, String)>,
    /// An absolute path with no `..`.
    pub working_folder: String,
    pub entry_point: Vec<String>,
    /// The arguments that follow the entry point unless the user gives others.
    pub default_arguments: Vec<String>,
    layers: Vec<Layer>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Layer {
    /// The layer's name in the layout or the archive.
    file: String,
    /// The digest of the uncompressed layer.
    digest: String,
}

impl Image {
    /// Reads the image's configuration. `PATH:TAG` chooses one of several images in `PATH`.
    pub fn open(path: &Path) -> io::Result<Self> {
        let text = path.to_string_lossy();
        let mut splits = (text.match_indices(':')).map(|(at, _)| (&text[..at], &text[at + 1..]));
        let tagged = splits.find(|(start, _)| !path.exists() && Path::new(start).exists());
        let (path, tag) = tagged.map_or((path, None), |(path, tag)| (path.as_ref(), Some(tag)));
        let image = catalogue::choose(&Source::open(path)?, tag)?;
        Ok(Self {
            path: std::path::absolute(path)?,
            ..image
        })
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        let found = self.environment.iter().find(|it| it.0 == name);
        found.map(|it| &*it.1)
    }

    /// What a container runs if the user names no program.
    pub fn command(&self) -> Vec<String> {
        [&self.entry_point[..], &self.default_arguments].concat()
    }

    /// Merges the layers, and checks their digests. It writes only to the empty folder `spool`.
    pub fn unpack(&self, spool: &Path) -> io::Result<Tree> {
        let source = Source::open_whole(&self.path, spool)?;
        let (mut tree, mut spool) = (Tree::default(), layer::Spool::new(spool));
        for (number, Layer { file, digest }) in (1..).zip(&self.layers) {
            let applied = source.stream(file).and_then(|stream| {
                layer::apply(compression::decode(stream)?, digest, &mut tree, &mut spool)
            });
            applied.map_err(|cause| blame(&format!("layer {number} ({})", shown(file)), cause))?;
        }
        Ok(tree)
    }
}

fn bad(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

fn blame(what: &str, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("{what}: {cause}"))
}

/// Text from an image, made safe for a message.
pub fn shown(text: impl AsRef<[u8]>) -> String {
    const LONGEST: usize = 200;
    let text = text.as_ref();
    let end = if text.len() > LONGEST { "..." } else { "" };
    format!("{}{end}", text[..text.len().min(LONGEST)].escape_ascii())
}
