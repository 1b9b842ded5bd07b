//! The filesystems here are made by mke2fs, and debugfs says where their files lie.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Command;

use tempfile::TempDir;

use super::*;

/// The sparse file has one byte in each of this many extents, more than an inode has room for.
const EXTENTS: u64 = 12;
const STRIDE: u64 = 3 * 4096;

struct Image {
    folder: TempDir,
}

impl Image {
    fn new(block_size: u64) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().join("root");
        fs::create_dir_all(root.join("etc/ssl")).unwrap();
        fs::write(root.join("etc/ssl/key"), "private").unwrap();
        let sparse = File::create(root.join("sparse")).unwrap();
        for index in 0..EXTENTS {
            (sparse.write_all_at(&[index as u8 + 1], index * STRIDE)).unwrap();
        }
        let image = Self { folder };
        let options = format!("-q -t ext4 -b {block_size} -d root image 16M");
        image.run("mke2fs", &Vec::from_iter(options.split(' ')));
        image
    }

    fn run(&self, program: &str, arguments: &[&str]) -> String {
        let mut command = Command::new(format!("/sbin/{program}"));
        let output = command.args(arguments).current_dir(&self.folder).output();
        let output = output.expect("these tests need the package e2fsprogs");
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn debugfs(&self, request: &str) -> String {
        self.run("debugfs", &["-w", "-R", request, "image"])
    }

    /// The disk block that holds this block of a file.
    fn block(&self, file: &str, index: u64) -> u64 {
        let answer = self.debugfs(&format!("bmap {file} {index}"));
        answer.split_whitespace().next().unwrap().parse().unwrap()
    }

    fn bytes(&self) -> Vec<u8> {
        fs::read(self.folder.path().join("image")).unwrap()
    }

    fn open(&self) -> Ext4<Vec<u8>> {
        Ext4::open(self.bytes()).unwrap()
    }
}

#[test]
fn files_are_found_and_read_through_an_extent_tree() {
    for block_size in [1024, 4096] {
        let filesystem = Image::new(block_size).open();
        let inode = |path| filesystem.inode(filesystem.find(path).unwrap()).unwrap();
        let byte = |file, at| Some(filesystem.metadata[filesystem.locate(file, at)? as usize]);
        let (key, sparse) = (inode("/etc/ssl/key"), inode("/sparse"));
        assert_eq!((key.size, byte(&key, 3)), (7, Some(b'v')));
        for index in 0..EXTENTS {
            assert_eq!(byte(&sparse, index * STRIDE), Some(index as u8 + 1));
            assert_eq!(byte(&sparse, index * STRIDE + 4096), None);
        }
        for path in ["/etc/ssl", "/etc/ssl/ke", "/sparse/key"] {
            assert_eq!(filesystem.find(path), None, "{path}");
        }
    }
}

#[test]
fn a_block_is_traced_to_its_file_or_to_the_journal_metadata_or_free_space() {
    let image = Image::new(1024);
    let freed = image.block("/etc/ssl/key", 0);
    image.debugfs("fallocate /sparse 4 4");
    image.debugfs("rm /etc/ssl/key");
    let inode = image.open().find("/sparse").unwrap();
    let map = BlockMap::new(image.open());
    for (offset, is_written) in [(5 * STRIDE, true), (4096, false)] {
        let file_size = (EXTENTS - 1) * STRIDE + 1;
        let expected = BlockUse::File {
            inode,
            offset,
            file_size,
            is_written,
        };
        let block = image.block("/sparse", offset / 1024);
        assert_eq!(map.block_use(block), Some(expected));
    }
    // Inode 8 is the journal, and block 1 the superblock.
    let uses = [image.block("<8>", 3), 1, freed].map(|block| map.block_use(block));
    assert_eq!(
        uses,
        [BlockUse::Journal, BlockUse::Metadata, BlockUse::Free].map(Some)
    );
    assert_eq!(map.block_use(16 << 10), None);
}

#[test]
fn an_unlinked_file_keeps_its_blocks_and_loses_its_path() {
    let image = Image::new(4096);
    let number = image.open().find("/etc/ssl/key").unwrap();
    let block = image.block("/etc/ssl/key", 0);
    assert_eq!(
        BlockMap::new(image.open()).path(number).unwrap(),
        "/etc/ssl/key"
    );
    image.debugfs("unlink /etc/ssl/key");
    let map = BlockMap::new(image.open());
    assert!(matches!(map.block_use(block), Some(BlockUse::File { inode, .. }) if inode == number));
    assert_eq!(map.path(number), None);
}

#[test]
fn the_blocks_of_a_file_whose_extent_tree_loops_are_not_taken_for_metadata() {
    let image = Image::new(4096);
    let (data, mut bytes) = (image.block("/sparse", 0), image.bytes());
    let header = [0x0a, 0xf3, EXTENTS as u8, 0];
    let leaf = bytes
        .chunks(4096)
        .position(|it| it.starts_with(&header))
        .unwrap();
    let node = &mut bytes[leaf * 4096..];
    (node[extent::ENTRY_COUNT], node[extent::DEPTH]) = (1, 1);
    node[extent::SIZE + extent::CHILD..][..4].copy_from_slice(&(leaf as u32).to_le_bytes());
    assert_eq!(
        BlockMap::new(Ext4::open(bytes).unwrap()).block_use(data),
        None
    );
}

#[test]
fn an_impossible_superblock_is_refused() {
    let start = Image::new(4096).bytes()[..2048].to_vec();
    assert!(Ext4::open(&start).is_some());
    for (field, value) in [
        (superblock::MAGIC, 0_u32),
        (superblock::LOG_BLOCK_SIZE, 60),
        (superblock::BLOCKS_PER_GROUP, 0),
        (superblock::INODES_PER_GROUP, 0),
    ] {
        let mut bytes = start.clone();
        bytes[1024 + field..][..4].copy_from_slice(&value.to_le_bytes());
        assert!(Ext4::open(bytes).is_none(), "{field:#x}");
    }
}
