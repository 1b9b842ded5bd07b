//! A disk and its shadow.
//!
//! The guest's writes stay in the host's memory, and never reach the cached image.
#![allow(
    unsafe_code,
    reason = "mapping a file is unsafe, as others could change it"
)]

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use memmap2::{Mmap, MmapMut, MmapOptions};
use rustix::fs::{SeekFrom, seek};

const BLOCK: usize = 4096;

struct Image {
    file: File,
    size: usize,
}

pub struct Disk {
    /// The contents of the blocks that the guest has not written. Past its end they are zeros.
    image: Option<Image>,
    bytes: MmapMut,
    tags: MmapMut,
    /// The blocks that the guest has written. No other block can hold a secret.
    written: BTreeSet<usize>,
}

impl linger_introspection::Disk for Disk {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> bool {
        self.read(offset, buffer).is_some()
    }
}

fn zeros(size: usize) -> io::Result<MmapMut> {
    MmapOptions::new().len(size).no_reserve_swap().map_anon()
}

fn blocks(bytes: &Range<usize>) -> Range<usize> {
    bytes.start / BLOCK..bytes.end.div_ceil(BLOCK)
}

/// Panics if the host cannot read the image. If that were reported as an error of the drive, the
/// guest might carry on, and the run would get a verdict that it does not deserve.
fn read_image(image: Option<&Image>, offset: usize, buffer: &mut [u8]) {
    let left = image.map_or(0, |image| image.size.saturating_sub(offset));
    let (inside, past_end) = buffer.split_at_mut(left.min(buffer.len()));
    past_end.fill(0);
    if let Some(image) = image {
        (image.file.read_exact_at(inside, offset as u64)).expect("cannot read a disk's image");
    }
}

impl Disk {
    pub fn blank(size: u64) -> io::Result<Self> {
        Ok(Self {
            image: None,
            bytes: zeros(size as usize)?,
            tags: zeros(size as usize)?,
            written: BTreeSet::new(),
        })
    }

    pub fn from_image(path: &Path) -> io::Result<Self> {
        Self::starting_with(path, path.metadata()?.len())
    }

    /// A disk of `size` bytes, which is blank after the image at `path`.
    pub fn starting_with(path: &Path, size: u64) -> io::Result<Self> {
        let file = File::open(path)?;
        let image = Image {
            size: file.metadata()?.len() as usize,
            file,
        };
        Ok(Self {
            image: Some(image),
            ..Self::blank(size)?
        })
    }

    /// Shows `visit` all that the image at `path` holds, skipping its holes.
    pub fn scan_image(path: &Path, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
        let file = File::open(path)?;
        // SAFETY: cached images are read-only, and are only ever replaced by renaming.
        let image = unsafe { Mmap::map(&file)? };
        let mut end = 0;
        while let Ok(start) = seek(&file, SeekFrom::Data(end)) {
            end = seek(&file, SeekFrom::Hole(start))?;
            visit(&image[start as usize..end as usize]);
        }
        Ok(())
    }

    pub fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// Fills `buffer` and gives its tags. Returns `None` if the bytes go past the disk's end.
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Option<&[u8]> {
        let range = self.range(offset, buffer.len())?;
        read_image(self.image.as_ref(), range.start, buffer);
        for block in self.written.range(blocks(&range)) {
            let part = range.start.max(block * BLOCK)..range.end.min((block + 1) * BLOCK);
            buffer[part.start - range.start..][..part.len()].copy_from_slice(&self.bytes[part]);
        }
        Some(&self.tags[range])
    }

    /// Returns `None` if the bytes go past the disk's end.
    pub fn write(&mut self, offset: u64, bytes: &[u8], tags: &[u8]) -> Option<()> {
        let range = self.range(offset, bytes.len())?;
        for block in blocks(&range) {
            let whole = block * BLOCK..self.bytes.len().min((block + 1) * BLOCK);
            let keeps_some = whole.start < range.start || range.end < whole.end;
            if self.written.insert(block) && keeps_some {
                read_image(self.image.as_ref(), whole.start, &mut self.bytes[whole]);
            }
        }
        self.bytes[range.clone()].copy_from_slice(bytes);
        for (old, new) in self.tags[range].chunks_mut(BLOCK).zip(tags.chunks(BLOCK)) {
            // A clean block that stays clean takes no memory.
            if old != new {
                old.copy_from_slice(new);
            }
        }
        Some(())
    }

    /// Gives the offset, the bytes and the tags of each run of blocks that the guest has written.
    pub fn written(&self) -> impl Iterator<Item = (u64, &[u8], &[u8])> {
        let mut blocks = self.written.iter().copied().peekable();
        std::iter::from_fn(move || {
            let first = blocks.next()?;
            let mut end = first + 1;
            while blocks.next_if_eq(&end).is_some() {
                end += 1;
            }
            let range = first * BLOCK..(end * BLOCK).min(self.bytes.len());
            Some((
                range.start as u64,
                &self.bytes[range.clone()],
                &self.tags[range],
            ))
        })
    }

    /// Gives the bytes and the tags of a range. Blocks that the guest has not written are zeros.
    pub fn written_at(&self, offset: u64, size: usize) -> Option<(&[u8], &[u8])> {
        let range = self.range(offset, size)?;
        Some((&self.bytes[range.clone()], &self.tags[range]))
    }

    /// Copies what the guest has written, without its tags.
    pub fn copy_written(&self) -> Vec<(u64, Vec<u8>)> {
        Vec::from_iter(
            self.written()
                .map(|(offset, bytes, _)| (offset, bytes.to_vec())),
        )
    }

    fn range(&self, offset: u64, size: usize) -> Option<Range<usize>> {
        let end = (offset as usize).checked_add(size)?;
        (end <= self.bytes.len()).then_some(offset as usize..end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_never_reach_the_image() {
        let image = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&image, [7; 3 * BLOCK]).unwrap();
        let mut disk = Disk::from_image(image.path()).unwrap();
        disk.write(BLOCK as u64 - 1, &[1, 2], &[0, 15]).unwrap();
        let mut bytes = [0; 2 * BLOCK];
        let tags = disk.read(BLOCK as u64 - 2, &mut bytes).unwrap();
        assert_eq!(
            (&bytes[..4], &tags[..4]),
            (&[7, 1, 2, 7][..], &[0, 0, 15, 0][..])
        );
        assert!(bytes[3..].iter().all(|&byte| byte == 7));
        let stretches: Vec<_> = disk
            .written()
            .map(|(at, bytes, _)| (at, bytes.len()))
            .collect();
        assert_eq!(stretches, [(0, 2 * BLOCK)]);
        assert_eq!(disk.write(disk.size() - 1, &[1, 2], &[0, 0]), None);

        drop(disk);
        assert_eq!(std::fs::read(&image).unwrap(), [7; 3 * BLOCK]);
    }

    #[test]
    fn a_disk_is_blank_after_its_image() {
        let image = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&image, [7; BLOCK]).unwrap();
        let disk = Disk::starting_with(image.path(), 3 * BLOCK as u64).unwrap();
        for (offset, expected) in [(BLOCK - 1, [7, 0]), (2 * BLOCK, [0, 0])] {
            let mut bytes = [9; 2];
            disk.read(offset as u64, &mut bytes).unwrap();
            assert_eq!(bytes, expected);
        }
    }
}
