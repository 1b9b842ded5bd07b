//! Writes container images, well-formed or not.

use std::fs;
use std::io::Read;
use std::path::Path;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
pub use tar::EntryType;
use tar::{Builder, Header};

/// The time of every entry.
pub const MODIFIED: u64 = 1_700_000_000;

pub struct Layer(Builder<Vec<u8>>);

impl Default for Layer {
    fn default() -> Self {
        Self(Builder::new(Vec::new()))
    }
}

impl Layer {
    /// `data` is a file's contents or a link's target. The group's ID is one more than a nonzero owner's.
    pub fn entry(
        mut self,
        kind: EntryType,
        path: &str,
        (mode, owner): (u32, u64),
        data: impl AsRef<[u8]>,
    ) -> Self {
        let is_link = kind.is_symlink() || kind.is_hard_link();
        let (contents, target) = if is_link {
            (&[][..], data.as_ref())
        } else {
            (data.as_ref(), &[][..])
        };
        // tar would refuse to write a bad path, so the fields are filled here.
        let mut header = Header::new_ustar();
        let (fields, mut extensions) = (header.as_old_mut(), Vec::new());
        for (key, text, field) in [
            ("path", path.as_bytes(), &mut fields.name),
            ("linkpath", target, &mut fields.linkname),
        ] {
            match field.get_mut(..text.len()) {
                Some(start) => start.copy_from_slice(text),
                None => extensions.push((key, text)),
            }
        }
        self.0.append_pax_extensions(extensions).unwrap();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(owner);
        header.set_gid(owner + u64::from(owner != 0));
        header.set_mtime(MODIFIED);
        header.set_size(contents.len() as u64);
        header.set_cksum();
        self.0.append(&header, contents).unwrap();
        self
    }

    pub fn file(self, path: &str, contents: impl AsRef<[u8]>) -> Self {
        self.entry(EntryType::Regular, path, (0o755, 0), contents)
    }

    pub fn folder(self, path: &str) -> Self {
        self.entry(EntryType::Directory, path, (0o755, 0), "")
    }

    pub fn symlink(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Symlink, path, (0o777, 0), target)
    }

    pub fn hard_link(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Link, path, (0o755, 0), target)
    }
}

pub struct Image {
    pub architecture: &'static str,
    /// The object `config` of the image's configuration.
    pub container: Value,
    pub layers: Vec<Vec<u8>>,
    pub tag: &'static str,
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    (flate2::read::GzEncoder::new(bytes, flate2::Compression::fast()).read_to_end(&mut packed))
        .unwrap();
    packed
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(bytes))
}

impl Image {
    pub fn new(container: Value, layers: impl IntoIterator<Item = Layer>) -> Self {
        Self {
            architecture: "amd64",
            container,
            layers: layers
                .into_iter()
                .map(|it| it.0.into_inner().unwrap())
                .collect(),
            tag: "app:latest",
        }
    }

    fn configuration(&self) -> Vec<u8> {
        let digests = Vec::from_iter(self.layers.iter().map(|it| digest(it)));
        let rootfs = json!({ "type": "layers", "diff_ids": digests });
        let all = json!({ "architecture": self.architecture, "os": "linux", "config": self.container, "rootfs": rootfs });
        all.to_string().into()
    }

    /// Adds this image to the OCI layout in `folder`, with each layer as `compress` makes it.
    pub fn add_to_layout(&self, folder: &Path, compress: impl Fn(&[u8]) -> Vec<u8>) {
        fs::create_dir_all(folder.join("blobs/sha256")).unwrap();
        let blob = |bytes: &[u8]| {
            fs::write(
                folder.join("blobs").join(digest(bytes).replace(':', "/")),
                bytes,
            )
            .unwrap();
            json!({ "digest": digest(bytes), "size": bytes.len() })
        };
        let layers = Vec::from_iter(self.layers.iter().map(|it| blob(&compress(it))));
        let manifest =
            json!({ "schemaVersion": 2, "config": blob(&self.configuration()), "layers": layers });
        let mut listed = blob(manifest.to_string().as_bytes());
        listed["annotations"] = json!({ "org.opencontainers.image.ref.name": self.tag });
        let earlier =
            fs::read(folder.join("index.json")).map(|it| serde_json::from_slice(&it).unwrap());
        let mut index = earlier.unwrap_or(json!({ "schemaVersion": 2, "manifests": [] }));
        index["manifests"].as_array_mut().unwrap().push(listed);
        fs::write(folder.join("index.json"), index.to_string()).unwrap();
    }

    /// The archive that `docker save` wrote before Docker 25, and that `podman save` writes.
    pub fn docker_archive(&self) -> Vec<u8> {
        let mut archive = Layer::default().file("config.json", self.configuration());
        let names = Vec::from_iter((0..self.layers.len()).map(|it| format!("{it}/layer.tar")));
        for (number, layer) in self.layers.iter().enumerate() {
            archive = match self.layers[..number].iter().position(|it| it == layer) {
                Some(first) => archive.symlink(&names[number], &format!("../{}", names[first])),
                None => archive.file(&names[number], layer),
            };
        }
        let manifest =
            json!([{ "Config": "config.json", "RepoTags": [self.tag], "Layers": names }]);
        archive
            .file("manifest.json", manifest.to_string())
            .0
            .into_inner()
            .unwrap()
    }
}
