//! Finds the functions with which a kernel gives memory back. They differ from kernel to kernel.

use linger_records::ReleaseKind::{self, KernelStack, Madvise, Munmap, Pages, Slab, Vfree};

/// What a function does, and so which arguments it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Unmap,
    Remove,
    Madvise,
    VectorMadvise,
    Advise,
    /// The first argument points into a slab object.
    Kfree,
    CacheFree,
    BulkFree,
    /// An RCU callback frees all the objects of a sheaf.
    SheafFree,
    PageFree,
    BatchFree,
    ListFree,
    ArrayFree,
    Vfree,
    /// This is like `Vfree` if the second argument is not zero.
    AreaUnmap,
    QueueCallback,
    QueueFree,
    SystemCallEnd,
    InterruptEnd,
    TaskEnd,
}

/// A set of functions that together see all of some releases.
type Functions = &'static [(&'static str, Call)];

/// Each row has the kind of release that needs it, and the sets of functions that kernels have had
/// for that job. The first set of which the kernel has every function is probed. The functions are
/// called from other files or through pointers, or are too large to be inlined.
const NEEDED: [(ReleaseKind, &[Functions]); 11] = [
    (Munmap, &[&[("unmap_vmas", Call::Unmap)]]),
    (Munmap, &[&[("filemap_remove_folio", Call::Remove)]]),
    (Madvise, &[&[("__x64_sys_madvise", Call::Madvise)]]),
    (Slab, &[&[("kfree", Call::Kfree)]]),
    (Slab, &[&[("kmem_cache_free", Call::CacheFree)]]),
    (Slab, &[&[("kmem_cache_free_bulk", Call::BulkFree)]]),
    (Pages, PAGE_FREES),
    (Vfree, &[&[("vfree", Call::Vfree)]]),
    // The releases of `munmap` wait for this one too.
    (KernelStack, SYSTEM_CALL_ENDS),
    (KernelStack, &[&[("irqentry_exit", Call::InterruptEnd)]]),
    (KernelStack, &[&[("do_task_dead", Call::TaskEnd)]]),
];

const BATCH: (&str, Call) = ("free_unref_folios", Call::BatchFree);
const PAGE_FREES: &[Functions] = &[
    &[("__free_frozen_pages", Call::PageFree), BATCH],
    &[("free_frozen_pages", Call::PageFree), BATCH],
    &[("free_unref_page", Call::PageFree), BATCH],
    &[
        ("free_unref_page", Call::PageFree),
        ("free_unref_page_list", Call::ListFree),
    ],
];

const SYSTEM_CALL_ENDS: &[Functions] = &[
    &[("syscall_exit_to_user_mode", Call::SystemCallEnd)],
    // Where that function is inline, these labels of the entry code come after it.
    &[
        ("syscall_return_via_sysret", Call::SystemCallEnd),
        (
            "swapgs_restore_regs_and_return_to_usermode",
            Call::SystemCallEnd,
        ),
    ],
];

/// Each row has a function that some frees reach without passing those in `NEEDED`, and a symbol which
/// shows that a kernel has such frees.
const BYPASSES: [(ReleaseKind, (&str, Call), &str); 4] = [
    (
        Pages,
        ("__free_frozen_pages", Call::PageFree),
        "free_pages_nolock",
    ),
    (
        Pages,
        ("__free_pages_ok", Call::PageFree),
        "free_unref_page",
    ),
    (
        Slab,
        ("rcu_free_sheaf", Call::SheafFree),
        "__kfree_rcu_sheaf",
    ),
    (
        Slab,
        ("rcu_free_sheaf_nobarn", Call::SheafFree),
        "__kfree_rcu_sheaf",
    ),
];

