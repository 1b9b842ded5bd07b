//! A scenario with every file read and every `{{secret}}` expanded: all that the player needs.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    pub secrets: Vec<Secret>,
    /// Files that lie on the root disk, with their taint, before the first step.
    pub on_disk: Vec<(String, Text)>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret {
    pub name: String,
    pub value: Vec<u8>,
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

/// The next time that something happens to one of the kernel's symbols.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    pub occasion: Occasion,
    pub symbol: String,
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
