//! Reads paths, open files and the page cache.

use super::{Guest, kernel_pointer};
use crate::machine::PAGE_SIZE;
use crate::{Disk, PhysAddr, VirtAddr};

const MAX_PATH_DEPTH: usize = 256;
const MAX_DESCRIPTORS: u64 = 1 << 16;
/// This is for a huge page with the smallest blocks.
const MAX_BLOCKS_IN_FOLIO: usize = (2 << 20) / 512;
const TMPFS_MAGIC: u64 = 0x0102_1994;
const BLOCK_DEVICE_MAGIC: u64 = 0x6264_6576;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filesystem {
    Root,
    Tmpfs,
    BlockDevice,
    Other,
}

impl Guest<'_> {
    pub fn file_inode(&self, file: VirtAddr) -> Option<VirtAddr> {
        self.pointer(file, "file.f_inode")
    }

    pub fn inode_number(&self, inode: VirtAddr) -> Option<u64> {
        self.get(inode, "inode.i_ino")
    }

    /// The inode that owns an `address_space`, provided that the inode points back at it.
    pub fn mapping_inode(&self, mapping: VirtAddr) -> Option<VirtAddr> {
        let inode = self.pointer(mapping, "address_space.host")?;
        (self.pointer(inode, "inode.i_mapping")? == mapping).then_some(inode)
    }

    /// Whether an `address_space` caches a block device, or a file on one.
    pub fn is_on_disk(&self, mapping: VirtAddr) -> bool {
        let superblock =
            (self.mapping_inode(mapping)).and_then(|it| self.pointer(it, "inode.i_sb"));
        superblock.is_some_and(|it| {
            self.pointer(it, "super_block.s_bdev").is_some()
                || self.get(it, "super_block.s_magic") == Some(BLOCK_DEVICE_MAGIC)
        })
    }

    pub fn is_deleted(&self, inode: VirtAddr) -> bool {
        self.get(inode, "inode.i_nlink") == Some(0)
    }

    fn root_dentry(&self) -> Option<VirtAddr> {
        let fs = self.pointer(self.init_process()?, "task_struct.fs")?;
        self.pointer(fs, "fs_struct.root.dentry")
    }

    fn root_superblock(&self) -> Option<VirtAddr> {
        self.pointer(self.root_dentry()?, "dentry.d_sb")
    }

    /// The page cache of the root disk itself, which holds its metadata and its journal.
    pub fn root_device_mapping(&self) -> Option<VirtAddr> {
        let device = self.pointer(self.root_superblock()?, "super_block.s_bdev")?;
        let inode = self.container(device, "bdev_inode.bdev")?;
        self.pointer(inode, "bdev_inode.vfs_inode.i_mapping")
    }

    pub fn filesystem(&self, inode: VirtAddr) -> Option<Filesystem> {
        let superblock = self.pointer(inode, "inode.i_sb")?;
        Some(match self.get(superblock, "super_block.s_magic")? {
            TMPFS_MAGIC => Filesystem::Tmpfs,
            BLOCK_DEVICE_MAGIC => Filesystem::BlockDevice,
            _ if Some(superblock) == self.root_superblock() => Filesystem::Root,
            _ => Filesystem::Other,
        })
    }

    pub fn file_path(&self, file: VirtAddr) -> Option<String> {
        let mount = self.container(self.pointer(file, "file.f_path.mnt")?, "mount.mnt")?;
        self.path(mount, self.pointer(file, "file.f_path.dentry")?)
    }

    /// One of an inode's paths, if the kernel remembers any.
    pub fn inode_path(&self, inode: VirtAddr) -> Option<String> {
        if self.filesystem(inode)? == Filesystem::BlockDevice {
            let device = self.container(inode, "bdev_inode.vfs_inode")?;
            let disk = self.pointer(device, "bdev_inode.bdev.bd_disk")?;
            let name = self.string(self.member(disk, "gendisk.disk_name")?)?;
            return Some(format!("/dev/{name}"));
        }
        let alias = self.pointer(inode, "inode.i_dentry.first")?;
        let link = (self.kernel).either_field("dentry.d_u.d_alias", "dentry.d_alias");
        let dentry = self.container(alias, link)?;
        (self.pointer(dentry, "dentry.d_inode")? == inode).then_some(())?;
        let mut mounts = self.mounts(self.pointer(inode, "inode.i_sb")?)?.into_iter();
        mounts.find_map(|mount| self.path(mount, dentry))
    }

    /// The mounts of a filesystem, oldest first.
    fn mounts(&self, superblock: VirtAddr) -> Option<Vec<VirtAddr>> {
        let head = self.member(superblock, "super_block.s_mounts")?;
        if self.kernel.has_field("mount.mnt_instance") {
            return self.list(head, "mount.mnt_instance");
        }
        let mut mounts = self.linked(self.word(head)?, "mount.mnt_next_for_sb")?;
        mounts.reverse();
        Some(mounts)
    }

    /// The path of a dentry, relative to the root directory of process 1.
    fn path(&self, mut mount: VirtAddr, mut dentry: VirtAddr) -> Option<String> {
        let root = self.root_dentry();
        let name = |dentry| self.string(self.pointer(dentry, "dentry.d_name.name")?);
        let mut path = String::new();
        for _ in 0..MAX_PATH_DEPTH {
            let parent = self.pointer(dentry, "dentry.d_parent")?;
            let at_mount_root = dentry == self.pointer(mount, "mount.mnt.mnt_root")?;
            let parent_mount = self.pointer(mount, "mount.mnt_parent")?;
            if Some(dentry) == root || (at_mount_root && parent_mount == mount) {
                return Some(if path.is_empty() { "/".into() } else { path });
            } else if at_mount_root {
                dentry = self.pointer(mount, "mount.mnt_mountpoint")?;
                mount = parent_mount;
            } else if parent == dentry {
                // This file has no directory, like a memfd, or else it lies outside this mount.
                return path.is_empty().then_some(format!("/{}", name(dentry)?));
            } else {
                path = format!("/{}{path}", name(dentry)?);
                dentry = parent;
            }
        }
        None
    }

    fn descriptor_table(&self, task: VirtAddr) -> Option<(VirtAddr, u64)> {
        let table = self.pointer(self.pointer(task, "task_struct.files")?, "files_struct.fdt")?;
        let count = self.get(table, "fdtable.max_fds")?.min(MAX_DESCRIPTORS);
        Some((self.pointer(table, "fdtable.fd")?, count))
    }

    pub fn open_file(&self, task: VirtAddr, descriptor: u64) -> Option<VirtAddr> {
        let (files, count) = self.descriptor_table(task)?;
        (descriptor < count).then(|| self.follow(files + 8 * descriptor))?
    }

    pub fn open_files(&self, task: VirtAddr) -> impl Iterator<Item = VirtAddr> {
        let (files, count) = self.descriptor_table(task).unwrap_or_default();
        (0..count).filter_map(move |descriptor| self.follow(files + 8 * descriptor))
    }

    /// Returns the file's `private_data`, if its `f_op` points at the symbol `operations`.
    pub fn file_data(&self, file: VirtAddr, operations: &'static str) -> Option<VirtAddr> {
        self.points_at(file, "file.f_op", operations)
            .then(|| self.pointer(file, "file.private_data"))?
    }

    /// The root filesystem's inode of this number, if it is in memory.
    pub fn root_inode(&self, number: u64) -> Option<VirtAddr> {
        let head = self.member(self.root_superblock()?, "super_block.s_inodes")?;
        let mut inodes = self.list(head, "inode.i_sb_list")?.into_iter();
        inodes.find(|&inode| self.inode_number(inode) == Some(number))
    }

    /// The folio that caches the byte at `offset`, and that byte's physical address.
    fn cached(&self, mapping: VirtAddr, offset: u64) -> Option<(VirtAddr, PhysAddr)> {
        let pages = self.member(mapping, "address_space.i_pages")?;
        let entry = self.xarray_load(pages, offset / PAGE_SIZE)?;
        let head = kernel_pointer(entry).filter(|_| entry & 3 == 0)?;
        let folio = self.folio(self.page_start(head)?)?;
        let within = offset.checked_sub(self.offset_in_mapping(folio, folio.start)?)?;
        let agrees = within < folio.size && self.pointer(head, "folio.mapping")? == mapping;
        agrees.then_some((head, folio.start + within))
    }

    /// Reads from one page of a file, if the page cache has it.
    pub fn read_cached(&self, inode: VirtAddr, offset: u64, buffer: &mut [u8]) -> Option<()> {
        (self.memory.read(self.cached_byte(inode, offset)?, buffer)).then_some(())
    }

    /// Where the page cache has a byte of a file.
    pub fn cached_byte(&self, inode: VirtAddr, offset: u64) -> Option<PhysAddr> {
        let (folio, address) = self.cached(self.pointer(inode, "inode.i_mapping")?, offset)?;
        self.page_flag(folio, "PG_uptodate")?.then_some(address)
    }

    /// Whether the buffer head for the byte at `address` says that its block has been read.
    fn block_is_valid(&self, folio: VirtAddr, address: PhysAddr) -> Option<bool> {
        let valid = self.kernel.constant("BH_Uptodate")? as u32;
        let mut head = self.pointer(folio, "folio.private")?;
        for _ in 0..MAX_BLOCKS_IN_FOLIO {
            let offset = self.direct_address(address) - self.pointer(head, "buffer_head.b_data")?;
            if offset < self.get(head, "buffer_head.b_size")? {
                return Some(self.get(head, "buffer_head.b_state")?.checked_shr(valid)? & 1 == 1);
            }
            head = self.pointer(head, "buffer_head.b_this_page")?;
        }
        None
    }
}

