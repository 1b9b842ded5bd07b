//! Recognises the allocators in a program or library, and finds the instructions to watch.

use std::sync::LazyLock;

use linger_records::PoolFunction;
use memchr::memmem;

use super::python::{self, FreeListPush};
use crate::writers::Program;

/// Programs that link jemalloc in often give its functions one of the last two.
const PREFIXES: [&str; 3] = ["", "je_", "_rjem_"];
/// A file that has one of these is jemalloc or mimalloc.
const FOLLOWED: [&str; 3] = ["mallocx", "sdallocx", "mi_free"];
/// The other functions of theirs that change what is known of a block.
const ADJUSTMENTS: [(&str, Adjustment); 8] = [
    ("malloc_usable_size", Adjustment::UsableSize),
    ("sallocx", Adjustment::UsableSize),
    ("mi_usable_size", Adjustment::UsableSize),
    ("xallocx", Adjustment::ResizeInPlace),
    ("mi_heap_set_default", Adjustment::DefaultPool),
    ("mi_heap_delete", Adjustment::DissolvePool),
    ("mallctl", Adjustment::Control),
    ("mallctlnametomib", Adjustment::Control),
];
/// A file that has one of these is glibc, its loader or musl, or has one of them linked in.
const C_LIBRARIES: [&str; 5] = [
    "gnu_get_libc_version",
    "_int_malloc",
    "_rtld_global",
    "__dls3",
    "__libc_malloc_impl",
];
/// These belong to V8, Ruby, LuaJIT and Boehm's collector, whose heaps linger cannot read.
const OTHER_RUNTIMES: [&str; 4] = [
    "_ZN2v87Isolate10GetCurrentEv",
    "ruby_init",
    "luaJIT_setmode",
    "GC_malloc",
];
/// mimalloc, jemalloc and tcmalloc start their messages so, even in a file that has been stripped.
const ALLOCATORS_MESSAGES: [&str; 3] = ["mimalloc: error: ", "<jemalloc>: ", "tcmalloc: "];
/// Only a free-threaded Python has this function, and it always uses its own copy of mimalloc.
const FREE_THREADED_PYTHON: &str = "_Py_DecRefShared";
const PHP_SIZES: &str = "8 16 24 32 40 48 56 64 80 96 112 128 160 192 224 256 320 384 448 512 640 768 896 1024 1280 1536 1792 2048 2560 3072 large";

static FOLLOWED_FUNCTIONS: LazyLock<Vec<PoolFunction>> = LazyLock::new(|| {
    let signatures = |text: &'static str| {
        text.lines()
            .filter(|it| !it.starts_with('#'))
            .flat_map(|it| it.split(';'))
    };
    let allocating = signatures(include_str!("allocating.txt")).map(PoolFunction::allocating);
    let freeing = signatures(include_str!("freeing.txt")).map(PoolFunction::freeing);
    allocating
        .chain(freeing)
        .map(|it| it.expect("the tables are well formed"))
        .collect()
});

/// The allocators that a file has, or that a process has mapped, beside the C library's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allocators {
    pub python: bool,
    pub php: bool,
    pub go: bool,
    pub apr: bool,
    /// jemalloc or mimalloc.
    pub followed: bool,
    /// One of APR's pools that linger cannot find.
    pub has_hidden_pool: bool,
    /// An allocator or a runtime that linger does not understand.
    pub unknown: bool,
    /// The same, if it frees without a function that linger could watch.
    pub frees_unseen: bool,
}

impl Allocators {
    pub fn add(&mut self, other: Self) {
        self.python |= other.python;
        self.php |= other.php;
        self.go |= other.go;
        self.apr |= other.apr;
        self.followed |= other.followed;
        self.unknown |= other.unknown;
        self.frees_unseen |= other.frees_unseen;
    }
}

