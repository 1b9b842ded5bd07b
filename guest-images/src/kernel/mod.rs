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
mod compile;
mod config;
mod debian;
mod image;
mod module;
mod patches;
mod requirements;
mod source;
mod tree;

use std::path::{Path, PathBuf};

use linger_build_cache::{Cache, Error, Result, files};

pub use debian::DebianKernel;
pub use patches::series;
pub use source::{Linux, stock_tree};

use crate::GuestFile;

/// The packages that the host needs to compile a kernel, besides [`crate::HOST_PACKAGES`].
pub const KERNEL_HOST_PACKAGES: [&str; 11] = [
    "bc",
    "bison",
    "flex",
    "kmod",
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
    /// The user's patches, in the order in which they are applied.
    pub patches: Vec<PathBuf>,
    pub config_fragments: Vec<PathBuf>,
    /// The folders of out-of-tree modules. Each has a `Kbuild` or a `Makefile`.
    pub modules: Vec<PathBuf>,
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
        let files = (self.vmlinux.iter().chain(&self.patches)).chain(&self.config_fragments);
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
        let changes = [&self.patches, &self.config_fragments, &self.modules];
        if !self.is_compiled() && changes.iter().any(|paths| !paths.is_empty()) {
            return refuse(
                "--patch, --kernel-config and --module need a kernel that linger compiles; \
                 give --kernel stock, secure or a source tree"
                    .into(),
            );
        }
        if self.vmlinux.is_some() && source.is_none_or(|path| path.is_dir()) {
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
    /// The modules that linger compiled, as files for the guest.
    pub files: Vec<GuestFile>,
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
        let boot_modules = files::read_text(&folder.join("boot-modules"))?;
        let mut kernel = Self {
            version: files::read_text(&folder.join("version"))?,
            boot_modules: boot_modules.lines().map(str::to_owned).collect(),
            files: Vec::new(),
            folder,
        };
        if spec.is_compiled() {
            kernel.files = module::for_guest(cache, &kernel, &spec.modules)?;
        }
        Ok(kernel)
    }

    pub fn image(&self) -> PathBuf {
        self.folder.join("bzImage")
    }

    pub fn vmlinux(&self) -> PathBuf {
        self.folder.join("vmlinux")
    }

    pub fn modules(&self) -> PathBuf {
        self.folder.join("modules")
    }

    pub fn has_secure_deallocation(&self) -> bool {
        self.folder.join("secure").exists()
    }
}
