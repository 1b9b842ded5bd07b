//! A disk and its shadow. Both are mapped lazily, and writes never reach the image.
#![allow(
    unsafe_code,
    reason = "mapping a file is unsafe, as others could change it"
)]

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use memmap2::{MmapMut, MmapOptions};
use rustix::fs::{SeekFrom, seek};

const BLOCK: usize = 4096;

pub struct Disk {
    bytes: MmapMut,
    tags: MmapMut,
    /// Only these blocks can hold a secret.
    written: BTreeSet<usize>,
}

impl linger_introspection::Disk for Disk {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> bool {
        let found = self.read(offset, buffer.len());
        found
            .map(|(bytes, _)| buffer.copy_from_slice(bytes))
            .is_some()
    }
}

fn zeros(size: usize) -> io::Result<MmapMut> {
    MmapOptions::new().len(size).no_reserve_swap().map_anon()
}

impl Disk {
    pub fn blank(size: u64) -> io::Result<Self> {
        Self::of(zeros(size as usize)?)
    }

    pub fn from_image(path: &Path) -> io::Result<Self> {
        // SAFETY: cached images are read-only, and are only ever replaced by renaming.
        Self::of(unsafe {
            MmapOptions::new()
                .no_reserve_swap()
                .map_copy(&File::open(path)?)?
        })
    }

    fn of(bytes: MmapMut) -> io::Result<Self> {
        Ok(Self {
            tags: zeros(bytes.len())?,
            bytes,
            written: BTreeSet::new(),
        })
    }

    /// Shows `visit` all that the image at `path` holds, skipping its holes.
    pub fn scan_image(path: &Path, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
        let (file, image) = (File::open(path)?, Self::from_image(path)?);
        let mut end = 0;
        while let Ok(start) = seek(&file, SeekFrom::Data(end)) {
            end = seek(&file, SeekFrom::Hole(start))?;
            visit(&image.bytes[start as usize..end as usize]);
        }
        Ok(())
    }

    pub fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// Bytes and tags, or `None` past the end.
    pub fn read(&self, offset: u64, size: usize) -> Option<(&[u8], &[u8])> {
        let range = self.range(offset, size)?;
        Some((&self.bytes[range.clone()], &self.tags[range]))
    }

    /// `None` past the end.
    pub fn write(&mut self, offset: u64, bytes: &[u8], tags: &[u8]) -> Option<()> {
        let range = self.range(offset, bytes.len())?;
        self.written
            .extend(range.start / BLOCK..range.end.div_ceil(BLOCK));
        self.bytes[range.clone()].copy_from_slice(bytes);
        for (old, new) in self.tags[range].chunks_mut(BLOCK).zip(tags.chunks(BLOCK)) {
            // A clean block that stays clean takes no memory.
            if old != new {
                old.copy_from_slice(new);
            }
        }
        Some(())
    }

    /// The offset, bytes and tags of each stretch that has been written.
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
        assert_eq!(
            disk.read(BLOCK as u64 - 2, 4),
            Some((&[7, 1, 2, 7][..], &[0, 0, 15, 0][..]))
        );
        let stretches: Vec<_> = disk
            .written()
            .map(|(at, bytes, _)| (at, bytes.len()))
            .collect();
        assert_eq!(stretches, [(0, 2 * BLOCK)]);
        assert_eq!(disk.write(disk.size() - 1, &[1, 2], &[0, 0]), None);

        disk.bytes.flush().unwrap();
        drop(disk);
        assert_eq!(std::fs::read(&image).unwrap(), [7; 3 * BLOCK]);
    }
}
