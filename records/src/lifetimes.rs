//! Statistics on how long data stays in a process's heap.

use serde::{Deserialize, Serialize};

/// The names of the three lifetimes that are measured for each byte. All start at the byte's first
/// write. The ideal one ends at its last read, the secure one when it is freed, and the natural one
/// when it is next overwritten.
pub const SPANS: [&str; 3] = ["ideal", "secure", "natural"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lifetimes {
    pub process: String,
    /// The totals for each function that allocated memory.
    pub sites: Vec<(String, Tally)>,
    /// A histogram for each of [`SPANS`]. Entry n counts the bytes whose lifetime was at least
    /// 2^(n-1) ns and less than 2^n ns.
    pub spread: [Vec<u64>; 3],
}

/// The totals for one allocation site. Every count is a number of bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub allocated: u64,
    pub written: u64,
    /// The written bytes that were later freed.
    pub freed: u64,
    /// The written bytes that were later overwritten.
    pub overwritten: u64,
    /// The bytes that were allocated here and still held an earlier block's data when their process
    /// was last seen.
    pub holes: u64,
    /// For each of [`SPANS`], the sum of the written bytes' lifetimes in nanoseconds, and the sum
    /// of their squares.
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
