//! A stopped machine in a folder, which can be examined later without an emulator.
//!
//! The folder holds the guest's RAM and so its secrets. It refers to the kernel and the disk
//! image by their paths, and is not meant to outlive them.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::machine::PAGE_SIZE;
use crate::{CpuState, Disk, Inspector, Kernel, Survey};

const RAM: &str = "ram";
const DESCRIPTION: &str = "description";

/// Everything about a saved machine except the contents of its RAM.
#[derive(Serialize, Deserialize)]
pub struct MachineDescription {
    pub cpu: CpuState,
    pub vmlinux: PathBuf,
    pub root_image: PathBuf,
    /// The ranges that the guest has written over that image, each as an offset and its bytes.
    pub root_writes: Vec<(u64, Vec<u8>)>,
}

pub struct SavedMachine {
    pub kernel: Arc<Kernel>,
    /// The contents of RAM, indexed by physical address.
    pub ram: Vec<u8>,
    pub cpu: CpuState,
    pub root_disk: SavedDisk,
}

impl SavedMachine {
    /// Raise this when the folder's layout, [`MachineDescription`] or [`CpuState`] changes, so that
    /// cached machines are made again.
    pub const FORMAT: u32 = 2;

    /// Writes a machine to `folder`. `banks` are the ranges of RAM, each with its physical address.
    pub fn save<'a>(
        folder: &Path,
        description: &MachineDescription,
        banks: impl IntoIterator<Item = (u64, &'a [u8])>,
    ) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let ram = File::create(folder.join(RAM))?;
        for (start, bytes) in banks.into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
            ram.set_len(start + bytes.len() as u64)?;
            let addresses = (start..).step_by(PAGE_SIZE as usize);
            // Pages of zeros stay holes in the file, and take no room.
            for (page, address) in bytes.chunks(PAGE_SIZE as usize).zip(addresses) {
                if page.iter().any(|&byte| byte != 0) {
                    ram.write_all_at(page, address)?;
                }
            }
        }
        let description = postcard::to_stdvec(description).map_err(io::Error::other)?;
        fs::write(folder.join(DESCRIPTION), description)
    }

    pub fn open(folder: &Path) -> io::Result<Self> {
        let description: MachineDescription =
            postcard::from_bytes(&fs::read(folder.join(DESCRIPTION))?).map_err(io::Error::other)?;
        let kernel = Kernel::load(&fs::read(description.vmlinux)?).map_err(io::Error::other)?;
        Ok(Self {
            kernel: Arc::new(kernel),
            ram: fs::read(folder.join(RAM))?,
            cpu: description.cpu,
            root_disk: SavedDisk {
                image: File::open(description.root_image)?,
                writes: description.root_writes,
            },
        })
    }

    pub fn survey(&self) -> Survey<'_> {
        Survey::new(&self.kernel, &self.ram, &self.cpu, Some(&self.root_disk))
    }

    pub fn inspector(&self) -> Inspector<'_> {
        Inspector::new(&self.kernel, &self.ram, self.cpu)
    }
}

/// A disk image with the guest's writes laid over it.
pub struct SavedDisk {
    image: File,
    writes: Vec<(u64, Vec<u8>)>,
}

impl Disk for SavedDisk {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> bool {
        if self.image.read_exact_at(buffer, offset).is_err() {
            return false;
        }
        for (start, bytes) in &self.writes {
            let first = offset.max(*start);
            let end = (offset + buffer.len() as u64).min(start + bytes.len() as u64);
            if first < end {
                let written = &bytes[(first - start) as usize..(end - start) as usize];
                buffer[(first - offset) as usize..][..written.len()].copy_from_slice(written);
            }
        }
        true
    }
}
