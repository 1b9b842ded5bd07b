//! Finds the images that an index or a `manifest.json` lists, and chooses one.

use std::collections::BTreeSet;
use std::io;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::source::{Source, without_mark};
use crate::{DEFAULT_PATH, Image, Layer, bad, limits, shown};

const OUR_PLATFORM: &str = "linux/amd64";
/// Build records are listed as images for this platform.
const NO_PLATFORM: &str = "unknown/unknown";
const NAME_ANNOTATIONS: [&str; 2] = [
    "org.opencontainers.image.ref.name",
    "io.containerd.image.name",
];

/// An index has `manifests`, and a manifest has the other two fields.
#[derive(Deserialize)]
struct IndexOrManifest {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
struct Descriptor {
    digest: String,
    platform: Option<Platform>,
    #[serde(default)]
    annotations: serde_json::Value,
}

#[derive(Deserialize)]
struct Platform {
    #[serde(default)]
    os: String,
    #[serde(default)]
    architecture: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Configuration {
    #[serde(flatten)]
    platform: Platform,
    config: Option<Container>,
    rootfs: Option<Layers>,
}

#[derive(Deserialize)]
struct Layers {
    diff_ids: Option<Vec<String>>,
}

/// Docker writes `null` for a list that is not set.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Container {
    user: Option<String>,
    env: Option<Vec<String>>,
    entrypoint: Option<Vec<String>>,
    cmd: Option<Vec<String>>,
    working_dir: Option<String>,
}

struct Catalogue<'a> {
    source: &'a Source,
    /// The images for our platform, each with its tags.
    images: Vec<(Image, Vec<String>)>,
    other_platforms: BTreeSet<String>,
    manifests_read: usize,
}

pub fn choose(source: &Source, tag: Option<&str>) -> io::Result<Image> {
    let mut catalogue = Catalogue {
        source,
        images: Vec::new(),
        other_platforms: BTreeSet::new(),
        manifests_read: 0,
    };
    if source.has("index.json") {
        catalogue.add_described("index.json", &[])?;
    } else if source.has("manifest.json") {
        let listed: Vec<Listed> = catalogue.read("manifest.json")?.0;
        listed.into_iter().try_for_each(|it| catalogue.add(it))?;
    } else {
        return Err(bad(
            "it has no index.json and no manifest.json, so it is not an OCI layout or an archive from \
             `docker save`; note that `docker export` does not write an image",
        ));
    }
    catalogue.choose(tag)
}

