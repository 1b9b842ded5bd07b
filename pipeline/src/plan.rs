//! The first stage: finds every mistake in the input that can be found without building anything.

use std::path::{Path, PathBuf};

use linger_emulator::Tracking;
use linger_guest_images::{DebianKernel, Feature, KernelSource, KernelSpec, Linux};
use linger_queries::baseline::Acceptance;
use linger_scenario_format::script::{Action, Secret, SleepState};
use linger_scenario_format::{DiskModel, Document, Init, Kernel, NicModel, Options, Scenario};

use crate::{Error, Result, SymbolSources, host_program, qemu};

/// The choices about a run that are made outside the scenario's file.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The seed, and the values that override or extend those in the scenario.
    pub scenario: Options,
    pub tracking: Tracking,
    /// The same kernel with DWARF, for a kernel that is given as a bzImage or a `.deb`.
    pub vmlinux: Option<PathBuf>,
    /// Whether to fetch the source lines of one of Debian's binary kernels.
    pub kernel_lines: bool,
    /// The user's whole kernel configuration.
    pub dotconfig: Option<PathBuf>,
    /// Patches to apply to the kernel's source.
    pub patches: Vec<PathBuf>,
    /// Files to add to the kernel's configuration.
    pub config_fragments: Vec<PathBuf>,
    /// Folders of kernel modules to compile, and to load before the first step.
    pub modules: Vec<PathBuf>,
    /// Where to look for separate debug files.
    pub symbols: SymbolSources,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            scenario: Options::default(),
            tracking: Tracking::Elastic,
            vmlinux: None,
            kernel_lines: false,
            dotconfig: None,
            patches: Vec::new(),
            config_fragments: Vec::new(),
            modules: Vec::new(),
            symbols: SymbolSources::default(),
        }
    }
}

impl Settings {
    fn scenario_options(&self) -> Options {
        Options {
            find_host_program: Some(host_program::find),
            ..self.scenario.clone()
        }
    }
}

/// A validated scenario, with the kernel to play it on.
#[derive(Debug)]
pub struct Plan {
    pub scenario: Scenario,
    /// What the caller needs to make this plan again. It is stored with the run, so it must hold no secret.
    pub invocation: Option<String>,
    /// The findings that do not fail a check.
    pub baseline: Option<Acceptance>,
    pub(crate) kernel: KernelSpec,
    pub(crate) symbols: SymbolSources,
    pub(crate) seed: u64,
    pub(crate) tracking: Tracking,
}

impl Plan {
    /// Plans a built-in scenario by its name, or any other scenario by the path of its file.
    pub fn load(name_or_path: &Path, settings: &Settings) -> Result<Self> {
        let scenario = Scenario::load(name_or_path, &settings.scenario_options())?;
        Self::new(scenario, settings)
    }

    /// Plans a scenario that was built in code. Its paths are relative to `folder`.
    pub fn from_document(
        name: &str,
        document: &Document,
        folder: &Path,
        settings: &Settings,
    ) -> Result<Self> {
        let options = settings.scenario_options();
        let scenario = Scenario::from_document(name, document, folder, &options)?;
        Self::new(scenario, settings)
    }

    /// The folders of the user's modules and kernel tree. Their DWARF has paths relative to these.
    pub fn source_folders(&self) -> Vec<PathBuf> {
        let tree = match &self.kernel.source {
            KernelSource::Path(path) if path.is_dir() => Some(path),
            _ => None,
        };
        let folders = self.kernel.modules.iter().chain(tree);
        folders.filter_map(|it| it.canonicalize().ok()).collect()
    }

    /// Fails if a secret could never enter the guest, so that a play would end without a verdict.
    pub fn check_secrets_are_sent(&self) -> Result<()> {
        match self.scenario.script.unsent_secret() {
            Some(Secret { name, .. }) if self.tracking != Tracking::Off => {
                Err(Error::NoVerdict(format!(
                    "the secret {name} never entered the guest: no step sent {{{{{name}}}}}, and \
                     [on_disk] does not name it, so the guest was not started; send it, or remove it"
                )))
            }
            _ => Ok(()),
        }
    }

