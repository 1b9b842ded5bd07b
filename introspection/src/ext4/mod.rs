//! Parses enough of ext4 to read a file and to find which file a block belongs to.
//!
//! The offsets here are those of the on-disk format (Documentation/filesystems/ext4), which is the
//! same for every kernel. The existing ext4 crates do not expose where a file's blocks lie, and
//! that is most of what linger needs.

mod block_map;
#[cfg(test)]
mod tests;

pub use block_map::{BlockMap, BlockUse};

use crate::Disk;
use crate::bytes::Bytes;

const ROOT_INODE: u32 = 2;
const MAX_EXTENT_NODES: usize = 1 << 12;
const MAX_DIRECTORY_BLOCKS: usize = 1 << 14;

mod superblock {
    pub const START: u64 = 1024;
    pub const SIZE: usize = 1024;
    pub const MAGIC_VALUE: u16 = 0xef53;
    pub const IS_64_BIT: u32 = 0x80;

    pub const BLOCK_COUNT: usize = 0x04;
    pub const FIRST_DATA_BLOCK: usize = 0x14;
    pub const LOG_BLOCK_SIZE: usize = 0x18;
    pub const BLOCKS_PER_GROUP: usize = 0x20;
    pub const INODES_PER_GROUP: usize = 0x28;
    pub const MAGIC: usize = 0x38;
    pub const FIRST_INODE: usize = 0x54;
    pub const INODE_SIZE: usize = 0x58;
    pub const INCOMPATIBLE_FEATURES: usize = 0x60;
    pub const JOURNAL_INODE: usize = 0xe0;
    pub const DESCRIPTOR_SIZE: usize = 0xfe;
}

mod descriptor {
    pub const SMALL_SIZE: usize = 32;
    pub const INODES_UNUSED: u16 = 1;
    pub const BLOCKS_UNUSED: u16 = 2;

    pub const BLOCK_BITMAP: usize = 0x00;
    pub const INODE_BITMAP: usize = 0x04;
    pub const INODE_TABLE: usize = 0x08;
    pub const FLAGS: usize = 0x12;
}

mod inode {
    pub const SMALL_SIZE: usize = 128;
    pub const USES_EXTENTS: u32 = 0x80000;
    pub const TYPE_MASK: u16 = 0o170000;
    pub const DIRECTORY: u16 = 0o040000;
    pub const REGULAR: u16 = 0o100000;

    pub const MODE: usize = 0x00;
    pub const SIZE_LOW: usize = 0x04;
    pub const FLAGS: usize = 0x20;
    pub const EXTENT_ROOT: std::ops::Range<usize> = 0x28..0x64;
    pub const SIZE_HIGH: usize = 0x6c;
}

mod extent {
    pub const MAGIC_VALUE: u16 = 0xf30a;
    /// The size of a node's header, and of each entry after it.
    pub const SIZE: usize = 12;
    /// This is added to the length of an extent that is allocated but not yet written.
    pub const UNWRITTEN: u16 = 32768;

    pub const ENTRY_COUNT: usize = 2;
    pub const DEPTH: usize = 6;
    pub const CHILD: usize = 4;
    pub const LENGTH: usize = 4;
    pub const START: usize = 8;
}

mod entry {
    pub const RECORD_LENGTH: usize = 4;
    pub const NAME_LENGTH: usize = 6;
    pub const NAME: usize = 8;
}

