//! Finds the Debian package that a file of the guest belongs to.

use std::fs::{self, File};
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

/// Sets the package of each file that dpkg lists in the image `root_disk`, or that is in one of the
/// lists in the host's folder `more_lists`.
pub fn find_packages(root_disk: &Path, more_lists: Option<&Path>, mut files: Vec<&mut CodeFile>) {
    let Some(filesystem) = File::open(root_disk).ok().map(Image).and_then(Ext4::open) else {
        return;
    };
    let of_host = more_lists
        .into_iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten();
    let of_host = of_host.filter_map(|it| {
        Some((
            it.file_name().into_string().ok()?,
            fs::read(it.path()).ok()?,
        ))
    });
    let of_image = (filesystem.list(LISTS).into_iter())
        .filter(|(name, _)| name.ends_with(".list"))
        .filter_map(|(name, number)| Some((name, filesystem.contents(number, MAX_LIST_BYTES)?)));
    for (name, list) in of_host.chain(of_image) {
        if files.is_empty() {
            return;
        }
        let package = name.trim_end_matches(".list");
        files.retain_mut(|file| {
            let line = format!("\n{}\n", file.path);
            if memchr::memmem::find(&list, line.as_bytes()).is_some() {
                file.package = package.split(':').next().map(str::to_owned);
            }
            file.package.is_none()
        });
    }
}
