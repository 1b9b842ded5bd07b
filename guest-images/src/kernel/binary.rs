//! Kernels that are already compiled: a bzImage, or the packages of one.

use std::path::{self, Path, PathBuf};
use std::process::Command;

use linger_build_cache::{
    Cache, Error, Input, IoContext, Key, Origin, Result, Stage, files, unpack_package,
};

use super::image::{Image, check_same_build};
use super::requirements;

/// Part of each key. Raise the number when the layout of a kernel's folder changes.
pub(super) const LAYOUT: &str = "layout 2";
/// A kernel may be split into packages whose names are one of these, followed by its release.
const PARTS: [&str; 7] = [
    "linux-base-",
    "linux-binary-",
    "linux-binary-unsigned-",
    "linux-image-",
    "linux-image-unsigned-",
    "linux-modules-",
    "linux-modules-extra-",
];

/// The release, such as `7.3.8+deb13-amd64`, of the kernel that a package is a part of.
pub(super) fn release_of(package: &str) -> Option<&str> {
    let rests = PARTS.iter().filter_map(|part| package.strip_prefix(part));
    let mut releases = rests.filter(|rest| rest.starts_with(|it: char| it.is_ascii_digit()));
    let release = releases.next()?;
    Some(release.strip_suffix("-unsigned").unwrap_or(release))
}

pub fn from_file(cache: &Cache, path: &Path, vmlinux: Option<&Path>) -> Result<PathBuf> {
    let (name, contents) = (path.display().to_string(), files::read(path)?);
    let is_package = contents.starts_with(b"!<arch>\ndebian-binary");
    if !is_package && Image::parse(&contents).is_none() {
        return Err(Error::BadInput(format!(
            "{name} is not a bzImage, a .deb or a source tree; a vmlinux goes to --vmlinux"
        )));
    }
    let path = path::absolute(path).cannot("find", path)?;
    let others = match is_package {
        true => other_parts(&path)?,
        false => Vec::new(),
    };
    let mut key = Key::by_contents("kernel", name.clone())
        .input(LAYOUT)
        .input(&contents);
    for file in others.iter().map(PathBuf::as_path).chain(vmlinux) {
        key = key.input(files::read(file)?);
    }
    cache.artefact(&key, &format!("Unpacking {name}"), |stage| {
        if is_package {
            let unpacked = stage.scratch().join("unpacked");
            // The package that the user named comes last, so that its files win.
            for package in others.iter().chain([&path]) {
                unpack_package(stage, package, &unpacked).map_err(|error| {
                    Error::BadInput(format!(
                        "cannot unpack {}; it may be cut short: {error}",
                        package.display()
                    ))
                })?;
            }
            from_packages(stage, &unpacked, &name, vmlinux)?;
        } else {
            from_image(stage, &contents, vmlinux)?;
        }
        let release = files::read_text(&stage.output().join("version"))?;
        stage.record(Input::new(Origin::Host, "kernel", &release));
        Ok(())
    })
}

/// The packages beside `package` that hold the other parts of the same build of its kernel.
fn other_parts(package: &Path) -> Result<Vec<PathBuf>> {
    let build_of = |path: &Path| {
        let fields = Command::new("dpkg-deb").arg("-f").arg(path).output().ok()?;
        let control = String::from_utf8_lossy(&fields.stdout);
        let package = Input::listed_in(&control, Origin::Host).next()?;
        Some((release_of(&package.name)?.to_owned(), package.version))
    };
    let (Some(build), Some(folder)) = (build_of(package), package.parent()) else {
        return Ok(Vec::new());
    };
    let mut parts = files::list(folder)?;
    parts.retain(|it| {
        let is_other_package = it != package && it.extension().is_some_and(|end| end == "deb");
        is_other_package && build_of(it).as_ref() == Some(&build)
    });
    Ok(parts)
}

/// Fills the kernel's folder from `root`, into which its packages have been unpacked.
pub(super) fn from_packages(
    stage: &Stage,
    root: &Path,
    name: &str,
    vmlinux: Option<&Path>,
) -> Result<()> {
    let list = |folder| files::list(&root.join(folder)).unwrap_or_default();
    let module_folders = [list("usr/lib/modules"), list("lib/modules")].concat();
    let mut in_boot = list("boot");
    in_boot.retain(|it| {
        (it.file_name()).is_some_and(|it| it.as_encoded_bytes().starts_with(b"vmlinuz-"))
    });
    let beside_modules = module_folders.iter().map(|it| it.join("vmlinuz"));
    let image = (beside_modules.chain(in_boot).find(|it| it.is_file())).ok_or_else(|| {
        Error::BadInput(format!(
            "{name} holds no vmlinuz; give a linux-image package, and if the kernel is split, put \
             its linux-binary and linux-modules packages in the same folder"
        ))
    })?;
    let contents = files::read(&image)?;
    let release = Image::parse(&contents).map(|it| it.release());
    match (module_folders.iter()).find(|it| release.is_some_and(|release| it.ends_with(release))) {
        Some(modules) if modules.join("kernel").is_dir() => {
            files::rename(modules, &stage.output().join("modules"))?;
            from_image(stage, &contents, vmlinux)
        }
        _ => from_image(stage, &contents, vmlinux).map_err(|error| match error {
            Error::BadInput(problem) => Error::BadInput(format!(
                "{problem}. {name} holds no modules; if the kernel has a linux-modules package, \
                 put that in the same folder"
            )),
            other => other,
        }),
    }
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

#[cfg(test)]
mod tests {
    use super::release_of;

    #[test]
    fn the_parts_of_a_kernel_share_its_release() {
        for part in [
            "linux-binary-unsigned-7.3.8+deb13-amd64",
            "linux-image-7.3.8+deb13-amd64",
            "linux-image-7.3.8+deb13-amd64-unsigned",
            "linux-modules-7.3.8+deb13-amd64",
        ] {
            assert_eq!(release_of(part), Some("7.3.8+deb13-amd64"));
        }
        for other in ["linux-image-amd64", "linux-base", "linux-headers-6.1.0-9"] {
            assert_eq!(release_of(other), None);
        }
    }
}