/// The root disk's metadata as the kernel sees it, including changes that are not yet written back.
pub struct CachedDisk<'a> {
    guest: Guest<'a>,
    disk: &'a dyn Disk,
    mapping: Option<VirtAddr>,
}

impl<'a> CachedDisk<'a> {
    pub fn new(guest: Guest<'a>, disk: &'a dyn Disk) -> Self {
        Self {
            guest,
            disk,
            mapping: guest.root_device_mapping(),
        }
    }

    fn read_cached(&self, offset: u64, buffer: &mut [u8]) -> Option<()> {
        let (folio, address) = self.guest.cached(self.mapping?, offset)?;
        let valid = (self.guest.block_is_valid(folio, address))
            .or_else(|| self.guest.page_flag(folio, "PG_uptodate"))?;
        valid.then(|| self.guest.read(self.guest.direct_address(address), buffer))?
    }
}

impl Disk for CachedDisk<'_> {
    /// A read must not cross a block boundary of the filesystem.
    fn read(&self, offset: u64, buffer: &mut [u8]) -> bool {
        self.read_cached(offset, buffer).is_some() || self.disk.read(offset, buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{FakeMachine, KernelBuilder};

    /// A dentry with no parent is its own parent, as in the kernel.
    fn dentry(machine: &mut FakeMachine, name: &str, parent: Option<VirtAddr>) -> VirtAddr {
        let (text, dentry) = (machine.allocate(), machine.allocate());
        machine.write(text, name.as_bytes());
        let parent = parent.unwrap_or(dentry);
        machine.set(
            dentry,
            &[
                ("dentry.d_name.name", text.0),
                ("dentry.d_parent", parent.0),
            ],
        );
        dentry
    }

    #[test]
    fn a_path_crosses_mounts_and_gives_up_on_a_loop() {
        let mut machine = KernelBuilder::default()
            .structure("qstr", "name:8")
            .structure("dentry", "d_parent:8 d_name:qstr")
            .structure("vfsmount", "mnt_root:8")
            .structure("mount", "mnt_parent:8 mnt_mountpoint:8 mnt:vfsmount")
            .build();
        let root = dentry(&mut machine, "/", None);
        let run = dentry(&mut machine, "run", Some(root));
        let tmpfs_root = dentry(&mut machine, "/", None);
        let keys = dentry(&mut machine, "keys", Some(tmpfs_root));
        let key = dentry(&mut machine, "id", Some(keys));
        let memfd = dentry(&mut machine, "memfd:x", None);
        let top = machine.object(&[("mount.mnt.mnt_root", root.0)]);
        machine.set(top, &[("mount.mnt_parent", top.0)]);
        let tmpfs = machine.object(&[
            ("mount.mnt.mnt_root", tmpfs_root.0),
            ("mount.mnt_parent", top.0),
            ("mount.mnt_mountpoint", run.0),
        ]);
        let guest = machine.guest();
        assert_eq!(guest.path(tmpfs, key).unwrap(), "/run/keys/id");
        assert_eq!(guest.path(top, root).unwrap(), "/");
        assert_eq!(guest.path(top, memfd).unwrap(), "/memfd:x");
        assert_eq!(guest.path(top, key), None);

        machine.set(keys, &[("dentry.d_parent", key.0)]);
        assert_eq!(machine.guest().path(tmpfs, key), None);
    }
}
