//! Tells which copies zram and zswap have made, by the code that wrote them.
//!
//! Their pages cannot be told by `struct page` in every kernel, and neither can the buffers in which
//! they compress, or pages that they have freed.

use linger_introspection::{ContextId, Task};
use linger_records::{FlowId, Loss, Region};

use crate::journal::Journal;
use crate::spaces::Actor;

/// How far back the page that was compressed is looked for.
const MAX_ANCESTORS: usize = 64;

/// A copy was made for the first of these whose function is on its call stack. Each is called through a
/// pointer or from another file, so none is inlined. `None` is for what comes out of the store.
const STORES: [(&str, Option<Region>); 7] = [
    ("zcomp_decompress", None),
    ("zswap_writeback_entry", None),
    ("zram_submit_bio", Some(Region::Zram)),
    ("zram_rw_page", Some(Region::Zram)),
    ("recompress_store", Some(Region::Zram)),
    ("zswap_store", Some(Region::Zswap)),
    ("zswap_frontswap_store", Some(Region::Zswap)),
];
/// These only move what is already stored.
const MOVERS: [&str; 2] = ["zs_compact", "zs_page_migrate"];
/// The function that copies RAM for a hibernation image is this near the top of its call stacks.
const SAVE: (&str, usize) = ("swsusp_save", 4);

impl Journal {
    /// Names each way in which zram or zswap may hold a copy that no row counts as recoverable.
    pub fn compression_losses(&self) -> impl Iterator<Item = String> {
        let touching = || {
            (0..)
                .zip(&self.has_touched_taint)
                .filter(|it| *it.1)
                .map(|it| it.0)
        };
        let functions = |context: ContextId| self.contexts.kernel_functions(context);
        let is_storing = |context: ContextId| {
            functions(context).any(|name| STORES.iter().any(|it| it.0 == name && it.1.is_some()))
        };
        // The entries of zstd's Huffman table look like pointers, so a look-up passes no taint on.
        let is_zstd = |context: &ContextId| {
            (functions(*context).next())
                .is_some_and(|it| it.starts_with("ZSTD_") || it.starts_with("HUF_"))
        };
        let has_zstd = touching().filter(is_zstd).any(is_storing);
        // A hibernation copies every page, so zram's are no longer known by their writer.
        let has_hibernated =
            touching().any(|it| functions(it).take(SAVE.1).any(|name| name == SAVE.0));
        [
            (has_zstd, "zram or zswap made with zstd"),
            (
                has_hibernated && touching().any(is_storing),
                "went through a hibernation",
            ),
        ]
        .into_iter()
        .filter(|it| it.0)
        .map(|it| format!("{}{}", Loss::COMPRESSED_COPY, it.1))
    }

    /// If zram or zswap made this copy, names that one, and the process whose page it came from.
    pub fn compressed_by(&self, flow: FlowId) -> Option<(Region, Option<Task>)> {
        let lineage =
            || std::iter::successors(Some(flow), |&it| self.entry(it).parent).take(MAX_ANCESTORS);
        let functions_of = |flow| match Actor::of(self.entry(flow).author) {
            Actor::Code(context) => Vec::from_iter(self.contexts.kernel_functions(context)),
            Actor::Device(_) => Vec::new(),
        };
        let functions = lineage()
            .map(functions_of)
            .find(|all| !MOVERS.iter().any(|it| all.contains(it)))?;
        let region = STORES.into_iter().find(|it| functions.contains(&it.0))?.1?;
        let original = lineage().find(|&it| self.process_of(it).is_some());
        Some((region, original.and_then(|it| self.last_write(it)?.task)))
    }
}