/// A filesystem of fewer than 2^32 blocks. It reads only metadata from its disk. To read a file's
/// data, the caller uses [`Ext4::locate`].
pub struct Ext4<D> {
    metadata: D,
    pub block_size: u64,
    block_count: u64,
    first_data_block: u64,
    blocks_per_group: u64,
    inodes_per_group: u32,
    inode_size: u64,
    descriptor_size: u64,
    first_inode: u32,
    journal_inode: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Extent {
    /// The index in the file of the extent's first block.
    logical: u64,
    start: u64,
    length: u64,
    is_written: bool,
}

pub struct Inode {
    pub size: u64,
    file_type: u16,
    /// The extents in order of file offset. This is `None` if they are corrupt, or if the inode
    /// uses the older indirect blocks.
    extents: Option<Vec<Extent>>,
}

impl<D: Disk> Ext4<D> {
    pub fn open(metadata: D) -> Option<Self> {
        let mut bytes = [0; superblock::SIZE];
        metadata.read(superblock::START, &mut bytes).then_some(())?;
        let log_block_size = bytes.u32_at(superblock::LOG_BLOCK_SIZE)?;
        if bytes.u16_at(superblock::MAGIC)? != superblock::MAGIC_VALUE || log_block_size > 2 {
            return None;
        }
        let features = bytes.u32_at(superblock::INCOMPATIBLE_FEATURES)?;
        let filesystem = Self {
            metadata,
            block_size: 1024 << log_block_size,
            block_count: bytes.u32_at(superblock::BLOCK_COUNT)?.into(),
            first_data_block: bytes.u32_at(superblock::FIRST_DATA_BLOCK)?.into(),
            blocks_per_group: bytes.u32_at(superblock::BLOCKS_PER_GROUP)?.into(),
            inodes_per_group: bytes.u32_at(superblock::INODES_PER_GROUP)?,
            inode_size: bytes.u16_at(superblock::INODE_SIZE)?.into(),
            descriptor_size: match features & superblock::IS_64_BIT {
                0 => descriptor::SMALL_SIZE as u64,
                _ => bytes.u16_at(superblock::DESCRIPTOR_SIZE)?.into(),
            },
            first_inode: bytes.u32_at(superblock::FIRST_INODE)?,
            journal_inode: bytes.u32_at(superblock::JOURNAL_INODE)?,
        };
        let per_bitmap = 8..=8 * filesystem.block_size;
        let is_sane = per_bitmap.contains(&filesystem.blocks_per_group)
            && per_bitmap.contains(&filesystem.inodes_per_group.into());
        is_sane.then_some(filesystem)
    }

    fn array<const N: usize>(&self, offset: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.metadata.read(offset, &mut bytes).then_some(bytes)
    }

    fn block(&self, number: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; self.block_size as usize];
        self.metadata
            .read(number * self.block_size, &mut bytes)
            .then_some(bytes)
    }

    fn descriptor(&self, group: u64) -> Option<[u8; descriptor::SMALL_SIZE]> {
        self.array((self.first_data_block + 1) * self.block_size + group * self.descriptor_size)
    }

    pub fn inode(&self, number: u32) -> Option<Inode> {
        let index = number.checked_sub(1)?;
        let group = self.descriptor((index / self.inodes_per_group).into())?;
        let table = u64::from(group.u32_at(descriptor::INODE_TABLE)?) * self.block_size;
        let offset = u64::from(index % self.inodes_per_group) * self.inode_size;
        let bytes: [u8; inode::SMALL_SIZE] = self.array(table + offset)?;
        let uses_extents = bytes.u32_at(inode::FLAGS)? & inode::USES_EXTENTS != 0;
        Some(Inode {
            size: u64::from(bytes.u32_at(inode::SIZE_HIGH)?) << 32
                | u64::from(bytes.u32_at(inode::SIZE_LOW)?),
            file_type: bytes.u16_at(inode::MODE)? & inode::TYPE_MASK,
            extents: uses_extents
                .then(|| self.extents(&bytes[inode::EXTENT_ROOT]))
                .flatten(),
        })
    }

