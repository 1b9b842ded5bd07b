//! Maps a block of the disk back to the file that uses it.

use rustc_hash::FxHashMap;

use super::{Ext4, Extent, ROOT_INODE, descriptor, inode};
use crate::Disk;
use crate::bytes::Bytes;

/// The limit on groups, inodes, extents and names together. A real root disk has some tens of
/// thousands.
const MAX_WORK: usize = 1 << 22;
const MAX_PATH_DEPTH: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockUse {
    File {
        inode: u32,
        /// The byte offset of the block in the file.
        offset: u64,
        file_size: u64,
        is_written: bool,
    },
    Journal,
    Metadata,
    Free,
}

pub struct BlockMap<D> {
    filesystem: Ext4<D>,
    /// Every extent in order of its position on the disk, with the number and size of its inode.
    extents: Vec<(Extent, u32, u64)>,
    /// For each inode, the directory that contains it and its name there.
    names: FxHashMap<u32, (u32, String)>,
    /// Whether every file's blocks are known, so that any other used block is metadata.
    is_complete: bool,
}

fn bit(bitmap: &[u8], index: u64) -> Option<bool> {
    Some(bitmap.get(index as usize / 8)? >> (index % 8) & 1 == 1)
}

impl<D: Disk> BlockMap<D> {
    pub fn new(filesystem: Ext4<D>) -> Self {
        let mut map = Self {
            filesystem,
            extents: Vec::new(),
            names: FxHashMap::default(),
            is_complete: true,
        };
        map.is_complete &= map.scan().is_some();
        map.extents.sort_unstable_by_key(|entry| entry.0.start);
        map
    }

    /// Reads every inode that the bitmaps mark as used, so that it also finds files that are
    /// deleted but still open.
    fn scan(&mut self) -> Option<()> {
        let filesystem = &self.filesystem;
        let per_group = u64::from(filesystem.inodes_per_group);
        let block_count = filesystem
            .block_count
            .checked_sub(filesystem.first_data_block)?;
        let mut work = 0;
        for group in 0..block_count.div_ceil(filesystem.blocks_per_group) {
            let record = filesystem.descriptor(group)?;
            work += 1 + per_group as usize / 64;
            (work < MAX_WORK).then_some(())?;
            if record.u16_at(descriptor::FLAGS)? & descriptor::INODES_UNUSED != 0 {
                continue;
            }
            let bitmap = filesystem.block(record.u32_at(descriptor::INODE_BITMAP)?.into())?;
            for index in (0..per_group).filter(|&index| bit(&bitmap, index) == Some(true)) {
                let number = u32::try_from(group * per_group + index + 1).ok()?;
                let file = filesystem.inode(number)?;
                let is_directory = file.file_type == inode::DIRECTORY;
                work += 1 + file.extents.as_ref().map_or(0, Vec::len);
                if is_directory {
                    work += file
                        .extents
                        .iter()
                        .flatten()
                        .map(|e| e.length as usize)
                        .sum::<usize>();
                    filesystem.visit_entries(&file, |name, child| {
                        work += 1;
                        let name = || (number, String::from_utf8_lossy(name).into_owned());
                        self.names.entry(child).or_insert_with(name);
                    });
                }
                (work < MAX_WORK).then_some(())?;
                match file.extents {
                    Some(extents) => {
                        self.extents
                            .extend(extents.into_iter().map(|e| (e, number, file.size)));
                    }
                    None if number < filesystem.first_inode => {}
                    None => self.is_complete &= !is_directory && file.file_type != inode::REGULAR,
                }
            }
        }
        Some(())
    }

    pub fn block_size(&self) -> u64 {
        self.filesystem.block_size
    }

    pub fn block_use(&self, block: u64) -> Option<BlockUse> {
        let before = &self.extents[..self.extents.partition_point(|e| e.0.start <= block)];
        match before.last().filter(|e| block - e.0.start < e.0.length) {
            Some(&(_, inode, _)) if inode == self.filesystem.journal_inode => {
                Some(BlockUse::Journal)
            }
            Some(&(extent, inode, file_size)) => Some(BlockUse::File {
                inode,
                offset: (extent.logical + block - extent.start) * self.block_size(),
                file_size,
                is_written: extent.is_written,
            }),
            None if !self.is_allocated(block)? => Some(BlockUse::Free),
            None => self.is_complete.then_some(BlockUse::Metadata),
        }
    }

    fn is_allocated(&self, block: u64) -> Option<bool> {
        let filesystem = &self.filesystem;
        (block < filesystem.block_count).then_some(())?;
        let index = block.checked_sub(filesystem.first_data_block)?;
        let record = filesystem.descriptor(index / filesystem.blocks_per_group)?;
        if record.u16_at(descriptor::FLAGS)? & descriptor::BLOCKS_UNUSED != 0 {
            return Some(false);
        }
        let bitmap = filesystem.block(record.u32_at(descriptor::BLOCK_BITMAP)?.into())?;
        bit(&bitmap, index % filesystem.blocks_per_group)
    }

    /// The path of an inode, or `None` if the file is deleted.
    pub fn path(&self, mut inode: u32) -> Option<String> {
        let mut path = String::new();
        for _ in 0..MAX_PATH_DEPTH {
            if inode == ROOT_INODE {
                return Some(if path.is_empty() { "/".into() } else { path });
            }
            let (directory, name) = self.names.get(&inode)?;
            (inode, path) = (*directory, format!("/{name}{path}"));
        }
        None
    }
}
