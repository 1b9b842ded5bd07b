//! How long the bytes of a heap live.

use serde::{Deserialize, Serialize};

/// The three spans, each of which starts at a byte's first write: until its last read, until it is
/// freed, and until it is next overwritten.
pub const SPANS: [&str; 3] = ["ideal", "secure", "natural"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lifetimes {
    pub process: String,
    /// By the function that allocated.
    pub sites: Vec<(String, Tally)>,
    /// For each span, how many bytes ended it after under 2^n ns, and no less than half that.
    pub spread: [Vec<u64>; 3],
}

/// Counts are of bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub allocated: u64,
    pub written: u64,
    /// These two are among those that were written.
    pub freed: u64,
    pub overwritten: u64,
    /// Allocated here, and still holding an earlier block's data when their process was last seen.
    pub holes: u64,
    /// For each span, over all written bytes: the sum of nanoseconds, and of their squares.
    pub sums: [[f64; 2]; 3],
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        self.allocated += other.allocated;
        self.written += other.written;
        self.freed += other.freed;
        self.overwritten += other.overwritten;
        self.holes += other.holes;
        let sums = self.sums.as_flattened_mut().iter_mut();
        (sums.zip(other.sums.as_flattened())).for_each(|(sum, more)| *sum += more);
    }

    /// The mean and the standard deviation of each span, if anything was written.
    pub fn spans(&self) -> [Option<[f64; 2]>; 3] {
        self.sums.map(|sums| {
            let [mean, mean_square] = sums.map(|sum| sum / self.written as f64);
            (self.written > 0).then(|| [mean, (mean_square - mean * mean).max(0.0).sqrt()])
        })
    }
}
