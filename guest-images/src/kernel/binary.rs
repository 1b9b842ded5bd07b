//! Kernels that are already compiled: Debian's own, or the user's `.deb` or bzImage.

use std::path::{self, Path, PathBuf};
use std::process::Command;

use linger_build_cache::{
    Apt, Cache, DEBIAN_SUITE, Error, Input, IoContext, Key, Origin, Result, Stage, files,
};

use super::image::{Image, check_same_build};
use super::requirements;

/// This package depends on the package of Debian's current kernel.
const METAPACKAGE: &str = "linux-image-amd64";
/// Part of each key. Raise the number when the layout of a kernel's folder changes.
const LAYOUT: &str = "layout 2";

pub fn debian(cache: &Cache) -> Result<PathBuf> {
    let key = Key::new("kernel", "debian").inputs([DEBIAN_SUITE, METAPACKAGE, LAYOUT]);
    cache.artefact(&key, "Fetching Debian's kernel", |stage| {
        let apt = Apt::new(stage)?;
        // An old kernel stays in the archive, so only the metapackage shows that it was replaced.
        apt.record(METAPACKAGE)?;
        let dependencies = apt.dependencies(METAPACKAGE)?;
        let package = (dependencies.iter())
            .find(|name| name.starts_with("linux-image-"))
            .ok_or_else(|| stage.failure(format!("{METAPACKAGE} depends on no kernel")))?;
        let unpacked = stage.scratch().join("unpacked");
        apt.unpack(&[package], &unpacked)?;
        from_package(stage, &unpacked, package, None)
    })
}

pub fn from_file(cache: &Cache, path: &Path, vmlinux: Option<&Path>) -> Result<PathBuf> {
    let (name, contents) = (path.display().to_string(), files::read(path)?);
    let is_package = contents.starts_with(b"!<arch>\ndebian-binary");
    if !is_package && Image::parse(&contents).is_none() {
        return Err(Error::BadInput(format!(
            "{name} is not a bzImage, a .deb or a source tree; a vmlinux goes to --vmlinux"
        )));
    }
    let key = Key::new("kernel", &name).input(LAYOUT).input(&contents);
    let key = key.inputs(vmlinux.map(files::read).transpose()?);
    cache.artefact(&key, &format!("Unpacking {name}"), |stage| {
        if is_package {
            let package = path::absolute(path).cannot("find", path)?;
            let unpacked = stage.scratch().join("unpacked");
            stage.run(
                Command::new("dpkg-deb")
                    .arg("-x")
                    .args([&package, &unpacked]),
            )?;
            from_package(stage, &unpacked, &name, vmlinux)?;
        } else {
            from_image(stage, &contents, vmlinux)?;
        }
        let release = files::read_text(&stage.output().join("version"))?;
        stage.record(Input::new(Origin::Host, "kernel", &release));
        Ok(())
    })
}

fn from_package(stage: &Stage, root: &Path, name: &str, vmlinux: Option<&Path>) -> Result<()> {
    let in_boot = files::list(&root.join("boot")).unwrap_or_default();
    let found = in_boot.iter().find_map(|path| {
        let release = path.file_name()?.to_str()?.strip_prefix("vmlinuz-")?;
        Some((path, release))
    });
    let (image, release) = found.ok_or_else(|| {
        Error::BadInput(format!(
            "{name} has no /boot/vmlinuz-*; give a linux-image package"
        ))
    })?;
    let modules = ["usr/lib/modules", "lib/modules"].map(|it| root.join(it).join(release));
    if let Some(modules) = modules.iter().find(|folder| folder.is_dir()) {
        files::rename(modules, &stage.output().join("modules"))?;
    }
    from_image(stage, &files::read(image)?, vmlinux)
}

fn from_image(stage: &Stage, contents: &[u8], vmlinux: Option<&Path>) -> Result<()> {
    let image = Image::parse(contents)
        .ok_or_else(|| Error::BadInput("the kernel is not an x86 bzImage".into()))?;
    let mut elf = image.unpack(stage)?;
    if let Some(path) = vmlinux {
        let whole = files::read(path)?;
        check_same_build(&elf, &whole, path)?;
        elf = whole;
    }
    let output = stage.output();
    files::write(&output.join("bzImage"), contents)?;
    files::write(&output.join("vmlinux"), elf)?;
    files::write(&output.join("version"), image.release())?;
    requirements::examine(output)
}