/// These are probed if the kernel has them.
const OPTIONAL: Functions = &[
    // 32-bit code and io_uring come only through this one.
    ("do_madvise", Call::Advise),
    ("__x64_sys_process_madvise", Call::VectorMadvise),
    ("kfree_nolock", Call::Kfree),
    ("kvfree_rcu_cb", Call::Kfree),
    // This parks an object until its sheaf is full. The real free, and its wipe, may never come.
    ("__kfree_rcu_sheaf", Call::CacheFree),
    // The compiler may split a function, and let callers in the same file skip its first part.
    ("kfree.part.0", Call::Kfree),
    ("vfree.part.0", Call::Vfree),
    ("__vunmap", Call::AreaUnmap),
    // This one wipes pages before they reach the functions in `PAGE_FREES`.
    ("free_pages_bulk", Call::ArrayFree),
    ("call_rcu", Call::QueueCallback),
    ("kvfree_call_rcu", Call::QueueFree),
    ("kfree_call_rcu_nolock", Call::QueueFree),
];

/// These add to the labels in `SYSTEM_CALL_ENDS`. The loop would overwrite the stack before them.
const OTHER_SYSTEM_CALL_ENDS: [&str; 2] = ["exit_to_user_mode_loop", "sysret32_from_system_call"];

#[derive(Default)]
pub struct Found {
    /// An address may occur twice.
    pub functions: Vec<(u64, Call)>,
    /// The kinds of release that may be missed, each with a function that the kernel lacks.
    pub missing: Vec<(ReleaseKind, &'static str)>,
}

pub fn find(address_of: impl Fn(&str) -> Option<u64>) -> Found {
    let mut found = Found::default();
    let locate = |&(name, call): &(&str, Call)| Some((address_of(name)?, call));
    for (kind, sets) in NEEDED {
        let whole = |set: &Functions| set.iter().map(locate).collect::<Option<Vec<_>>>();
        if let Some(functions) = sets.iter().find_map(whole) {
            found.functions.extend(functions);
            continue;
        }
        // The functions that are left still see some of the releases.
        let all = || sets.iter().copied().flatten();
        found.functions.extend(all().filter_map(locate));
        let lacking = all().find(|function| locate(function).is_none());
        found.missing.extend(lacking.map(|it| (kind, it.0)));
    }
    for (kind, function, sign) in BYPASSES {
        match (address_of(sign), locate(&function)) {
            (None, _) => {}
            (Some(_), Some(function)) => found.functions.push(function),
            (Some(_), None) => found.missing.push((kind, function.0)),
        }
    }
    found.functions.extend(OPTIONAL.iter().filter_map(locate));
    if locate(&SYSTEM_CALL_ENDS[0][0]).is_none() {
        let others = OTHER_SYSTEM_CALL_ENDS.map(|name| (name, Call::SystemCallEnd));
        found.functions.extend(others.iter().filter_map(locate));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is missing for pages, in a kernel that has these symbols. Each has its index as its address.
    fn for_pages(symbols: &str) -> (Vec<u64>, Vec<&'static str>) {
        let found = find(|name| Some(symbols.split(' ').position(|it| it == name)? as u64));
        let missing = found.missing.iter().filter(|it| it.0 == Pages);
        let mut addresses = Vec::from_iter(found.functions.iter().map(|it| it.0));
        addresses.sort_unstable();
        addresses.dedup();
        (addresses, missing.map(|it| it.1).collect())
    }

    #[test]
    fn only_the_first_whole_set_of_functions_is_probed() {
        let symbols = "free_frozen_pages __free_frozen_pages free_unref_folios free_pages_nolock";
        assert_eq!(for_pages(symbols), (vec![1, 2], vec![]));
    }

    #[test]
    fn a_function_that_is_missing_is_named_and_the_rest_are_probed() {
        let symbols = "free_frozen_pages free_unref_folios free_pages_nolock";
        assert_eq!(
            for_pages(symbols),
            (vec![0, 1], vec!["__free_frozen_pages"])
        );
        let (probed, missing) = for_pages("free_unref_page __free_pages_ok");
        assert_eq!((probed, missing.len()), (vec![0, 1], 1));
    }
}
