//! Decides when there are too many tainted accesses to log, and which of them may then be skipped.
//!
//! Logging an access costs about 400 ns, and hashing a secret makes millions of them. So logging
//! draws on two token buckets that guest time refills: a small one for *noise* (bytes that depend
//! on all of the secret, as in a hash), and a large one for everything else. When a bucket is
//! empty, *sampling* starts. Generated code then moves such tags without calling the engine, though
//! it stores them only to pages that have a [`Permit`].
//!
//! Tags stay exact throughout. Sampling gives up only the exact writer and parent of a byte.

use rustc_hash::FxHashMap;

use super::Location;
use crate::tag;

/// The size of each bucket, in accesses: first for noise, then for everything else.
const BUCKET_SIZES: [u64; 2] = [1 << 15, 1 << 20];
/// Each copy of a long secret takes many accesses, so the second bucket holds at least this many for
/// each of its bytes.
const MIN_ACCESSES_PER_BYTE: u64 = 16;
/// Each bucket regains one access in this much guest time, which limits logging to a few percent of
/// a run.
const NS_PER_ACCESS: u64 = 32_000;
/// Sampling ends when a bucket has regained this many accesses, which is enough to find exact
/// parents again.
const MIN_ACCESSES_TO_RESUME: u64 = 512;

/// Which tags may be moved without being logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub enum Sampling {
    Nothing,
    /// Only the tag of bytes that depend on all of the secret.
    Noise,
    All,
}

/// Permission for generated code to store to one page without logging, while sampling is on.
///
/// A store to a page without a permit is always logged. That store can earn the page a permit, and
/// is then reported as the writer of the unlogged stores that follow. So even under sampling, each
/// tainted page has a recorded writer and owner. All permits are revoked when the CPU enters or
/// leaves the kernel or changes address space, because a page may then change owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub enum Permit {
    /// Every store that touches taint is logged.
    Nothing,
    /// Clean bytes may be stored over tainted ones.
    Erase,
    /// Tainted bytes may be stored too.
    Write,
}

impl Permit {
    pub fn needed_for(tags: &[u8]) -> Self {
        match tag::union(tags) {
            0 => Self::Erase,
            _ => Self::Write,
        }
    }
}

/// A token bucket, measured in guest time. Each logged access takes [`NS_PER_ACCESS`] from it.
#[derive(Clone, Copy)]
struct TokenBucket {
    capacity_ns: u64,
    /// The guest time at which the bucket will be full again.
    full_at_ns: u64,
}

impl TokenBucket {
    /// Returns how many accesses can be logged at time `ns`.
    fn left(self, ns: u64) -> u64 {
        (self.capacity_ns).saturating_sub(self.full_at_ns.saturating_sub(ns)) / NS_PER_ACCESS
    }

    fn spend(&mut self, ns: u64) {
        self.full_at_ns = (self.full_at_ns.max(ns) + NS_PER_ACCESS).min(ns + self.capacity_ns);
    }
}

pub struct Sampler {
    is_off: bool,
    noise: u8,
    sampling: Sampling,
    /// The bucket for noise, then the bucket for everything else.
    buckets: [TokenBucket; 2],
    permits: FxHashMap<Location, Permit>,
    start_counts: [u64; 2],
}

impl Sampler {
    pub fn new(secret_length: usize) -> Self {
        let all = tag::of_positions(0..secret_length.min(tag::CODE_COUNT));
        let bucket = |accesses| TokenBucket {
            capacity_ns: accesses * NS_PER_ACCESS,
            full_at_ns: 0,
        };
        let [for_noise, for_rest] = BUCKET_SIZES;
        let for_rest = for_rest.max(MIN_ACCESSES_PER_BYTE * secret_length as u64);
        Self {
            is_off: false,
            noise: if secret_length > 1 { all } else { u8::MAX },
            sampling: Sampling::Nothing,
            buckets: [for_noise, for_rest].map(bucket),
            permits: FxHashMap::default(),
            start_counts: [0; 2],
        }
    }

    /// Makes the buckets bottomless, so that sampling never starts.
    pub fn switch_off(&mut self) {
        self.is_off = true;
    }

    /// Returns the tag of noise. Its lowest bit is always set, which generated code relies on.
    pub fn noise(&self) -> u8 {
        self.noise
    }

    /// Returns how many times sampling has started: first for noise, then for all tags.
    pub fn start_counts(&self) -> [u64; 2] {
        self.start_counts
    }

    pub fn sampling(&self) -> Sampling {
        self.sampling
    }

    /// Returns true if bytes with these tags may be loaded without logging. Storing or overwriting
    /// them also needs a permit.
    pub fn may_go_unlogged(&self, tags: &[u8]) -> bool {
        match self.sampling {
            Sampling::Nothing => false,
            Sampling::Noise => self.is_noise(tags),
            Sampling::All => true,
        }
    }

    /// Returns true if a store at `at` that replaces the tags `old` with `new` need not be logged.
    pub fn may_store_unlogged(&self, at: Location, old: &[u8], new: &[u8]) -> bool {
        let is_permitted = |permit: &Permit| *permit >= Permit::needed_for(new);
        self.may_go_unlogged(old)
            && self.may_go_unlogged(new)
            && self.permits.get(&at.page()).is_some_and(is_permitted)
    }

    /// Charges one logged access, which involved these `tags`, to its bucket. If that empties the
    /// bucket and so widens sampling, returns the new mode.
    pub fn spend(&mut self, tags: [&[u8]; 2], ns: u64) -> Option<Sampling> {
        (!self.is_off).then_some(())?;
        let (kind, needed) = match tags.iter().all(|tags| self.is_noise(tags)) {
            true => (0, Sampling::Noise),
            false => (1, Sampling::All),
        };
        self.buckets[kind].spend(ns);
        (self.sampling < needed && self.buckets[kind].left(ns) == 0).then(|| {
            self.start_counts[kind] += 1;
            self.sampling = needed;
            needed
        })
    }

    /// If the buckets have refilled enough to reduce or end sampling, returns the new mode.
    pub fn relax(&mut self, ns: u64) -> Option<Sampling> {
        let [noise, rest] = self.buckets.map(|it| it.left(ns) < MIN_ACCESSES_TO_RESUME);
        let needed = match (noise, rest) {
            (_, true) => Sampling::All,
            (true, _) => Sampling::Noise,
            _ => Sampling::Nothing,
        };
        (needed < self.sampling).then(|| {
            self.sampling = needed;
            needed
        })
    }

    /// Raises the permit of the page at `at` to at least `permit`, and returns the resulting
    /// permit.
    pub fn grant(&mut self, at: Location, permit: Permit) -> Permit {
        let held = self.permits.entry(at.page()).or_insert(permit);
        *held = permit.max(*held);
        *held
    }

    /// Revokes every permit, and returns the pages that had one, sorted by address.
    pub fn revoke_all(&mut self) -> Vec<(Location, Permit)> {
        // The map is replaced because clearing it takes time in proportion to its largest past
        // size.
        let mut all: Vec<_> = std::mem::take(&mut self.permits).into_iter().collect();
        all.sort_unstable_by_key(|(page, _)| page.address);
        all
    }

    fn is_noise(&self, tags: &[u8]) -> bool {
        tags.iter().all(|&tag| tag == 0 || tag == self.noise)
    }
}
