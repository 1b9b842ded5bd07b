//! Builds the emulator and the guest that a scenario needs.

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::{env, io, thread};

use linger_build_cache::{Cache, ensure_host_packages_and, missing_host_packages};
use linger_emulator::Hardware;
use linger_guest_images::{
    FileKind, GuestFile, GuestSpec, KERNEL_HOST_PACKAGES, KernelSpec, layers,
};
use linger_scenario_format::{Guest, Layer};

use crate::failure::{Failure, Result};
use crate::output::note;

pub struct Built {
    /// Keeps the paths below from being pruned.
    pub cache: Arc<Cache>,
    pub library: PathBuf,
    pub hardware: Hardware,
    pub versions: BTreeMap<&'static str, String>,
    pub has_secure_deallocation: bool,
}

struct Qemu {
    library: PathBuf,
    firmware: PathBuf,
    version: String,
}

pub fn build(cache: &Arc<Cache>, guest: &Guest, kernel: &KernelSpec) -> Result<Built> {
    let own_library = own_library()?;
    let mut spec = GuestSpec {
        packages: guest.packages.clone(),
        kernel: kernel.clone(),
    };
    let mut host_packages = Vec::new();
    if kernel.is_compiled() {
        host_packages.extend(KERNEL_HOST_PACKAGES);
    }
    for &layer in &guest.layers {
        let (on_host, in_guest) = packages_of(layer);
        host_packages.extend(on_host);
        spec.packages.extend(in_guest.iter().map(|&it| it.into()));
    }
    install_host_packages(&host_packages)?;

    let (qemu_cache, guest_cache) = (cache.clone(), cache.clone());
    let (qemu, images) = in_parallel(
        move || qemu(&qemu_cache, own_library),
        move || Ok(linger_guest_images::build(&guest_cache, &spec)?),
    )?;
    let kernel_args = format!("{} {}", images.kernel_args, guest.append);
    let mut versions = BTreeMap::from([
        ("linger", env!("CARGO_PKG_VERSION").to_owned()),
        ("qemu", qemu.version),
        ("kernel", images.kernel_version),
    ]);
    for (key, paths) in [
        ("patches", &kernel.patches),
        ("kernel-configs", &kernel.config_fragments),
        ("modules", &kernel.modules),
    ] {
        let names = Vec::from_iter(paths.iter().map(|path| path.display().to_string()));
        versions.extend((!names.is_empty()).then(|| (key, names.join(" "))));
    }
    let layers = Vec::from_iter(guest.layers.iter().map(|it| it.name()));
    versions.extend((!layers.is_empty()).then(|| ("layers", layers.join(" "))));
    Ok(Built {
        cache: cache.clone(),
        library: qemu.library,
        versions,
        has_secure_deallocation: images.has_secure_deallocation,
        hardware: Hardware {
            firmware: qemu.firmware,
            kernel: images.kernel,
            vmlinux: images.vmlinux,
            initramfs: images.initramfs,
            kernel_args: kernel_args.trim_end().to_owned(),
            root_disk: images.root_disk,
            run_disk: run_disk(cache, images.modules, guest)?,
            run_disk_bytes: linger_guest_images::RUN_DISK_BYTES,
            run_disk_offset: linger_guest_images::RUN_DISK_OFFSET,
            memory_mib: guest.memory_mib,
            swap_mib: guest.swap_mib,
            scratch_disk_mib: guest.scratch_disk_mib,
        },
    })
}

/// The library that `$LINGER_QEMU` names, if it is set.
pub fn own_library() -> Result<Option<PathBuf>> {
    let Some(value) = env::var_os("LINGER_QEMU").filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    // Absolute, or the loader would look for a bare name in the system's folders.
    match path::absolute(&value) {
        Ok(path) if path.is_file() => Ok(Some(path)),
        _ => Err(Failure::bad_input(format!(
            "LINGER_QEMU names {}, which is no file; name a QEMU library, or unset it",
            Path::new(&value).display()
        ))),
    }
}

/// Those of the host, and those of the guest.
fn packages_of(layer: Layer) -> (&'static [&'static str], &'static [&'static str]) {
    use layers::{jvm, shreds, stack};
    match layer {
        Layer::Heap => (&[], &[]),
        Layer::Stack => (&stack::HOST_PACKAGES, &stack::GUEST_PACKAGES),
        Layer::Jvm => (&[], &jvm::GUEST_PACKAGES),
        Layer::Shreds => (&shreds::HOST_PACKAGES, &shreds::GUEST_PACKAGES),
    }
}

fn run_disk(cache: &Cache, mut all: Vec<GuestFile>, guest: &Guest) -> Result<Vec<u8>> {
    for layer in &guest.layers {
        all.extend(match layer {
            Layer::Heap => layers::heap::files(cache)?,
            Layer::Stack => layers::stack::files(cache)?,
            Layer::Jvm => layers::jvm::files(cache)?,
            Layer::Shreds => layers::shreds::files(cache)?,
        });
    }
    let files = guest.files.iter().map(|file| GuestFile {
        path: file.path.clone(),
        mode: file.mode,
        kind: FileKind::Regular(file.contents.clone()),
    });
    all.extend(files);
    Ok(linger_guest_images::run_disk(&all)?)
}

fn install_host_packages(extra: &[&'static str]) -> Result {
    let missing = missing_host_packages(extra)?;
    if missing.is_empty() {
        return Ok(());
    }
    note(&format!(
        "Setting this host up with {}...",
        missing.join(", ")
    ));
    Ok(ensure_host_packages_and(extra, |command| {
        note(&format!("Run this now? [y/N]\n  {command}"));
        let mut answer = String::new();
        io::stdin().read_line(&mut answer).is_ok()
            && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
    })?)
}

fn qemu(cache: &Cache, own_library: Option<PathBuf>) -> Result<Qemu> {
    let (library, version) = match own_library {
        Some(library) => (library, "from LINGER_QEMU".to_owned()),
        None => (linger_qemu::library(cache)?, linger_qemu::version(cache)?),
    };
    Ok(Qemu {
        library,
        firmware: linger_qemu::firmware(cache)?,
        version,
    })
}

/// Returns at the first failure, so that a misspelt package does not wait for QEMU to compile.
/// The other build ends with this process.
fn in_parallel<A: Send + 'static, B: Send + 'static>(
    first: impl FnOnce() -> Result<A> + Send + 'static,
    second: impl FnOnce() -> Result<B> + Send + 'static,
) -> Result<(A, B)> {
    let (first_sender, results) = mpsc::channel();
    let second_sender = first_sender.clone();
    thread::spawn(move || first_sender.send(first().map(|a| (Some(a), None))).is_ok());
    thread::spawn(move || {
        second_sender
            .send(second().map(|b| (None, Some(b))))
            .is_ok()
    });

    let (mut a, mut b) = (None, None);
    for result in results {
        let (new_a, new_b) = result?;
        (a, b) = (a.or(new_a), b.or(new_b));
    }
    a.zip(b)
        .ok_or_else(|| Failure::no_verdict("a build crashed, which is a bug in linger"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_results_arrive() {
        assert_eq!(in_parallel(|| Ok(1), || Ok("b")).unwrap(), (1, "b"));
    }

    #[test]
    fn a_failure_does_not_wait_for_the_other_build() {
        let (_never_sends, blocked) = mpsc::channel::<()>();
        let endless = move || Ok(blocked.recv().is_ok());
        let result = in_parallel(endless, || Err::<(), _>(Failure::bad_input("misspelt")));
        assert_eq!(result.unwrap_err().message, "misspelt");
    }
}
