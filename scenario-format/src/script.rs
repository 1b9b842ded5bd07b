//! A scenario with every file read and every `{{secret}}` expanded: all that the player needs.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    pub secrets: Vec<Secret>,
    /// Values that the guest computes. They are found by search, and never tainted.
    pub watched: Vec<Secret>,
    pub guest_logs: Vec<GuestLog>,
    /// Files that lie on the root disk, with their taint, before the first step.
    pub on_disk: Vec<(String, Text)>,
    pub steps: Vec<Step>,
    /// The name of the processes whose heap is measured.
    pub lifetimes: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret {
    pub name: String,
    pub value: Vec<u8>,
}

/// A file in which the guest writes down values to watch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GuestLog {
    /// That of the secret which all its values make up.
    pub name: String,
    pub path: String,
}

/// Bytes for the guest, and which of them spell a secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Text {
    pub bytes: Vec<u8>,
    /// Ascending by `at`, with at most one for each byte.
    pub marks: Vec<Mark>,
}

/// Byte `at` of a text was made from the bytes `positions` of `Script::secrets[secret]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub at: usize,
    pub secret: usize,
    pub positions: Range<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub action: Action,
    /// Bytes that the step's output must contain.
    pub expect: Option<Vec<u8>>,
    /// In guest time.
    pub timeout: Duration,
    /// The step as the user wrote it, with no secret expanded, for progress and errors.
    pub label: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Run {
        command: Text,
        stdin: Text,
        status: i32,
    },
    Exec(Box<Exec>),
    /// A POST if it has a body, else a GET.
    Http {
        path: Text,
        headers: Vec<(String, Text)>,
        body: Option<Text>,
        port: u16,
    },
    Send {
        data: Text,
        port: u16,
        udp: bool,
    },
    Serial(Text),
    Type(Vec<Keystroke>),
    Wait(Vec<u8>),
    Sleep(Duration),
    Snapshot {
        name: String,
        /// If set, the snapshot is armed now, and taken in a later step.
        when: Option<Moment>,
    },
    WarmReboot,
}

impl Action {
    /// The names that it takes for its snapshots.
    pub fn snapshots(&self) -> Vec<&String> {
        match self {
            Self::Snapshot { name, .. } => vec![name],
            Self::Exec(exec) => {
                let returns = exec.returns.iter().map(|(_, name)| name);
                let ends = [
                    &exec.exit_snapshot,
                    &exec.child_snapshot,
                    &exec.after_snapshot,
                ];
                returns.chain(ends).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// One program, which is followed from its start to its end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exec {
    /// A path in the guest, or a name for its `PATH`.
    pub program: String,
    /// With the program's own name first.
    pub arguments: Vec<Text>,
    /// Each as `NAME=VALUE`.
    pub environment: Vec<Text>,
    pub stdin: Option<Text>,
    /// If there is any, the program runs on a terminal.
    pub typing: Vec<Typing>,
    pub status: i32,
    /// The guest's paths of the program and its libraries, if they come from the host.
    pub host_code: Vec<String>,
    /// Each function, and the snapshot that its first return takes.
    pub returns: Vec<(String, String)>,
    pub exit_snapshot: String,
    /// For each descendant that has held the secret, as it exits; and for any process as it execs.
    pub child_snapshot: String,
    pub after_snapshot: String,
    /// The indices of the secrets that it must be seen to read.
    pub secrets: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Typing {
    pub prompt: Option<Vec<u8>>,
    pub text: Text,
}

/// Whether it may name a secret, or a snapshot that a program takes.
pub fn is_name(text: &[u8]) -> bool {
    let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    (1..=crate::limits::NAME_BYTES).contains(&text.len()) && text.iter().all(is_allowed)
}

/// The name of the `count`th snapshot or secret that would be called `name`, counted from 1.
pub fn numbered(name: &str, count: usize) -> String {
    match count {
        1 => name.to_owned(),
        _ => format!("{name}#{count}"),
    }
}

/// The next time that something happens to a symbol.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    pub occasion: Occasion,
    pub symbol: String,
    /// The name of the process whose function it is. `None` for the kernel or a module.
    pub process: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Occasion {
    /// Before the function's first instruction.
    Call,
    /// Once a call of the function has returned.
    Return,
    /// Before any byte of the variable is read or written.
    Access,
}

/// One key of a US keyboard, pressed and released.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keystroke {
    /// The make code in scancode set 1; `0xe0xx` for an extended key.
    pub scancode: u16,
    pub shift: bool,
    pub ctrl: bool,
    pub alt: bool,
    /// Set if the key types a secret; `at` is the keystroke's index.
    pub mark: Option<Mark>,
}
