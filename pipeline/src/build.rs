//! The second and third stages: building QEMU and the guest, and playing the script on them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use linger_build_cache::{Cache, bundle_folder};
use linger_emulator::{AddedPackages, Event, Hardware, Job, Outcome};
use linger_guest_images::{
    FileKind, Guest as Images, GuestFile, GuestSpec, KernelSpec, RUN_DISK_BYTES, RUN_DISK_OFFSET,
};
use linger_records::Findings;
use linger_scenario_format::{self as scenario, Guest, mask_secrets};

use crate::host_packages::{InstallPrompt, ensure_host_packages};
use crate::parallel::in_parallel;
use crate::qemu::Qemu;
use crate::versions::{self, Versions};
use crate::{DebugFinder, Error, Plan, Result, layers, qemu, trial};

/// A scenario that is ready to be played, any number of times.
pub struct Built {
    /// What the emulator is asked to do. A caller may change it between plays.
    pub job: Job,
    /// While the cache is open, no other process can prune the files that the job names.
    pub cache: Arc<Cache>,
    /// The version of each input, which is stored with the run.
    pub versions: Versions,
    pub debug_files: Arc<DebugFinder>,
    originals: Originals,
    pub(crate) has_secure_deallocation: bool,
}

/// The host's path of each file that is copied to the guest, by its path there.
#[derive(Clone, Debug)]
pub(crate) struct Originals(HashMap<PathBuf, PathBuf>);

impl Originals {
    fn of(guest: &Guest) -> Self {
        let files = guest.files.iter();
        Self(
            files
                .filter_map(|it| Some((it.path.clone(), it.original.clone()?)))
                .collect(),
        )
    }

    pub(crate) fn add_to(&self, findings: &mut Findings) {
        for file in &mut findings.code_files {
            file.original = self.0.get(Path::new(&file.path)).cloned();
        }
    }
}

impl Plan {
    /// Builds whatever the cache lacks, after installing the host packages that this needs.
    /// Progress goes to the callback that the cache was opened with.
    pub fn build(&self, cache: &Arc<Cache>, prompt: &dyn InstallPrompt) -> Result<Built> {
        let guest = &self.scenario.guest;
        let own_library = qemu::library_from_environment()?;
        // A host that has it all cached, or has it in a bundle, needs no packages and no dpkg.
        let (qemu, images, run_disk, versions) =
            match self.artefacts(&cache.without_builds().into(), own_library.clone()) {
                Ok(cached) => cached,
                Err(lack) => {
                    self.prepare_host(lack, prompt)?;
                    self.artefacts(cache, own_library)?
                }
            };
        let kernel_args = format!("{} {}", images.kernel_args, guest.append);
        let hardware = Hardware {
            firmware: qemu.firmware,
            kernel: images.kernel,
            vmlinux: images.vmlinux,
            initramfs: images.initramfs,
            kernel_args: kernel_args.trim_end().to_owned(),
            root_disk: images.root_disk,
            added_packages: images.added_packages.map(|it| AddedPackages {
                archive: it.archive,
                command: it.command,
                lists: it.lists,
            }),
            module_disk: images.module_disk,
            module_folders: images.module_folders,
            module_symbols: images.module_symbols,
            run_disk,
            run_disk_bytes: RUN_DISK_BYTES,
            run_disk_offset: RUN_DISK_OFFSET,
            machine: guest.machine,
            memory_mib: guest.memory_mib,
            swap_mib: guest.swap_mib,
            scratch_disk_mib: guest.scratch_disk_mib,
        };
        let debug_files = Arc::new(DebugFinder::new(cache.clone(), self.symbols.clone()));
        let originals = Originals::of(guest);
        let mut twins = trial::twin_plan(
            &self.scenario,
            images.has_secure_deallocation,
            (&debug_files, &originals),
        );
        twins.settles_every_doubt = self.baseline.is_some();
        Ok(Built {
            job: Job {
                library: qemu.library,
                hardware,
                script: self.scenario.script.clone(),
                seed: self.seed,
                tracking: self.tracking,
                finds_material: true,
                twins,
                // In a bundle, this process's program is the loader, which only the launcher can start.
                child_program: bundle_folder()
                    .map_or(Job::THIS_PROGRAM.into(), |top| top.join("bin/linger")),
                save_machines_in: None,
            },
            cache: cache.clone(),
            versions,
            debug_files,
            originals,
            has_secure_deallocation: images.has_secure_deallocation,
        })
    }

