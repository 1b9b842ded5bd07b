//! The `[guest]` table.

use std::collections::BTreeSet;
use std::path::Path;

use crate::error::Parsed;
use crate::fields::{Field, Table};
use crate::folder::{Folder, GuestFile};
use crate::kernel::Kernel;
use crate::layer::Layer;
use crate::limits;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guest {
    pub packages: Vec<String>,
    pub files: Vec<GuestFile>,
    pub memory_mib: u32,
    /// Zero means that the guest has no swap.
    pub swap_mib: u32,
    /// Zero means that the guest has no scratch disk.
    pub scratch_disk_mib: u32,
    pub kernel: Kernel,
    /// Arguments to add to the kernel's command line.
    pub append: String,
    pub layers: BTreeSet<Layer>,
}

impl Default for Guest {
    fn default() -> Self {
        Self {
            packages: Vec::new(),
            files: Vec::new(),
            memory_mib: 256,
            swap_mib: 0,
            scratch_disk_mib: 0,
            kernel: Kernel::Debian,
            append: String::new(),
            layers: BTreeSet::new(),
        }
    }
}

pub(crate) const KEYS: &[&str] = &[
    "packages",
    "files",
    "memory_mib",
    "swap_mib",
    "scratch_disk_mib",
    "kernel",
    "append",
    "layers",
];

pub(crate) fn read(table: &Table, folder: &Folder) -> Parsed<Guest> {
    table.allow_only(KEYS)?;
    let mut guest = Guest::default();
    for field in table.fields() {
        match field.key {
            "packages" => guest.packages = field.list(package)?,
            "files" => guest.files = files(field, folder)?,
            "memory_mib" => {
                guest.memory_mib = field.integer(limits::MIN_MEMORY_MIB..=limits::MAX_MEMORY_MIB)?
            }
            "swap_mib" => guest.swap_mib = field.integer(0..=limits::DISK_MIB)?,
            "scratch_disk_mib" => guest.scratch_disk_mib = field.integer(0..=limits::DISK_MIB)?,
            "kernel" => guest.kernel = Kernel::read(field, folder)?,
            "layers" => guest.layers.extend(field.list(Layer::read)?),
            "append" => {
                let arguments = field.string()?;
                guest
                    .append(arguments)
                    .map_err(|why| field.bad_value(why))?
            }
            key => unreachable!("`{key}` is not among the keys"),
        }
    }
    Ok(guest)
}

impl Guest {
    /// Returns the contents of the files that are copied to these paths in the guest.
    pub fn contents_of(&self, paths: &[String]) -> Vec<&[u8]> {
        let find = |path: &String| self.files.iter().find(|it| it.path == Path::new(path));
        paths
            .iter()
            .filter_map(find)
            .map(|it| &it.contents[..])
            .collect()
    }

    pub(crate) fn append(&mut self, arguments: &str) -> Result<(), String> {
        // Linux allows 2048 bytes, and linger's own arguments need part of that.
        const LIMIT: usize = 1024;
        if arguments.contains(char::is_control) {
            return Err("kernel arguments cannot hold control characters".into());
        }
        self.append = format!("{} {arguments}", self.append).trim().to_owned();
        if self.append.len() > LIMIT {
            return Err(format!("kernel arguments are limited to {LIMIT} bytes"));
        }
        Ok(())
    }
}

/// Reads a package's name, which must follow Debian's policy. That also keeps apt from mistaking
/// the name for an option.
pub(crate) fn package(field: Field) -> Parsed<String> {
    let name = field.string()?;
    let alphanumeric = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    let rest = |letter: char| alphanumeric(letter) || "+-.".contains(letter);
    if name.len() < 2 || !name.starts_with(alphanumeric) || !name.chars().all(rest) {
        return Err(field
            .bad_value(format!("`{name}` is not the name of a Debian package"))
            .help("give each name separately; a name has only lower-case letters, digits, `+`, `-` and `.`"));
    }
    Ok(name.to_owned())
}

fn files(field: Field, folder: &Folder) -> Parsed<Vec<GuestFile>> {
    let path = Path::new(field.nonblank_string()?);
    folder.tree(path).map_err(|cause| {
        let path = folder.locate(path);
        field
            .bad_value(format!(
                "cannot read the folder {}: {cause}",
                path.display()
            ))
            .help("`files` names a folder, relative to the scenario's file")
    })
}
