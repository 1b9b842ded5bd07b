//! Remembers what the observers want at each probed address, until they next hear an event.
//!
//! A busy loop passes the same few probes millions of times, and asking every observer is slow.

use linger_observers::Interest;

const SLOTS: usize = 256;

#[derive(Clone, Copy)]
struct Known {
    pc: u64,
    era: u64,
    interest: Interest,
}

pub struct Interests {
    known: [Option<Known>; SLOTS],
    /// This counts the calls of [`Self::forget`], which is cheaper than emptying the table.
    era: u64,
}

impl Default for Interests {
    fn default() -> Self {
        Self {
            known: [None; _],
            era: 0,
        }
    }
}

impl Interests {
    pub fn forget(&mut self) {
        self.era += 1;
    }

    #[inline]
    pub fn at(&mut self, pc: u64, ask: impl FnOnce() -> Interest) -> Interest {
        // Functions start at aligned addresses, so the low bits alone would crowd a few slots.
        let slot = (pc.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2())) as usize;
        let era = self.era;
        match &mut self.known[slot] {
            Some(known) if (known.pc, known.era) == (pc, era) => known.interest,
            stale => {
                let interest = ask();
                *stale = Some(Known { pc, era, interest });
                interest
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_holds_for_its_own_address_until_it_is_forgotten() {
        let mut interests = Interests::default();
        assert_eq!(interests.at(7, || Interest::None), Interest::None);
        assert_eq!(interests.at(7, || Interest::Always), Interest::None);
        interests.forget();
        for pc in 0..4 * SLOTS as u64 {
            assert_eq!(interests.at(pc, || Interest::Always), Interest::Always);
        }
        let pc = 1 << 40;
        assert_eq!(interests.at(pc, || Interest::None), Interest::None);
    }
}
