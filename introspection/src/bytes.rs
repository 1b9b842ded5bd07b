//! Little-endian reads that return `None`, instead of panicking, when they run off the slice.

pub(crate) trait Bytes {
    fn array_at<const N: usize>(&self, offset: usize) -> Option<[u8; N]>;

    /// Returns the bytes before the first NUL, or all of them if there is no NUL.
    fn until_nul(&self) -> &[u8];

    fn u16_at(&self, offset: usize) -> Option<u16> {
        self.array_at(offset).map(u16::from_le_bytes)
    }

    fn u32_at(&self, offset: usize) -> Option<u32> {
        self.array_at(offset).map(u32::from_le_bytes)
    }

    fn u64_at(&self, offset: usize) -> Option<u64> {
        self.array_at(offset).map(u64::from_le_bytes)
    }
}

impl Bytes for [u8] {
    fn array_at<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        self.get(offset..)?.first_chunk().copied()
    }

    fn until_nul(&self) -> &[u8] {
        &self[..memchr::memchr(0, self).unwrap_or(self.len())]
    }
}
