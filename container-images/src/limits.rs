//! Limits on the size of an image.

/// The size of all layers together, uncompressed.
pub const BYTES: u64 = 16 << 30;
/// The number of files, folders and links in all layers together.
pub const ENTRIES: usize = 500_000;
pub const LAYERS: usize = 256;
/// How deeply folders may nest.
pub const DEPTH: usize = 128;
/// The size of an index, a manifest or a configuration, and of the headers of one file in a layer.
pub const DESCRIPTION_BYTES: u64 = 4 << 20;
/// The number of manifests and indexes that are read to find an image.
pub const MANIFESTS: usize = 256;