    /// Gives QEMU, the guest, the run disk's archive, and the versions of them all.
    fn artefacts(
        &self,
        cache: &Arc<Cache>,
        own_library: Option<PathBuf>,
    ) -> Result<(Qemu, Images, Vec<u8>, Versions)> {
        let (qemu_cache, guest_cache, spec) = (cache.clone(), cache.clone(), self.guest_spec());
        let (qemu, mut images) = in_parallel(
            move || qemu::build(&qemu_cache, own_library),
            move || Ok(linger_guest_images::build(&guest_cache, &spec)?),
        )?;
        let versions = versions::of_inputs(self, cache, &qemu, &images)?;
        let files = std::mem::take(&mut images.kernel_files);
        let run_disk = run_disk(cache, files, &self.scenario.guest)?;
        Ok((qemu, images, run_disk, versions))
    }

    /// Installs the packages that the builds need. `lack` tells why something must be built.
    fn prepare_host(&self, lack: Error, prompt: &dyn InstallPrompt) -> Result<()> {
        let mut packages = self.guest_spec().host_packages();
        for &layer in &self.scenario.guest.layers {
            packages.extend(layers::parts_of(layer).host_packages);
        }
        ensure_host_packages(&packages, prompt).map_err(|unfit| match lack {
            Error::BadInput(_) => lack,
            Error::NoVerdict(lack) => Error::NoVerdict(format!("{lack}\n{unfit}")),
        })
    }

    fn guest_spec(&self) -> GuestSpec {
        let mut packages = self.scenario.guest.packages.clone();
        for &layer in &self.scenario.guest.layers {
            let for_layer = layers::parts_of(layer).guest_packages;
            packages.extend(for_layer.iter().map(|&name| name.to_owned()));
        }
        GuestSpec {
            packages,
            adds_small_packages: self.scenario.guest.image.is_none(),
            image: self.scenario.guest.image.clone(),
            kernel: KernelSpec {
                lists_module_symbols: !linger_emulator::kernel_moments(&self.scenario.script)
                    .is_empty(),
                ..self.kernel.clone()
            },
        }
    }
}

impl Built {
    /// Plays the job. A guest that crashes or times out is not an error here: the outcome then has
    /// a `failure`, along with whatever was found before it.
    pub fn play(&self, on_event: &mut dyn FnMut(Event)) -> Result<Outcome> {
        let mut outcome = linger_emulator::run(&self.job, &self.cache, on_event).map_err(
            |error| match error {
                linger_emulator::Error::Symbol(message) => Error::BadInput(message),
                _ => Error::NoVerdict(mask_secrets(&error.to_string(), &self.job.script.secrets)),
            },
        )?;
        self.name_frames(&mut outcome.findings);
        Ok(outcome)
    }

    /// Adds the functions and lines that only debug files on the host can give.
    pub fn name_frames(&self, findings: &mut Findings) {
        self.originals.add_to(findings);
        let of_guest = findings
            .code_files
            .iter_mut()
            .filter(|it| it.original.is_none());
        let hardware = &self.job.hardware;
        let more_lists = hardware.added_packages.as_ref().map(|it| &*it.lists);
        linger_introspection::find_packages(&hardware.root_disk, more_lists, of_guest.collect());
        self.debug_files.name_frames(findings);
    }
}

/// Archives the files that are laid over the guest's root. The scenario's own files come last, so
/// that they replace any file of a layer with the same path.
fn run_disk(cache: &Cache, mut files: Vec<GuestFile>, guest: &Guest) -> Result<Vec<u8>> {
    for &layer in &guest.layers {
        files.extend((layers::parts_of(layer).files)(cache)?);
    }
    files.extend(guest.files.iter().map(|file| GuestFile {
        path: file.path.clone(),
        mode: file.mode,
        kind: match &file.kind {
            scenario::FileKind::Regular => FileKind::Regular(file.contents.clone()),
            scenario::FileKind::Folder => FileKind::Folder,
            scenario::FileKind::Symlink(target) => FileKind::Symlink(target.clone()),
        },
    }));
    Ok(linger_guest_images::run_disk(&files)?)
}