    fn new(mut scenario: Scenario, settings: &Settings) -> Result<Self> {
        linger_queries::compile_checks(&scenario)?;
        resolve_functions(&mut scenario)?;
        let kernel = KernelSpec {
            source: match &scenario.guest.kernel {
                Kernel::Debian => KernelSource::Debian(DebianKernel::Stable),
                Kernel::Newest => KernelSource::Debian(DebianKernel::Newest),
                Kernel::DebianVersion(version) => {
                    KernelSource::Debian(DebianKernel::Version(version.clone()))
                }
                Kernel::Stock => KernelSource::Stock(Linux::Stable),
                Kernel::StockNewest => KernelSource::Stock(Linux::Newest),
                Kernel::Secure => KernelSource::Secure(Linux::Stable),
                Kernel::SecureNewest => KernelSource::Secure(Linux::Newest),
                Kernel::Path(path) => KernelSource::Path(path.clone()),
            },
            vmlinux: settings.vmlinux.clone(),
            patches: settings.patches.clone(),
            config_fragments: settings.config_fragments.clone(),
            modules: settings.modules.clone(),
            wants_lines: settings.kernel_lines,
            dotconfig: settings.dotconfig.clone(),
            lists_module_symbols: false,
            runs_systemd: scenario.guest.init == Init::Systemd,
            features: kernel_features(&scenario),
        };
        kernel.check()?;
        settings.symbols.check()?;
        qemu::library_from_environment()?;
        Ok(Self {
            scenario,
            invocation: None,
            baseline: None,
            kernel,
            symbols: settings.symbols.clone(),
            seed: settings.scenario.seed,
            tracking: settings.tracking,
        })
    }
}

fn kernel_features(scenario: &Scenario) -> Vec<Feature> {
    let machine = scenario.guest.machine;
    let of_machine = [
        (machine.cpus > 1).then_some(Feature::Cpus(machine.cpus)),
        (machine.disk == DiskModel::Virtio).then_some(Feature::VirtioDisk),
        (machine.nic == NicModel::Virtio).then_some(Feature::VirtioNic),
    ];
    let of_steps = scenario.script.steps.iter().map(|it| match it.action {
        Action::Suspend {
            to: SleepState::Ram,
            ..
        } => Some(Feature::SuspendToRam),
        Action::Suspend {
            to: SleepState::Disk,
            ..
        } => Some(Feature::SuspendToDisk),
        Action::Kexec => Some(Feature::Kexec),
        _ => None,
    });
    of_machine.into_iter().chain(of_steps).flatten().collect()
}

/// Looks up the functions of `at`, `secret_from` and `[pools]` in the programs that come from the host, so that one
/// that is missing or inlined is refused before the run.
fn resolve_functions(scenario: &mut Scenario) -> Result<()> {
    for step in &mut scenario.script.steps {
        let Action::Exec(exec) = &mut step.action else {
            continue;
        };
        let code = scenario.guest.contents_of(&exec.host_code);
        // For a script, the functions are those of the interpreter, which only the guest has.
        if code.first().is_some_and(|it| it.starts_with(b"\x7fELF")) {
            for (function, _) in &mut exec.returns {
                *function = linger_introspection::resolve_function(&code, function)
                    .map_err(|problem| Error::BadInput(problem.to_string()))?;
            }
            let births = exec.births.iter_mut().map(|it| &mut it.moment.symbol);
            for function in births.chain(scenario.script.pools.iter_mut().map(|it| &mut it.name)) {
                let found = linger_introspection::find_function(&code, function);
                if let Some(full_name) = found.map_err(Error::BadInput)? {
                    *function = full_name;
                }
            }
        }
    }
    Ok(())
}
