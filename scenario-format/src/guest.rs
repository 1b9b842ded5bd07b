//! The `[guest]` table.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use linger_container_images::Image;

use crate::error::{Mistake, Parsed};
use crate::fields::{Field, Table};
use crate::folder::{Fidelity, Folder, GuestFile};
use crate::kernel::Kernel;
use crate::launch::WORKING_FOLDER;
use crate::layer::Layer;
use crate::limits;
use crate::machine::{CpuModel, DiskModel, Machine, NicModel};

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
    /// If set, this takes the place of Debian.
    pub image: Option<Image>,
    pub init: Init,
    pub machine: Machine,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Init {
    Busybox,
    Systemd,
}

impl Init {
    pub fn name(self) -> &'static str {
        match self {
            Self::Busybox => "busybox",
            Self::Systemd => "systemd",
        }
    }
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
            image: None,
            init: Init::Busybox,
            machine: Machine::default(),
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
    "preserve",
    "image",
    "init",
    "cpus",
    "cpu",
    "disk",
    "nic",
];

pub(crate) fn read(table: &Table, folder: &Folder) -> Parsed<Guest> {
    table.allow_only(KEYS)?;
    let mut guest = Guest::default();
    for field in table.fields() {
        match field.key {
            "packages" => guest.packages = field.list(package)?,
            "files" => guest.files = files(field, folder, Fidelity::asked_for(table)?)?,
            "preserve" => drop(table.required("files", r#"files = "files""#)?),
            "image" => guest.image = Some(image(field, folder)?),
            "init" => guest.init = field.choice(&[Init::Busybox, Init::Systemd], Init::name)?,
            "cpus" => guest.machine.cpus = field.integer(1..=limits::CPUS)?,
            "cpu" => guest.machine.cpu = CpuModel::read(field)?,
            "disk" => guest.machine.disk = DiskModel::read(field)?,
            "nic" => guest.machine.nic = NicModel::read(field)?,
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
    if guest.image.is_some() {
        if let Some(field) = table.get("packages").filter(|_| !guest.packages.is_empty()) {
            return Err(no_packages_in_image(field));
        } else if let Some(field) = table.get("init").filter(|_| guest.init == Init::Systemd) {
            return Err(field
                .bad_key("Debian's systemd cannot be the init of an image")
                .help("leave `init` out, and start the image's entry point with: { run = \"linger-start &\" }"));
        }
    }
    Ok(guest)
}

pub(crate) fn no_packages_in_image(field: Field) -> Mistake {
    let message = "Debian's packages cannot be installed in an image";
    (field.bad_key(message)).help("install the package when you build the image")
}

fn image(field: Field, folder: &Folder) -> Parsed<Image> {
    let path = folder.locate(field.nonblank_string()?);
    Image::open(&path).map_err(|cause| {
        let mistake = field.bad_value(format!("cannot use the image {}: {cause}", path.display()));
        match cause.kind() {
            io::ErrorKind::NotFound => mistake.help("linger asks no registry or daemon; write the image to a file first, as in: docker save -o image.tar NAME"),
            _ => mistake,
        }
    })
}

impl Guest {
    /// The folder in which the program of an `exec` step starts.
    pub fn working_folder(&self) -> &Path {
        let of_image = self.image.as_ref().map(|it| &*it.working_folder);
        of_image.unwrap_or(WORKING_FOLDER).as_ref()
    }

    /// Refuses a layer that cannot work in this guest.
    pub(crate) fn check_layers(&self) -> Result<(), String> {
        if self.machine.cpu == CpuModel::Sse2 && self.layers.contains(&Layer::Shreds) {
            return Err(
                "the layer `shreds` needs protection keys, which the CPU model `sse2` lacks".into(),
            );
        }
        let unfit = self
            .layers
            .iter()
            .find(|it| self.image.is_some() && **it != Layer::Heap);
        unfit.map_or(Ok(()), |layer| {
            Err(format!(
                "the layer `{}` needs Debian's packages, so it cannot go with an image",
                layer.name()
            ))
        })
    }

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

fn files(field: Field, folder: &Folder, fidelity: Fidelity) -> Parsed<Vec<GuestFile>> {
    let path = Path::new(field.nonblank_string()?);
    folder.tree(path, fidelity).map_err(|cause| {
        let path = folder.locate(path);
        field
            .bad_value(format!(
                "cannot read the folder {}: {cause}",
                path.display()
            ))
            .help("`files` names a folder, relative to the scenario's file")
    })
}
