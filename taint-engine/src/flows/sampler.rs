//! Decides when there is too much taint to log each access, and what may then go unlogged.
//!
//! Tags are always moved in full. Sampling gives up only the exact writer and parent of a byte.

use rustc_hash::FxHashMap;

use super::Location;
use crate::tag;

/// How many accesses to noise, and to anything else, are logged in a burst.
const BURSTS: [u64; 2] = [1 << 15, 1 << 20];
/// One more is earned in this much guest time, which keeps the log to a few percent of a run.
const NS_PER_ACCESS: u64 = 32_000;
/// Sampling ends once this many are earned: enough to find true parents again.
const LEAST_TO_RESUME: u64 = 512;

/// Which tags move without the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub enum Sampling {
    Nothing,
    /// Bytes that are mixed from all of the secret, as in a hash.
    Noise,
    All,
}

/// Which of those may be stored to a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub enum Permit {
    Nothing,
    Erase,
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

/// Guest time that is saved up, and spent on logging.
#[derive(Clone, Copy)]
struct Budget {
    most_ns: u64,
    /// When it will be full again.
    full_at_ns: u64,
}

impl Budget {
    fn left(self, ns: u64) -> u64 {
        (self.most_ns).saturating_sub(self.full_at_ns.saturating_sub(ns)) / NS_PER_ACCESS
    }

    fn spend(&mut self, ns: u64) {
        self.full_at_ns = (self.full_at_ns.max(ns) + NS_PER_ACCESS).min(ns + self.most_ns);
    }
}

pub struct Sampler {
    noise: u8,
    sampling: Sampling,
    /// For noise, and for the rest.
    budgets: [Budget; 2],
    permits: FxHashMap<Location, Permit>,
    /// How often each kind of sampling has begun.
    pub spells: [u64; 2],
}

impl Sampler {
    pub fn new(secret_length: usize) -> Self {
        let all = tag::of_positions(0..secret_length.min(tag::CODE_COUNT));
        let budget = |accesses| Budget {
            most_ns: accesses * NS_PER_ACCESS,
            full_at_ns: 0,
        };
        Self {
            noise: if secret_length > 1 { all } else { u8::MAX },
            sampling: Sampling::Nothing,
            budgets: BURSTS.map(budget),
            permits: FxHashMap::default(),
            spells: [0; 2],
        }
    }

    /// The tag of noise. It is odd.
    pub fn noise(&self) -> u8 {
        self.noise
    }

    pub fn sampling(&self) -> Sampling {
        self.sampling
    }

    /// Whether these tags may be loaded, or with a permit stored or overwritten, unlogged.
    pub fn lets_by(&self, tags: &[u8]) -> bool {
        match self.sampling {
            Sampling::Nothing => false,
            Sampling::Noise => self.is_noise(tags),
            Sampling::All => true,
        }
    }

    pub fn lets_store(&self, at: Location, old: &[u8], new: &[u8]) -> bool {
        let is_permitted = |permit: &Permit| *permit >= Permit::needed_for(new);
        self.lets_by(old)
            && self.lets_by(new)
            && self.permits.get(&at.page()).is_some_and(is_permitted)
    }

    /// Counts an access that is logged. Gives the new kind of sampling, if that starts now.
    pub fn spend(&mut self, tags: [&[u8]; 2], ns: u64) -> Option<Sampling> {
        let (kind, needed) = match tags.iter().all(|tags| self.is_noise(tags)) {
            true => (0, Sampling::Noise),
            false => (1, Sampling::All),
        };
        self.budgets[kind].spend(ns);
        (self.sampling < needed && self.budgets[kind].left(ns) == 0).then(|| {
            self.spells[kind] += 1;
            self.sampling = needed;
            needed
        })
    }

    /// Gives the new kind of sampling, if enough has been earned for a lesser one.
    pub fn relax(&mut self, ns: u64) -> Option<Sampling> {
        let [noise, rest] = self.budgets.map(|it| it.left(ns) < LEAST_TO_RESUME);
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

    /// Gives the permit that the page now has.
    pub fn grant(&mut self, at: Location, permit: Permit) -> Permit {
        let held = self.permits.entry(at.page()).or_insert(permit);
        *held = permit.max(*held);
        *held
    }

    /// A page can change hands whenever the kernel runs, and must then be sampled again.
    pub fn revoke_all(&mut self) -> Vec<(Location, Permit)> {
        // Taken, since clearing a map that once was large takes as long as it was.
        let mut all: Vec<_> = std::mem::take(&mut self.permits).into_iter().collect();
        all.sort_unstable_by_key(|(page, _)| page.address);
        all
    }

    fn is_noise(&self, tags: &[u8]) -> bool {
        tags.iter().all(|&tag| tag == 0 || tag == self.noise)
    }
}