impl Catalogue<'_> {
    fn choose(mut self, tag: Option<&str>) -> io::Result<Image> {
        let list = |names: Vec<&String>| Vec::from_iter(names.into_iter().map(shown)).join(", ");
        self.other_platforms.remove(NO_PLATFORM);
        if self.images.is_empty() {
            return Err(bad(match list(self.other_platforms.iter().collect()) {
                none if none.is_empty() => "it lists no image".into(),
                others => format!("it is for {others}, and linger runs only {OUR_PLATFORM}"),
            }));
        }
        let tags = list(self.images.iter().flat_map(|it| &it.1).collect());
        let is_named = |tag: &str, name: &String| {
            name == tag
                || name
                    .strip_suffix(tag)
                    .is_some_and(|it| it.ends_with(['/', ':']))
        };
        (self.images)
            .retain(|(_, names)| tag.is_none_or(|tag| names.iter().any(|it| is_named(tag, it))));
        match self.images.pop() {
            Some((image, _)) if self.images.iter().all(|it| it.0.id == image.id) => Ok(image),
            Some(_) => Err(bad(format!(
                "it holds several images; choose one as PATH:TAG, where the tags are: {tags}"
            ))),
            None if self.other_platforms.is_empty() => Err(bad(format!(
                "it has no image with that tag; the tags are: {tags}"
            ))),
            None => Err(bad(format!(
                "it has no image with that tag for {OUR_PLATFORM}, and linger cannot run those for {}; \
                 the tags for {OUR_PLATFORM} are: {tags}",
                list(self.other_platforms.iter().collect())
            ))),
        }
    }

    /// Also gives the file's digest.
    fn read<T: DeserializeOwned>(&mut self, name: &str) -> io::Result<(T, String)> {
        self.manifests_read += 1;
        if self.manifests_read > limits::MANIFESTS {
            return Err(bad(format!(
                "it has more than the limit of {} manifests",
                limits::MANIFESTS
            )));
        }
        let bytes = self.source.description(name)?;
        let digest = format!("{:x}", Sha256::digest(&bytes));
        if name
            .strip_prefix("blobs/sha256/")
            .is_some_and(|it| it != digest)
        {
            return Err(bad(format!(
                "{} is damaged: its digest differs from its name",
                shown(name)
            )));
        }
        let parsed = serde_json::from_slice(without_mark(&bytes));
        let parsed =
            parsed.map_err(|cause| bad(format!("{}: {}", shown(name), shown(cause.to_string()))));
        Ok((parsed?, format!("sha256:{digest}")))
    }

    fn is_ours(&mut self, Platform { os, architecture }: &Platform) -> bool {
        let name = format!("{os}/{architecture}");
        let is_ours = name == OUR_PLATFORM;
        self.other_platforms.extend((!is_ours).then_some(name));
        is_ours
    }

    fn add_described(&mut self, file: &str, names: &[String]) -> io::Result<()> {
        let described: IndexOrManifest = self.read(file)?.0;
        let blob = |it: &Descriptor| format!("blobs/{}", it.digest.replacen(':', "/", 1));
        for part in described.manifests.unwrap_or_default() {
            // An archive may list other platforms without having their files.
            if part.platform.as_ref().is_none_or(|it| self.is_ours(it)) {
                let own = NAME_ANNOTATIONS
                    .iter()
                    .filter_map(|it| part.annotations[it].as_str());
                let names = Vec::from_iter(own.map(str::to_owned).chain(names.iter().cloned()));
                self.add_described(&blob(&part), &names)?;
            }
        }
        described.config.map_or(Ok(()), |config| {
            self.add(Listed {
                config: blob(&config),
                repo_tags: Some(names.to_vec()),
                layers: described.layers.map(|it| it.iter().map(blob).collect()),
            })
        })
    }

    fn add(&mut self, listed: Listed) -> io::Result<()> {
        let (configuration, id): (Configuration, _) = self.read(&listed.config)?;
        if !self.is_ours(&configuration.platform) {
            return Ok(());
        }
        let files = listed.layers.unwrap_or_default();
        let digests = configuration
            .rootfs
            .and_then(|it| it.diff_ids)
            .unwrap_or_default();
        if files.len() != digests.len() {
            let counts = format!(
                "{} layers, and its configuration {}",
                files.len(),
                digests.len()
            );
            return Err(bad(format!("its manifest lists {counts}")));
        } else if files.len() > limits::LAYERS {
            return Err(bad(format!(
                "it has more than the limit of {} layers",
                limits::LAYERS
            )));
        } else if let Some(file) = files.iter().find(|it| !self.source.has(it)) {
            return Err(bad(format!("its layer {} is missing", shown(file))));
        }
        let layers = files.into_iter().zip(digests);
        let image = Image {
            id,
            layers: layers
                .map(|(file, digest)| Layer { file, digest })
                .collect(),
            ..image_of(configuration.config.unwrap_or_default())?
        };
        self.images
            .push((image, listed.repo_tags.unwrap_or_default()));
        Ok(())
    }
}

fn image_of(container: Container) -> io::Result<Image> {
    let lists = [container.env, container.entrypoint, container.cmd];
    let [variables, mut entry_point, default_arguments] = lists.map(Option::unwrap_or_default);
    let folder = container.working_dir.unwrap_or_default();
    let texts = variables
        .iter()
        .chain(&entry_point)
        .chain(&default_arguments);
    if let Some(text) = texts.chain([&folder]).find(|it| it.contains('\0')) {
        return Err(bad(format!(
            "its configuration has a NUL byte in `{}`",
            shown(text)
        )));
    }
    // `ENTRYPOINT [""]` is how a Dockerfile removes the entry point of its base.
    if entry_point == [""] {
        entry_point.clear();
    }
    let mut environment = vec![("PATH".to_owned(), DEFAULT_PATH.to_owned())];
    for (name, value) in variables.iter().filter_map(|it| it.split_once('=')) {
        environment.retain(|it| it.0 != name);
        environment.extend((!name.is_empty()).then(|| (name.into(), value.into())));
    }
    let mut parts = Vec::new();
    for part in folder.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    Ok(Image {
        user: container.user.unwrap_or_default(),
        environment,
        working_folder: format!("/{}", parts.join("/")),
        entry_point,
        default_arguments,
        ..Image::default()
    })
}
