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
    Newest,
    StockNewest,
    SecureNewest,
    /// Debian's latest kernel whose version starts with these numbers, such as `6.1` or `6.18.15`.
    DebianVersion(String),
    /// A source tree, a `.deb` or a bzImage.
    Path(PathBuf),
}

/// With a version after it, this names one of Debian's kernels.
const VERSION_PREFIX: &str = "debian-";

impl Kernel {
    /// Each built-in kernel, with its name and its description.
    pub const BUILT_IN: [(Self, &str, &str); 6] = [
        (Self::Debian, "debian", "Debian 13's own kernel"),
        (
            Self::Stock,
            "stock",
            "Linux 6.12, compiled with a small configuration and with DWARF",
        ),
        (
            Self::Secure,
            "secure",
            "The `stock` kernel with the patches for secure deallocation, Kefence, shreds and the wiping of keys",
        ),
        (
            Self::Newest,
            "newest",
            "The newest kernel that Debian backports to 13; `debian-6.1` and the like name its others",
        ),
        (
            Self::StockNewest,
            "stock-newest",
            "`stock`, compiled from the source of `newest`",
        ),
        (
            Self::SecureNewest,
            "secure-newest",
            "`secure`, compiled from the source of `newest`",
        ),
    ];

    /// Returns the name or the path, as `--kernel` takes it.
    pub fn name(&self) -> String {
        match self {
            Self::Path(path) => path.display().to_string(),
            Self::DebianVersion(version) => format!("{VERSION_PREFIX}{version}"),
            _ => {
                let named = Self::BUILT_IN.into_iter().find(|(it, ..)| it == self);
                named.map_or("", |(_, name, _)| name).to_owned()
            }
        }
    }

    /// Whether a check that is meant for the kernel `wanted` is judged on this one. `debian`,
    /// `stock` and `secure` also stand for the other versions of their kind.
    pub fn counts_as(&self, wanted: &Self) -> bool {
        self == wanted
            || matches!(
                (self, wanted),
                (Self::Newest | Self::DebianVersion(_), Self::Debian)
                    | (Self::StockNewest, Self::Stock)
                    | (Self::SecureNewest, Self::Secure)
            )
    }

    fn debian_version(name: &str) -> Option<Self> {
        let version = name.strip_prefix(VERSION_PREFIX)?;
        let is_number = |it: &str| !it.is_empty() && it.bytes().all(|it| it.is_ascii_digit());
        (version.contains('.') && version.split('.').all(is_number))
            .then(|| Self::DebianVersion(version.to_owned()))
    }

    fn built_in(name: &str) -> Option<Self> {
        let named = Self::BUILT_IN.into_iter().find(|(_, it, _)| *it == name);
        named.map(|(kernel, ..)| kernel)
    }

    /// If `name` is not a built-in kernel, it is a relative path, which `locate` resolves.
    fn parse(name: &str, locate: impl Fn(&Path) -> PathBuf) -> Result<Self, String> {
        let path = locate(name.as_ref());
        let by_version = || Self::debian_version(name).filter(|_| !path.exists());
        match Self::built_in(name).or_else(by_version) {
            Some(kernel) => Ok(kernel),
            None if !path.exists()
                && Self::debian_version(&format!("{VERSION_PREFIX}{name}")).is_some() =>
            {
                Err(format!(
                    "there is no file or folder {name}; Debian's kernel of that version is `{VERSION_PREFIX}{name}`"
                ))
            }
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
        let kernel = Self::built_in(name).or_else(|| Self::debian_version(name));
        kernel.ok_or_else(|| field.bad_value(unknown(name)))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_reads_back_and_counts_as_its_kind_only() {
        let parse = |name: &str| name.parse::<Kernel>().unwrap();
        for (name, kind) in [
            ("newest", "debian"),
            ("debian-6.1", "debian"),
            ("debian-6.18.15", "debian"),
            ("stock-newest", "stock"),
            ("secure-newest", "secure"),
        ] {
            assert_eq!(parse(name).name(), name);
            for other in ["debian", "stock", "secure"] {
                assert_eq!(parse(name).counts_as(&parse(other)), other == kind);
                assert!(!parse(other).counts_as(&parse(name)));
            }
        }
        assert!(
            "6.1"
                .parse::<Kernel>()
                .unwrap_err()
                .contains("`debian-6.1`")
        );
        for name in ["debian-", "debian-12", "debian-6.", "debian-6.x"] {
            assert!(name.parse::<Kernel>().is_err(), "{name}");
        }
    }
}
