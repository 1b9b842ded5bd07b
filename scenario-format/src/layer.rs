//! The defences in user space that a guest can have.

use std::str::FromStr;

use crate::error::{Parsed, suggest};
use crate::fields::Field;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    Heap,
    Stack,
    Jvm,
    Shreds,
}

impl Layer {
    pub const ALL: &[Self] = &[Self::Heap, Self::Stack, Self::Jvm, Self::Shreds];

    pub fn name(self) -> &'static str {
        match self {
            Self::Heap => "heap",
            Self::Stack => "stack",
            Self::Jvm => "jvm",
            Self::Shreds => "shreds",
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Heap => "Dynamically linked programs zero heap blocks as they free them",
            Self::Stack => "Code compiled by the guest's GCC zeroes each stack frame on return",
            Self::Jvm => "`java` zeroes the memory that its garbage collector frees",
            Self::Shreds => "`shred-cc` compiles programs that use shreds",
        }
    }

    pub(crate) fn read(field: Field) -> Parsed<Self> {
        field.choice(Self::ALL, Self::name)
    }
}

impl FromStr for Layer {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let names = Vec::from_iter(Self::ALL.iter().map(|it| it.name()));
        let found = Self::ALL.iter().copied().find(|it| it.name() == name);
        found.ok_or_else(|| format!("unknown layer `{name}`; {}", suggest(name, &names)))
    }
}
