//! The hardware that a guest runs on.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Parsed, suggest};
use crate::fields::Field;

/// Declares a choice among a few names, of which the first is the default.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident, $noun:literal { $($(#[$more:meta])* $value:ident = $text:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $name {
            #[default]
            $($(#[$more])* $value,)+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$value),+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$value => $text,)+
                }
            }

            pub(crate) fn read(field: Field) -> Parsed<Self> {
                field.choice(Self::ALL, Self::name)
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(name: &str) -> Result<Self, String> {
                let names = Vec::from_iter(Self::ALL.iter().map(|it| it.name()));
                let found = Self::ALL.iter().copied().find(|it| it.name() == name);
                found.ok_or_else(|| format!("unknown {} `{name}`; {}", $noun, suggest(name, &names)))
            }
        }
    };
}

choice!(
    /// The instructions that the CPUs offer.
    CpuModel, "CPU model" {
        Default = "default",
        /// Only what every x86-64 CPU has.
        Sse2 = "sse2",
        Max = "max",
    }
);
choice!(
    DiskModel, "disk" {
        Ide = "ide",
        Virtio = "virtio",
    }
);
choice!(
    NicModel, "network card" {
        Ne2000 = "ne2000",
        Virtio = "virtio",
    }
);

impl CpuModel {
    /// Adds this model to a kernel's name, as in `debian+sse2`, unless it is the default.
    pub fn qualify(self, kernel: &str) -> String {
        match self {
            Self::Default => kernel.to_owned(),
            _ => format!("{kernel}+{}", self.name()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    pub cpus: u8,
    pub cpu: CpuModel,
    pub disk: DiskModel,
    pub nic: NicModel,
}

impl Default for Machine {
    fn default() -> Self {
        Self {
            cpus: 1,
            cpu: CpuModel::default(),
            disk: DiskModel::default(),
            nic: NicModel::default(),
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (cpu, disk, nic) = (self.cpu.name(), self.disk.name(), self.nic.name());
        write!(f, "cpus={} cpu={cpu} disk={disk} nic={nic}", self.cpus)
    }
}

/// The parts of a scenario's machine that the command line replaces.
#[derive(Clone, Copy, Debug, Default)]
pub struct MachineChanges {
    pub cpus: Option<u8>,
    pub cpu: Option<CpuModel>,
    pub disk: Option<DiskModel>,
    pub nic: Option<NicModel>,
}

impl MachineChanges {
    pub(crate) fn applied_to(self, machine: Machine) -> Machine {
        Machine {
            cpus: self.cpus.unwrap_or(machine.cpus),
            cpu: self.cpu.unwrap_or(machine.cpu),
            disk: self.disk.unwrap_or(machine.disk),
            nic: self.nic.unwrap_or(machine.nic),
        }
    }
}