/// What happens at an instruction of an allocator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolEvent {
    Followed(&'static PoolFunction),
    Declared(&'static PoolFunction),
    Adjusted(Adjustment),
    PythonFree(FreeListPush),
    PhpFree,
    PhpRealloc,
    PhpRequestEnds,
    AprPoolFree,
    AprBucketFree,
    AprNodesFree,
    GoSweepBegins,
    /// The span that this thread is sweeping shows which objects are left.
    GoSweepEnds,
}

/// A call that neither allocates nor frees a whole block. Its first argument is its subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Adjustment {
    /// It returns a block's true size, and the program may then use all of that.
    UsableSize,
    /// It returns the size that a block has now.
    ResizeInPlace,
    /// The thread's next blocks come from this pool.
    DefaultPool,
    /// The pool ends, and its blocks stay in use.
    DissolvePool,
    /// It names one of jemalloc's controls, some of which free a whole arena.
    Control,
    /// It makes one of APR's pools that no other pool leads to.
    HiddenPool,
}

/// Gives the allocators in a file, and the address and meaning of each instruction to watch.
pub(crate) fn allocators_in(program: &Program) -> (Allocators, Vec<(u64, PoolEvent)>) {
    let has = |name: &str| program.symbol(name).is_some();
    let prefixed = |name: &'static str| {
        PREFIXES
            .iter()
            .filter_map(move |it| program.symbol(&format!("{it}{name}")))
    };
    let mut found = Allocators {
        python: has("PyObject_Free") && has("Py_FinalizeEx"),
        php: has("_efree"),
        go: has("runtime.mallocgc"),
        apr: has("apr_pool_destroy"),
        followed: FOLLOWED.iter().any(|it| prefixed(it).next().is_some()),
        frees_unseen: OTHER_RUNTIMES.into_iter().any(has),
        ..Allocators::default()
    };
    let has_message = |it: &&str| memmem::find(&program.bytes, it.as_bytes()).is_some();
    found.frees_unseen |= match found.python {
        true => has(FREE_THREADED_PYTHON),
        false => !found.followed && ALLOCATORS_MESSAGES.iter().any(has_message),
    };
    let has_own_malloc = has("malloc") && has("free") && !C_LIBRARIES.into_iter().any(has);
    found.unknown = found.frees_unseen || has_own_malloc && !found.followed;

    let mut events = Vec::new();
    for function in FOLLOWED_FUNCTIONS.iter().filter(|_| found.followed) {
        events.extend(prefixed(&function.name).map(|at| (at, PoolEvent::Followed(function))));
    }
    for (name, adjustment) in ADJUSTMENTS.into_iter().filter(|_| found.followed) {
        events.extend(prefixed(name).map(|at| (at, PoolEvent::Adjusted(adjustment))));
    }
    let named = [
        ("_efree", PoolEvent::PhpFree),
        ("_erealloc", PoolEvent::PhpRealloc),
        ("_erealloc2", PoolEvent::PhpRealloc),
        ("zend_mm_shutdown", PoolEvent::PhpRequestEnds),
        ("apr_pool_clear", PoolEvent::AprPoolFree),
        ("apr_pool_destroy", PoolEvent::AprPoolFree),
        ("apr_bucket_free", PoolEvent::AprBucketFree),
        ("apr_allocator_free", PoolEvent::AprNodesFree),
        (
            "apr_pool_create_unmanaged_ex",
            PoolEvent::Adjusted(Adjustment::HiddenPool),
        ),
        ("runtime.(*sweepLocked).sweep", PoolEvent::GoSweepBegins),
        ("runtime.newMarkBits", PoolEvent::GoSweepEnds),
    ];
    events.extend(
        named
            .into_iter()
            .filter_map(|(name, event)| Some((program.symbol(name)?, event))),
    );
    for size in PHP_SIZES.split(' ').filter(|_| found.php) {
        events.extend(
            program
                .symbol(&format!("_efree_{size}"))
                .map(|at| (at, PoolEvent::PhpFree)),
        );
    }
    if found.python {
        let (start, code) = program.text().unwrap_or_default();
        let pushes = python::free_list_pushes(code);
        found.frees_unseen |= pushes.is_empty();
        events.extend(
            pushes
                .into_iter()
                .map(|(at, push)| (start + at as u64, PoolEvent::PythonFree(push))),
        );
    }
    // Many of the names are aliases.
    events.sort_by_key(|it| it.0);
    events.dedup_by_key(|it| it.0);
    (found, events)
}
