//! Describes which registers take part in a memory access.
//!
//! When a tainted access calls the engine, the engine has to know whose origins to read and set.
//! The pass works that out at translation time and gives the access the number of a [`Route`]. For
//! `mov rax, [rsi]` the route is from `rsi` to `rax`, and for `mov [rdi], rbx` it is from `rbx`.

use std::ops::{BitOr, BitOrAssign};

use rustc_hash::FxHashMap;

use crate::cpu::Layout;

/// A set of the things that have an origin. Indices 0 to 15 are the general registers, 16 to 31 are
/// the vector registers, 32 is the whole x87 stack, and 33 is the value that the current
/// instruction has loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RegisterSet(u64);

impl RegisterSet {
    pub const COUNT: u32 = 34;
    pub const NONE: Self = Self(0);
    pub const GENERAL: Self = Self(0xffff);
    pub const VECTOR: Self = Self(0xffff << 16);
    pub const X87: Self = Self::one(32);
    pub const LOADED: Self = Self::one(33);

    pub const fn one(index: u32) -> Self {
        Self(1 << index)
    }

    /// Returns the set of the register at `offset` from `env`, which is empty if no register is
    /// there.
    pub fn at(layout: &Layout, offset: u32) -> Self {
        if layout.is_general(offset) {
            Self::one((offset - layout.general(0)) / 8)
        } else if let Some(number) = layout.vector_at(offset) {
            Self::one(16 + number)
        } else if layout.is_x87(offset) {
            Self::X87
        } else {
            Self::NONE
        }
    }

    pub fn bits(self) -> u64 {
        self.0
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Yields the members from the highest index down, so [`Self::LOADED`] comes before any
    /// register.
    pub fn indices(self) -> impl Iterator<Item = u32> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let index = rest.checked_ilog2()?;
            rest ^= 1 << index;
            Some(index)
        })
    }
}

impl BitOr for RegisterSet {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for RegisterSet {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Route {
    /// The registers from which a store's value, or a load's address, is computed.
    pub from: RegisterSet,
    /// The registers that receive a load's value.
    pub to: RegisterSet,
}

/// A route's number has to fit in the 15 spare bits of TCG's description of an access.
const MAX_ROUTES: usize = 1 << 15;

/// Assigns numbers to routes, so that generated code can refer to them.
pub struct Routes {
    all: Vec<Route>,
    numbers: FxHashMap<Route, u16>,
}

impl Default for Routes {
    fn default() -> Self {
        Self {
            all: vec![Route::default()],
            numbers: FxHashMap::from_iter([(Route::default(), 0)]),
        }
    }
}

impl Routes {
    /// Returns the number of `route`. x86 code has far fewer routes than there are numbers. If they
    /// did run out, further accesses would get the empty route, and their parents would be guessed.
    pub fn intern(&mut self, route: Route) -> u16 {
        *self.numbers.entry(route).or_insert_with(|| {
            if self.all.len() == MAX_ROUTES {
                return 0;
            }
            self.all.push(route);
            self.all.len() as u16 - 1
        })
    }

    pub fn get(&self, number: u16) -> Route {
        self.all[usize::from(number)]
    }
}
