//! Builds kernels. Wherever a kernel comes from, it becomes a cache entry with this layout:
//!
//! | Path | Holds |
//! |---|---|
//! | `bzImage`, `vmlinux` | The image that is booted, and the ELF file that introspection reads. |
//! | `version` | What `uname -r` prints. |
//! | `boot-modules` | The names of the drivers that the initramfs must load. |
//! | `modules/` | The kernel's `lib/modules/VERSION`, if it has one. |
//! | `headers/` | The files that a module is built against, if linger compiled the kernel. |
//! | `secure` | An empty file that exists if the kernel has the secure deallocation series. |

mod binary;
mod companions;
mod compile;
mod config;
mod debian;
mod dotconfig;
mod features;
mod image;
mod module;
pub(crate) mod module_disk;
mod patches;
mod requirements;
mod source;
mod tree;

use std::path::{self, Path, PathBuf};

use linger_build_cache::{Cache, Error, IoContext, Key, Result, files};

pub use debian::DebianKernel;
pub use features::Feature;
pub use patches::series;
pub use source::{Linux, stock_tree};

use crate::GuestFile;

/// The packages that the host needs to compile a kernel, besides [`crate::HOST_PACKAGES`].
pub const KERNEL_HOST_PACKAGES: [&str; 10] = [
    "bc",
    "bison",
    "flex",
    "libelf-dev",
    "make",
    "pahole",
    "patch",
    "pkg-config",
    "python3",
    "zlib1g-dev",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KernelSource {
    /// One of Debian's binary kernels.
    Debian(DebianKernel),
    /// Debian's source, compiled with linger's configuration.
    Stock(Linux),
    /// The same source with linger's kernel defences.
    Secure(Linux),
    /// A source tree, a `.deb` or a bzImage.
    Path(PathBuf),
}

impl Default for KernelSource {
    fn default() -> Self {
        Self::Debian(DebianKernel::Stable)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KernelSpec {
    pub source: KernelSource,
    /// The same kernel with its debug information, if `source` is a bzImage or a `.deb`.
    pub vmlinux: Option<PathBuf>,
    /// Whether one of Debian's binary kernels gets the DWARF of its `-dbg` package.
    pub wants_lines: bool,
    /// The user's whole configuration, which replaces linger's.
    pub dotconfig: Option<PathBuf>,
    /// The user's patches, in the order in which they are applied.
    pub patches: Vec<PathBuf>,
    pub config_fragments: Vec<PathBuf>,
    /// The folders of out-of-tree modules. Each has a `Kbuild` or a `Makefile`.
    pub modules: Vec<PathBuf>,
    /// Whether to make a file with the symbols of the kernel's modules, one on each line.
    pub lists_module_symbols: bool,
    /// Whether the guest's init is systemd, for which a compiled kernel gets more options.
    pub runs_systemd: bool,
    pub features: Vec<Feature>,
}

impl KernelSpec {
    pub fn is_compiled(&self) -> bool {
        match &self.source {
            KernelSource::Debian(_) => false,
            KernelSource::Stock(_) | KernelSource::Secure(_) => true,
            KernelSource::Path(path) => path.is_dir(),
        }
    }

    /// Reports the mistakes in the input that can be found without building anything.
    pub fn check(&self) -> Result<()> {
        let refuse = |message: String| Err(Error::BadInput(message));
        let source = match &self.source {
            KernelSource::Path(path) => Some(path),
            _ => None,
        };
        let files = (self
            .vmlinux
            .iter()
            .chain(&self.dotconfig)
            .chain(&self.patches))
        .chain(&self.config_fragments);
        for path in files.clone().chain(source).chain(&self.modules) {
            if let Err(cause) = path.metadata() {
                return refuse(format!("cannot read {}: {cause}", path.display()));
            }
        }
        if let Some(path) = files.clone().find(|path| !path.is_file()) {
            return refuse(format!("{} is not a file", path.display()));
        }
        if let Some(tree) = source.filter(|path| path.is_dir() && !source::is_linux(path)) {
            let tree = tree.display();
            return refuse(format!("{tree} is not the top of a Linux source tree"));
        }
        let has_makefile =
            |folder: &Path| ["Kbuild", "Makefile"].map(|it| folder.join(it).is_file());
        if let Some(folder) = (self.modules.iter()).find(|it| has_makefile(it) == [false; 2]) {
            let folder = folder.display();
            return refuse(format!(
                "{folder} has no Kbuild or Makefile; give --module the folder of a kernel module"
            ));
        }
        let is_changed = !self.patches.is_empty()
            || !self.config_fragments.is_empty()
            || self.dotconfig.is_some();
        if is_changed && !self.is_compiled() {
            return refuse(
                "--patch, --kernel-config and --kernel-dotconfig need a kernel that linger compiles; \
                 give --kernel stock, secure or a source tree"
                    .into(),
            );
        }
        let is_users_binary = source.is_some() && !self.is_compiled();
        if is_users_binary && !self.modules.is_empty() {
            return refuse(
                "--module needs the kernel's headers, which a bzImage or a .deb does not have; \
                 give --kernel a source tree or a built-in kernel"
                    .into(),
            );
        }
        if is_users_binary && self.wants_lines {
            return refuse(
                "--kernel-lines is for Debian's kernels; a bzImage or a .deb gets its lines from --vmlinux".into(),
            );
        }
        self.dotconfig.as_deref().map(dotconfig::read).transpose()?;
        if self.vmlinux.is_some() && !is_users_binary {
            return refuse("--vmlinux goes with a --kernel that is a bzImage or a .deb".into());
        }
        self.config_fragments
            .iter()
            .try_for_each(|it| config::Fragment::read(it).map(drop))
    }
}

pub(crate) struct Kernel {
    folder: PathBuf,
    pub version: String,
    pub boot_modules: Vec<String>,
    pub vmlinux: PathBuf,
    /// The files that the guest gets with this kernel, such as the user's modules.
    pub files: Vec<GuestFile>,
    /// The folders that may hold modules with DWARF, the most particular first.
    pub module_folders: Vec<PathBuf>,
}

impl Kernel {
    pub fn build(cache: &Cache, spec: &KernelSpec) -> Result<Self> {
        spec.check()?;
        let folder = match &spec.source {
            KernelSource::Debian(which) => debian::fetch(cache, which)?,
            KernelSource::Path(path) if !spec.is_compiled() => {
                binary::from_file(cache, path, spec.vmlinux.as_deref())?
            }
            _ => compile::kernel(cache, spec)?,
        };
        if spec.runs_systemd && !spec.is_compiled() && matches!(spec.source, KernelSource::Path(_))
        {
            requirements::check_for_systemd(&folder)?;
        }
        let boot_modules = files::read_text(&folder.join("boot-modules"))?;
        let mut kernel = Self {
            version: files::read_text(&folder.join("version"))?,
            boot_modules: boot_modules.lines().map(str::to_owned).collect(),
            vmlinux: folder.join("vmlinux"),
            files: Vec::new(),
            module_folders: Vec::new(),
            folder,
        };
        (kernel.boot_modules).extend(features::drivers_for(&spec.features, &kernel.folder)?);
        for source in &spec.modules {
            let built = module::build(cache, &kernel, source)?;
            module::add_files(&built, &mut kernel.files)?;
            kernel.module_folders.push(built);
        }
        if spec.wants_lines && !spec.is_compiled() {
            let debug_files = companions::debug_files(cache, &kernel)?;
            kernel.vmlinux = debug_files.join("vmlinux");
            kernel.module_folders.push(debug_files);
        }
        // A vmlinux that is still in its build folder has the modules beside it.
        if let Some(path) = &spec.vmlinux {
            let path = path::absolute(path).cannot("find", path)?;
            kernel
                .module_folders
                .extend(path.parent().map(Path::to_owned));
        }
        if !matches!(spec.source, KernelSource::Debian(_)) {
            kernel.module_folders.push(kernel.modules());
        }
        Ok(kernel)
    }

    /// The key of an artefact that fits only this kernel. It stays the same if the cache moves.
    pub fn key_for(&self, cache: &Cache, kind: &'static str) -> Key {
        let key = Key::new(kind, &self.version).inputs(cache.id_of(&self.folder));
        key.inputs(cache.edition_of(&self.folder))
    }

    pub fn dotconfig_changes(&self, spec: &KernelSpec) -> Result<Vec<String>> {
        let Some(path) = &spec.dotconfig else {
            return Ok(Vec::new());
        };
        let built = config::Fragment::read(&self.folder.join("headers/.config"))?;
        Ok(dotconfig::changes(&dotconfig::read(path)?, &built))
    }

    pub fn image(&self) -> PathBuf {
        self.folder.join("bzImage")
    }

    pub fn modules(&self) -> PathBuf {
        self.folder.join("modules")
    }

    pub fn has_secure_deallocation(&self) -> bool {
        self.folder.join("secure").exists()
    }
}
