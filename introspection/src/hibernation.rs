//! Reads the image that a suspend to disk has written to the swap disk (kernel/power/swap.c).
//!
//! A resume only restores the disk's signature, so the image can still be found afterwards.

use crate::Disk;
use crate::bytes::Bytes;
use crate::machine::PAGE_SIZE;

const PAGE: usize = PAGE_SIZE as usize;
/// The members at the end of `struct swsusp_header`, which is the disk's first page.
const FIRST_MAP: usize = 4064;
const FLAGS: usize = 4072;
const SIGNATURE: usize = 4086;
const SF_NOCOMPRESS_MODE: u8 = 2;
const SF_COMPRESSION_ALG_LZ4: u8 = 16;
/// A map page lists pages of the image, and its last word is the number of the next map page.
const PAGES_PER_MAP: usize = PAGE / 8 - 1;
/// These are enough for the largest guest.
const MAX_MAPS: usize = 1 << 13;
/// The kernel compresses this much at a time, and writes each block after its length.
const BLOCK_BYTES: usize = 32 * PAGE;
const LENGTH_BYTES: usize = 8;

pub struct HibernationImage<'a> {
    disk: &'a dyn Disk,
    /// The offset on the disk of each page, in the image's order.
    pub pages: Vec<u64>,
    /// Whether the next boot would resume it.
    pub is_current: bool,
    flags: u8,
}

fn page_at(disk: &dyn Disk, offset: u64) -> Option<[u8; PAGE]> {
    let mut page = [0; PAGE];
    disk.read(offset, &mut page).then_some(page)
}

impl<'a> HibernationImage<'a> {
    /// Returns `None` if no image has been written to this swap disk.
    pub fn on(disk: &'a dyn Disk) -> Option<Self> {
        let header = page_at(disk, 0)?;
        let offset_at = |page: &[u8], at| {
            page.u64_at(at)?
                .checked_mul(PAGE_SIZE)
                .filter(|&it| it != 0)
        };
        let read = |offset: Option<u64>| page_at(disk, offset?);
        let first = read(offset_at(&header, FIRST_MAP))?;
        let maps =
            std::iter::successors(Some(first), |map| read(offset_at(map, 8 * PAGES_PER_MAP)));
        let listed =
            |map: [u8; PAGE]| (0..PAGES_PER_MAP).map_while(move |index| offset_at(&map, 8 * index));
        Some(Self {
            disk,
            pages: maps.take(MAX_MAPS).flat_map(listed).collect(),
            is_current: header[SIGNATURE..].starts_with(b"S1SUSPEND"),
            flags: header[FLAGS],
        })
    }

    /// Gives the pages of each compressed block. An image that is not compressed has none.
    pub fn blocks(&self) -> impl Iterator<Item = &[u64]> {
        // The first page describes the image.
        let mut rest = self
            .pages
            .get(1..)
            .filter(|_| self.flags & SF_NOCOMPRESS_MODE == 0)
            .unwrap_or_default();
        std::iter::from_fn(move || {
            let length = self.length_of_block(*rest.first()?)?;
            rest.split_off(..(LENGTH_BYTES + length).div_ceil(PAGE))
        })
    }

    fn length_of_block(&self, start: u64) -> Option<usize> {
        let length = page_at(self.disk, start)?.u64_at(0)? as usize;
        (1..2 * BLOCK_BYTES).contains(&length).then_some(length)
    }

    /// Returns `None` if the block is damaged, as it is once swap has used one of its pages again.
    pub fn decompress(&self, block: &[u64]) -> Option<Vec<u8>> {
        let pages = block.iter().map(|&offset| page_at(self.disk, offset));
        let pages = pages.collect::<Option<Vec<_>>>()?;
        let input = pages
            .as_flattened()
            .get(LENGTH_BYTES..)?
            .get(..self.length_of_block(block[0])?)?;
        let mut output = vec![0; BLOCK_BYTES];
        let length = match self.flags & SF_COMPRESSION_ALG_LZ4 {
            0 => lzo::decompress_into(input, &mut output).ok()?,
            _ => lz4_flex::block::decompress_into(input, &mut output).ok()?,
        };
        output.truncate(length);
        Some(output)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A disk whose one map is page 1, with a describing page and then one block of LZ4.
    fn disk_with(data: &[u8], flags: u8) -> Vec<u8> {
        let mut disk = vec![0; 4 * PAGE];
        (disk[FIRST_MAP], disk[FLAGS], disk[PAGE], disk[PAGE + 8]) = (1, flags, 2, 3);
        let length =
            lz4_flex::block::compress_into(data, &mut disk[3 * PAGE + LENGTH_BYTES..]).unwrap();
        disk[3 * PAGE] = length as u8;
        disk
    }

    #[test]
    fn an_image_is_read_back_even_after_its_resume() {
        let disk = disk_with(&b"again and ".repeat(50), SF_COMPRESSION_ALG_LZ4);
        let image = HibernationImage::on(&disk).unwrap();
        let blocks = Vec::from_iter(image.blocks().map(|it| image.decompress(it)));
        assert_eq!(
            (blocks, image.is_current),
            (vec![Some(b"again and ".repeat(50))], false)
        );

        let plain = disk_with(b"text", SF_NOCOMPRESS_MODE);
        assert_eq!(HibernationImage::on(&plain).unwrap().blocks().count(), 0);
        assert!(HibernationImage::on(&vec![0; PAGE]).is_none());
    }

    #[test]
    fn a_map_that_leads_back_to_itself_ends() {
        let mut disk = disk_with(b"text", 0);
        disk[PAGE + 8 * PAGES_PER_MAP] = 1;
        assert_eq!(
            HibernationImage::on(&disk).unwrap().pages.len(),
            2 * MAX_MAPS
        );
    }
}
