//! Which kernel a guest boots.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::error::{Parsed, suggest};
use crate::fields::Field;
use crate::folder::Folder;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kernel {
    Debian,
    Stock,
    Secure,
    /// A source tree, a `.deb` or a bzImage.
    Path(PathBuf),
}

impl Kernel {
    /// Each built-in kernel, with its name and its description.
    pub const BUILT_IN: [(Self, &str, &str); 3] = [
        (Self::Debian, "debian", "Debian 13's own kernel"),
        (
            Self::Stock,
            "stock",
            "Linux 6.12, compiled with a small configuration and with DWARF",
        ),
        (
            Self::Secure,
            "secure",
            "The `stock` kernel with the patches for secure deallocation, Kefence and shreds",
        ),
    ];

    /// Returns the name or the path, as `--kernel` takes it.
    pub fn name(&self) -> String {
        match self {
            Self::Path(path) => path.display().to_string(),
            _ => {
                let named = Self::BUILT_IN.into_iter().find(|(it, ..)| it == self);
                named.map_or("", |(_, name, _)| name).to_owned()
            }
        }
    }

    fn built_in(name: &str) -> Option<Self> {
        let named = Self::BUILT_IN.into_iter().find(|(_, it, _)| *it == name);
        named.map(|(kernel, ..)| kernel)
    }

    /// If `name` is not a built-in kernel, it is a relative path, which `locate` resolves.
    fn parse(name: &str, locate: impl Fn(&Path) -> PathBuf) -> Result<Self, String> {
        let path = locate(name.as_ref());
        match Self::built_in(name) {
            Some(kernel) => Ok(kernel),
            None if !name.is_empty() && path.exists() => Ok(Self::Path(path)),
            None if name.contains(['/', '.']) => {
                Err(format!("there is no file or folder {}", path.display()))
            }
            None => Err(unknown(name) + " (or give a path)"),
        }
    }

    pub(crate) fn read(field: Field, folder: &Folder) -> Parsed<Self> {
        Self::parse(field.string()?, |path| folder.locate(path)).map_err(|it| field.bad_value(it))
    }

    pub(crate) fn read_built_in(field: Field) -> Parsed<Self> {
        let name = field.string()?;
        Self::built_in(name).ok_or_else(|| field.bad_value(unknown(name)))
    }
}

fn unknown(name: &str) -> String {
    let names = Kernel::BUILT_IN.map(|(_, name, _)| name);
    format!("unknown kernel `{name}`; {}", suggest(name, &names))
}

impl FromStr for Kernel {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::parse(name, Path::to_owned)
    }
}