    fn extents(&self, root: &[u8]) -> Option<Vec<Extent>> {
        let mut extents = Vec::new();
        let mut nodes = vec![root.to_vec()];
        let mut budget = MAX_EXTENT_NODES;
        while let Some(node) = nodes.pop() {
            (node.u16_at(0)? == extent::MAGIC_VALUE).then_some(())?;
            let count = node.u16_at(extent::ENTRY_COUNT)?.into();
            for entry in node.chunks_exact(extent::SIZE).skip(1).take(count) {
                if node.u16_at(extent::DEPTH)? > 0 {
                    budget = budget.checked_sub(1)?;
                    nodes.push(self.block(entry.u32_at(extent::CHILD)?.into())?);
                    continue;
                }
                let length = entry.u16_at(extent::LENGTH)?;
                let is_written = length <= extent::UNWRITTEN;
                extents.push(Extent {
                    logical: entry.u32_at(0)?.into(),
                    start: entry.u32_at(extent::START)?.into(),
                    length: (length - if is_written { 0 } else { extent::UNWRITTEN }).into(),
                    is_written,
                });
            }
        }
        extents.sort_unstable_by_key(|extent| extent.logical);
        Some(extents)
    }

    /// The position on the disk of a file's byte, or `None` if that byte is in a hole or is not yet
    /// written.
    pub fn locate(&self, inode: &Inode, offset: u64) -> Option<u64> {
        let (block, extents) = (offset / self.block_size, inode.extents.as_ref()?);
        let extent = extents[..extents.partition_point(|e| e.logical <= block)].last()?;
        let is_there = extent.is_written && block - extent.logical < extent.length;
        is_there.then(|| {
            (extent.start + block - extent.logical) * self.block_size + offset % self.block_size
        })
    }

    /// Visits the name and inode number of each entry. The index blocks of a hashed directory look
    /// like unused entries, so they need no special case.
    fn visit_entries(&self, directory: &Inode, mut visit: impl FnMut(&[u8], u32)) {
        let extents = directory.extents.iter().flatten();
        let blocks = extents.flat_map(|extent| extent.start..extent.start + extent.length);
        for block in blocks
            .take(MAX_DIRECTORY_BLOCKS)
            .map_while(|b| self.block(b))
        {
            let mut rest = &block[..];
            while let Some(length) = rest.u16_at(entry::RECORD_LENGTH)
                && let Some(record) = rest.split_off(..usize::from(length))
                && let Some(names) = record.get(entry::NAME..)
                && let Some(name) = names.get(..record[entry::NAME_LENGTH].into())
            {
                match record.u32_at(0) {
                    Some(number @ 1..) if name != b"." && name != b".." => visit(name, number),
                    _ => {}
                }
            }
        }
    }

    /// The inode number of the regular file at a path that has no symbolic link in it.
    pub fn find(&self, path: &str) -> Option<u32> {
        let number = self.look_up(path)?;
        (self.inode(number)?.file_type == inode::REGULAR).then_some(number)
    }

    /// The name and inode number of each entry of the directory at `path`.
    pub fn list(&self, path: &str) -> Vec<(String, u32)> {
        let mut entries = Vec::new();
        let directory = self.look_up(path).and_then(|it| self.inode(it));
        if let Some(directory) = directory.filter(|it| it.file_type == inode::DIRECTORY) {
            self.visit_entries(&directory, |name, number| {
                entries.push((String::from_utf8_lossy(name).into(), number));
            });
        }
        entries
    }

    /// Reads a file that has no hole, unless it is longer than `limit`.
    pub fn contents(&self, number: u32, limit: u64) -> Option<Vec<u8>> {
        let inode = self.inode(number).filter(|it| it.size <= limit)?;
        let mut bytes = Vec::new();
        for offset in (0..inode.size).step_by(self.block_size as usize) {
            bytes.extend(self.block(self.locate(&inode, offset)? / self.block_size)?);
        }
        bytes.truncate(inode.size as usize);
        Some(bytes)
    }

    fn look_up(&self, path: &str) -> Option<u32> {
        let mut number = ROOT_INODE;
        for wanted in path.split('/').filter(|name| !name.is_empty()) {
            let directory = self
                .inode(number)
                .filter(|i| i.file_type == inode::DIRECTORY)?;
            let mut found = None;
            self.visit_entries(&directory, |name, child| {
                found = found.or((name == wanted.as_bytes()).then_some(child));
            });
            number = found?;
        }
        Some(number)
    }
}
