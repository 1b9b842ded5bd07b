//! What linger adds to an image. All of it is static, or has its own loader, so any userland will do.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use include_dir::{Dir, include_dir};
use linger_build_cache::{Apt, Cache, DEBIAN_SUITE, IoContext, Key, Result, files};
use linger_container_images::{Image, Kind, Node, Tree, User};

use super::launcher::COMMANDS;
use crate::embedded::{self, ROOTFS};
use crate::root_disk;

static FOR_IMAGES: Dir = include_dir!("$CARGO_MANIFEST_DIR/for-images");

const PACKAGES: [&str; 6] = [
    "busybox-static",
    "tar",
    "libc6",
    "libacl1",
    "libselinux1",
    "libpcre2-8-0",
];
const TAR_LIBRARIES: [&str; 5] = [
    "ld-linux-x86-64.so.2",
    "libc.so.6",
    "libacl.so.1",
    "libselinux.so.1",
    "libpcre2-8.so.0",
];
/// The files that every guest has, each with its place in an image.
const SHARED: [(&str, &str); 4] = [
    ("usr/lib/linger/boot", "usr/lib/linger/boot"),
    ("usr/sbin/linger-setup", "usr/lib/linger/setup"),
    ("etc/hosts", "etc/hosts"),
    ("etc/hostname", "etc/hostname"),
];
const FOLDERS: [&str; 6] = ["/dev", "/proc", "/sys", "/run", "/root", "/usr/lib/modules"];
/// Each is made only if the image has nothing there.
const LINKS: [(&str, &str); 3] = [
    ("/lib/modules", "/usr/lib/modules"),
    ("/sbin/modprobe", "/usr/lib/linger/bin/busybox"),
    ("/etc/mtab", "/proc/mounts"),
];

pub fn add_to_key(key: Key) -> Key {
    let key = root_disk::add_own_files_to_key(key.input(DEBIAN_SUITE).inputs(PACKAGES));
    embedded::add_to_key(key, &FOR_IMAGES)
}

/// Gives a folder to lay over the image's root.
pub fn build(cache: &Cache) -> Result<PathBuf> {
    let key = add_to_key(Key::new("image-toolbox", "busybox and tar"));
    let folder = cache.artefact(&key, "Fetching the tools for images", |stage| {
        let [unpacked, shared] = ["unpacked", "shared"].map(|it| stage.scratch().join(it));
        let root = stage.output().join("root");
        let ours = root.join("usr/lib/linger");
        Apt::new(stage)?.unpack(&PACKAGES, &unpacked)?;
        embedded::extract(&FOR_IMAGES, &root)?;
        embedded::extract(&ROOTFS, &shared)?;
        root_disk::compile_programs(stage, &ours)?;

        let mut copies = Vec::from(SHARED.map(|(from, to)| (shared.join(from), root.join(to))));
        copies.push((unpacked.join("usr/bin/busybox"), ours.join("bin/busybox")));
        copies.push((unpacked.join("usr/bin/tar"), ours.join("gnu/tar")));
        let libraries = unpacked.join("usr/lib/x86_64-linux-gnu");
        copies.extend(TAR_LIBRARIES.map(|it| (libraries.join(it), ours.join("gnu").join(it))));
        for (from, to) in copies {
            files::create_folder(to.parent().unwrap_or(&root))?;
            files::copy(&from, &to)?;
        }
        let commands = stage.capture_text(Command::new(ours.join("bin/busybox")).arg("--list"))?;
        (commands.lines().filter(|it| *it != "busybox"))
            .map(|it| ours.join("bin").join(it))
            .try_for_each(|link| symlink("busybox", &link).cannot("create", &link))
    })?;
    Ok(folder.join("root"))
}

/// Lays the `folders` over the image's root, and adds what a container runtime would.
pub fn install(tree: &mut Tree, folders: &[&Path], image: &Image, user: &User) -> io::Result<()> {
    let link = |target: &str| Node::of_root(Kind::Symlink(target.into()), 0o777);
    for folder in folders {
        lay_over(tree, folder, "/".as_ref())?;
    }
    tree.put(format!("{COMMANDS}/sh"), link("../bin/busybox"))?;
    for path in FOLDERS {
        tree.make_folders(path)
            .map_err(|cause| blame(path.as_ref(), cause))?;
    }
    let working_folder = Node {
        owner: user.id,
        group: user.group,
        ..Node::folder(0o755)
    };
    let links = LINKS.map(|(path, target)| (path, link(target)));
    for (path, node) in [
        ("/tmp", Node::folder(0o1777)),
        (&image.working_folder, working_folder),
    ]
    .into_iter()
    .chain(links)
    {
        if tree.find(path).or(tree.find_entry(path)).is_none() {
            tree.put(path, node)
                .map_err(|cause| blame(path.as_ref(), cause))?;
        }
    }
    let made = tree.make_folders(&image.working_folder);
    made.map(drop)
        .map_err(|cause| blame(image.working_folder.as_ref(), cause))
}

/// The image's own folders, and its links to folders, stay as they are.
fn lay_over(tree: &mut Tree, on_host: &Path, path: &Path) -> io::Result<()> {
    let metadata = on_host.symlink_metadata()?;
    let node = if metadata.is_dir() {
        for entry in fs::read_dir(on_host)? {
            let name = entry?.file_name();
            lay_over(tree, &on_host.join(&name), &path.join(&name))?;
        }
        return Ok(());
    } else if metadata.is_symlink() {
        Node::of_root(
            Kind::Symlink(on_host.read_link()?.as_os_str().as_bytes().into()),
            0o777,
        )
    } else {
        let is_program = metadata.permissions().mode() & 0o100 != 0;
        Node::of_root(
            Kind::File(on_host.into(), metadata.len()),
            if is_program { 0o755 } else { 0o644 },
        )
    };
    (tree.put(path.as_os_str().as_bytes(), node)).map_err(|cause| blame(path, cause))
}

fn blame(path: &Path, cause: io::Error) -> io::Error {
    let path = linger_container_images::shown(path.as_os_str().as_bytes());
    io::Error::other(format!("linger cannot add {path} to it: {cause}"))
}
