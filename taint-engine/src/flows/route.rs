//! Which registers an access takes its value or address from, and gives its value to.

use std::ops::{BitOr, BitOrAssign};

use rustc_hash::FxHashMap;

use crate::cpu::Layout;

/// A set of the places that have an origin: the 16 general registers, the 16 vector registers,
/// the x87 stack as a whole, and what the running instruction has loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cells(u64);

impl Cells {
    pub const COUNT: u32 = 34;
    pub const NONE: Self = Self(0);
    pub const GENERAL: Self = Self(0xffff);
    pub const VECTOR: Self = Self(0xffff << 16);
    pub const X87: Self = Self::one(32);
    pub const LOADED: Self = Self::one(33);

    pub const fn one(index: u32) -> Self {
        Self(1 << index)
    }

    /// The register at this offset from `env`, if there is one.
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

    /// Highest first, and so [`Cells::LOADED`] before any register.
    pub fn indices(self) -> impl Iterator<Item = u32> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let index = rest.checked_ilog2()?;
            rest ^= 1 << index;
            Some(index)
        })
    }
}

impl BitOr for Cells {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Cells {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Route {
    /// What a store's value, or a load's address, is made from.
    pub from: Cells,
    /// The registers that a load's value reaches.
    pub to: Cells,
}

/// As many as fit the spare bits of an access.
const MAX_ROUTES: usize = 1 << 15;

/// Numbers routes, for generated code to name them by.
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
    /// x86 has far fewer routes than there are numbers. Past them, parents would only be guessed.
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
