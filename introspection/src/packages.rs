//! Finds the Debian package that a file of the guest belongs to.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use linger_records::CodeFile;

use crate::Disk;
use crate::ext4::Ext4;

const LISTS: &str = "/var/lib/dpkg/info";
const MAX_LIST_BYTES: u64 = 16 << 20;

struct Image(File);

impl Disk for Image {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> bool {
        self.0.read_exact_at(buffer, offset).is_ok()
    }
}

/// Sets the package of each file that dpkg lists in the image `root_disk`.
pub fn find_packages(root_disk: &Path, mut files: Vec<&mut CodeFile>) {
    let Some(filesystem) = File::open(root_disk).ok().map(Image).and_then(Ext4::open) else {
        return;
    };
    for (name, number) in filesystem.list(LISTS) {
        if files.is_empty() {
            return;
        }
        let Some(package) = name.strip_suffix(".list") else {
            continue;
        };
        let list = (filesystem.contents(number, MAX_LIST_BYTES)).unwrap_or_default();
        files.retain_mut(|file| {
            let line = format!("\n{}\n", file.path);
            if memchr::memmem::find(&list, line.as_bytes()).is_some() {
                file.package = package.split(':').next().map(str::to_owned);
            }
            file.package.is_none()
        });
    }
}
