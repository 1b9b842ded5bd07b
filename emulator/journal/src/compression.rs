//! Tells which copies zram and zswap have made, by the code that wrote them.
//!
//! Their pages cannot be told by `struct page` in every kernel, and neither can the buffers in which
//! they compress, or pages that they have freed.

use linger_introspection::Task;
use linger_records::{FlowId, Region};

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

impl Journal {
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
