//! What passes between `linger` and the child that holds QEMU.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use linger_records::{
    Binary, CodeFile, Fault, Flow, FlowId, Frame, Lifetimes, Loss, Packet, Release, Snapshot,
};
use linger_scenario_format::script::Secret;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::conversation::Answer;
use crate::job::{Event, Failure, Job};
use crate::keys::orders::{Birth, Log, Orders, UsedKey};
use crate::twins::evidence::Evidence;

/// A program that is started with just this argument becomes the child.
pub const CHILD_ARGUMENT: &str = "--emulator-child";

/// Names a TCG op whose rule then drops all taint. Tests use it to show that the search notices.
pub const BREAK_RULE_VARIABLE: &str = "LINGER_BREAK_RULE";

/// The child reads this from standard input, so that no secret shows in the host's process list.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub job: Job,
    pub purpose: Purpose,
}

#[derive(Serialize, Deserialize)]
pub enum Purpose {
    /// The child boots the guest, and saves the machine in this folder.
    Boot(PathBuf),
    /// The child plays its script on the machine in `from`, and saves the result in `to`.
    Install { from: PathBuf, to: PathBuf },
    /// The child sets up the machine in this folder, and then makes a copy of itself for each play.
    /// See [`crate::branches`].
    Trunk(PathBuf),
    /// The child plays the specimens on the machine in this folder, and follows their markers.
    CheckReading(PathBuf),
    Play {
        /// The folder in which a boot has saved the machine.
        from: PathBuf,
        tracked: Option<Tracked>,
        /// The first play also searches for the watched values.
        is_first: bool,
    },
    /// Like `Converse`, but the play makes rows, and goes on after its script.
    Live {
        from: PathBuf,
        tracked: Option<Tracked>,
    },
    /// The child starts paused, and takes orders. See [`crate::conversation`].
    Converse {
        from: PathBuf,
        tracked: Option<Tracked>,
    },
}

/// The secret that a play follows.
#[derive(Clone, Serialize, Deserialize)]
pub enum Tracked {
    /// The script's secret with this index.
    InScript(usize),
    /// A secret that a program has declared through `linger.h`, in an earlier play.
    Born(Box<Secret>),
    /// All that the tracing play follows.
    Traced(Box<Orders>),
}

impl Tracked {
    pub fn index_in_script(&self) -> Option<usize> {
        match self {
            Self::InScript(index) => Some(*index),
            _ => None,
        }
    }

    pub fn secret<'a>(&'a self, job: &'a Job) -> &'a Secret {
        match self {
            Self::InScript(index) => &job.script.secrets[*index],
            Self::Born(secret) => secret,
            Self::Traced(orders) => &orders.stand_in,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Event(Event),
    /// The next step begins at this guest time.
    StepBegan(u64),
    StepEnded {
        ns: u64,
        exit_status: Option<i32>,
        has_succeeded: bool,
    },
    Snapshot(Snapshot),
    Packet(Packet),
    Lifetimes(Lifetimes),
    /// A program has declared this secret.
    Born(Secret),
    /// All the values of one of the guest's logs, or the keys of TLS sessions, joined into one secret.
    Logged(Secret, Log),
    History(History),
    Twins(Evidence),
    KernelLacks(Vec<String>),
    Answer(Answer),
    /// A trunk has set the guest up, and waits for the sockets of its branches.
    SetUp,
    End {
        losses: Vec<Loss>,
        failure: Option<Failure>,
    },
}

/// What the child reports of the flow log at the end of a play. Only some flows are kept, so each
/// comes with the number by which rows and other flows refer to it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History {
    pub flows: Vec<(FlowId, Flow)>,
    pub stacks: Vec<Vec<Frame>>,
    pub code_files: Vec<CodeFile>,
    pub binaries: Vec<Binary>,
    pub cpu_features: Vec<String>,
    pub faults: Vec<Fault>,
    pub releases: Vec<Release>,
    pub used_keys: Vec<UsedKey>,
    pub births: Vec<Birth>,
}

/// Writes one message, after its length.
pub fn send(to: &mut dyn Write, message: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    to.write_all(&(bytes.len() as u64).to_le_bytes())?;
    to.write_all(&bytes)
}

pub fn receive<T: DeserializeOwned>(from: &mut dyn Read) -> io::Result<T> {
    let mut length = [0; 8];
    from.read_exact(&mut length)?;
    let mut bytes = Vec::new();
    from.take(u64::from_le_bytes(length))
        .read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
