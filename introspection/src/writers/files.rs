//! Reads a guest's file as its kernel would: from the page cache, or else from the root disk.

use crate::ext4::Ext4;
use crate::linux::Guest;
use crate::linux::fs::{CachedDisk, Filesystem};
use crate::machine::PAGE_SIZE;
use crate::{Disk, VirtAddr};

/// The disk is read in steps of ext4's smallest block size.
const STEP: usize = 1024;

#[derive(Clone, Copy)]
pub struct Files<'a> {
    pub guest: Guest<'a>,
    pub root_disk: &'a dyn Disk,
    pub max_size: u64,
}

impl Files<'_> {
    fn filesystem(&self) -> Option<Ext4<CachedDisk<'_>>> {
        Ext4::open(CachedDisk::new(self.guest, self.root_disk))
    }

    pub fn read_inode(&self, inode: VirtAddr) -> Option<Vec<u8>> {
        self.read(Some(inode), self.number_on_root_disk(inode)?)
    }

    fn number_on_root_disk(&self, inode: VirtAddr) -> Option<Option<u32>> {
        Some(match self.guest.filesystem(inode)? {
            Filesystem::Root => self.guest.inode_number(inode)?.try_into().ok(),
            _ => None,
        })
    }

    /// Reads bytes that lie within one page of a file.
    pub fn read_part(&self, inode: VirtAddr, offset: u64, buffer: &mut [u8]) -> Option<()> {
        self.guest.read_cached(inode, offset, buffer).or_else(|| {
            let filesystem = self.filesystem()?;
            let on_disk = filesystem.inode(self.number_on_root_disk(inode)??)?;
            self.root_disk
                .read(filesystem.locate(&on_disk, offset)?, buffer)
                .then_some(())
        })
    }

    /// Reads a file by its path, which must be on the root filesystem.
    pub fn read_path(&self, path: &str) -> Option<Vec<u8>> {
        let number = self.filesystem()?.find(path)?;
        self.read(self.guest.root_inode(number.into()), Some(number))
    }

    /// Where a byte of a file lies on the root disk. The inner option is `None` in a hole.
    pub fn locate(&self, inode: VirtAddr, offset: u64) -> Option<Option<u64>> {
        let filesystem = self.filesystem()?;
        let inode = filesystem.inode(self.guest.inode_number(inode)?.try_into().ok()?)?;
        Some(filesystem.locate(&inode, offset))
    }

    pub fn has_path(&self, path: &str) -> bool {
        self.filesystem().is_some_and(|it| it.find(path).is_some())
    }

    /// Reads each page from the page cache or else from the disk. A page that is in neither reads
    /// as zeros, like a hole.
    fn read(&self, in_memory: Option<VirtAddr>, number: Option<u32>) -> Option<Vec<u8>> {
        let filesystem = self.filesystem();
        let on_disk = filesystem
            .as_ref()
            .and_then(|fs| Some((fs, fs.inode(number?)?)));
        let size = match in_memory {
            Some(inode) => self.guest.get(inode, "inode.i_size")?,
            None => on_disk.as_ref()?.1.size,
        };
        let mut bytes = vec![0; (size <= self.max_size).then_some(size as usize)?];
        for (start, page) in (0..)
            .step_by(PAGE_SIZE as usize)
            .zip(bytes.chunks_mut(PAGE_SIZE as usize))
        {
            let cached = in_memory.and_then(|inode| self.guest.read_cached(inode, start, page));
            let (None, Some((filesystem, inode))) = (cached, &on_disk) else {
                continue;
            };
            for (offset, part) in (start..).step_by(STEP).zip(page.chunks_mut(STEP)) {
                if let Some(position) = filesystem.locate(inode, offset) {
                    self.root_disk.read(position, part).then_some(())?;
                }
            }
        }
        Some(bytes)
    }
}
