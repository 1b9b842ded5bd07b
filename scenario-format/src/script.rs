//! A script is what the player needs from a scenario, with every file read and every `{{secret}}`
//! expanded.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use linger_records::{Decoded, KeyOrigin, PoolFunction};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    pub secrets: Vec<Secret>,
    /// Values that the guest computes. They are found by search, and never tainted.
    pub watched: Vec<Secret>,
    pub guest_logs: Vec<GuestLog>,
    /// Secrets that are born in the kernel or in a named process.
    pub births: Vec<Birth>,
    /// Files that are put on the root disk, with their taint, before the first step.
    pub on_disk: Vec<(String, Text)>,
    pub steps: Vec<Step>,
    /// The functions of the allocators that the scenario declares.
    pub pools: Vec<PoolFunction>,
    /// The name of the processes whose heap is measured.
    pub lifetimes: Option<String>,
    /// If a program declares one of these values through `linger.h`, the other is put in its place.
    /// Only a twin's script has any.
    pub replacements: Vec<Replacement>,
}

impl Script {
    /// The first secret of which no step and no file on the disk has a byte.
    pub fn unsent_secret(&self) -> Option<&Secret> {
        let in_steps = self.steps.iter().flat_map(|it| it.action.marks());
        let mut is_sent = vec![false; self.secrets.len()];
        for mark in in_steps.chain(self.on_disk.iter().flat_map(|it| &it.1.marks)) {
            is_sent[mark.secret] = true;
        }
        self.secrets.get(is_sent.iter().position(|it| !it)?)
    }

    /// The names of the secrets that the keys of the player's TLS sessions belong to.
    pub fn names_of_tls_keys(&self) -> BTreeSet<&str> {
        let sessions = self.steps.iter().filter_map(|it| it.action.tls());
        sessions.filter_map(|it| it.keys.as_deref()).collect()
    }

    /// The names of the secrets that are only searched for, and never followed by taint.
    pub fn searched_names(&self) -> impl Iterator<Item = &str> {
        (self.watched.iter().map(|it| &*it.name))
            .chain(self.guest_logs.iter().map(|it| &*it.name))
            .chain(self.names_of_tls_keys())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replacement {
    pub declared: Vec<u8>,
    /// This is as long as `declared`.
    pub twin: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret {
    pub name: String,
    pub value: Vec<u8>,
    pub decoded: Decoded,
    /// This is set if the secret was found because the guest used it as a key.
    pub key_origin: Option<KeyOrigin>,
}

impl Secret {
    pub fn new(name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        let value = value.into();
        Self {
            name: name.into(),
            decoded: linger_key_files::decode(&value, &[]),
            value,
            key_origin: None,
        }
    }

    /// If this is an encrypted key, tries each of `others` as its passphrase.
    pub fn open_with(&mut self, others: &[Self]) {
        // A key that is still encrypted always has a notice.
        if !self.decoded.notices.is_empty() {
            let others = others.iter().filter(|it| !it.is_key_file());
            let passphrases = Vec::from_iter(others.map(|it| &it.value[..]));
            self.decoded = linger_key_files::decode(&self.value, &passphrases);
        }
    }

    pub(crate) fn is_key_file(&self) -> bool {
        !self.decoded.public_positions.is_empty()
    }
}

/// A file in which the guest logs values for linger to search for, such as TLS session keys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GuestLog {
    /// The name of the secret that all of the logged values belong to.
    pub name: String,
    pub path: String,
}

/// Bytes that become a secret each time that a function is called, or returns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Birth {
    pub name: String,
    /// In an [`Exec`], this names no process, and the function is the program's.
    pub moment: Moment,
    pub pointer: BirthPointer,
    pub length: BirthLength,
    /// If set, a call counts only if this function is on its stack.
    pub caller: Option<String>,
    /// If set, a call counts only if it has this length.
    pub only_length: Option<u64>,
}

/// Arguments are numbered from 1, and have the values that they had at the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BirthPointer {
    Argument(usize),
    Result,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BirthLength {
    Argument(usize),
    Bytes(u64),
}

/// Bytes for the guest, and which of them spell a secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Text {
    pub bytes: Vec<u8>,
    /// The marks are sorted by `at`, and each byte has at most one.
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
    /// How much guest time the step may take.
    pub timeout: Duration,
    /// The step as the user wrote it, with no secret expanded. Progress and errors show it.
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
    /// The request is a POST if it has a body, and a GET otherwise.
    Http {
        path: Text,
        headers: Vec<(String, Text)>,
        body: Option<Text>,
        port: u16,
        tls: Option<Tls>,
    },
    Send {
        data: Text,
        port: u16,
        udp: bool,
        tls: Option<Tls>,
    },
    Serial(Text),
    Type(Vec<Keystroke>),
    Wait(Vec<u8>),
    Sleep(Duration),
    Snapshot {
        name: String,
        /// If set, this step only arms the snapshot, which is taken at that moment in a later step.
        when: Option<Moment>,
    },
    WarmReboot,
    /// The kernel starts itself again, with no reset and no firmware.
    Kexec,
    Suspend {
        to: SleepState,
        /// The name of the snapshot that is taken while the machine sleeps.
        asleep: Option<String>,
    },
}

/// Where a sleeping machine keeps its state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SleepState {
    Ram,
    Disk,
}

impl SleepState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ram => "ram",
            Self::Disk => "disk",
        }
    }
}

impl Action {
    /// The marks of all that this action sends to the guest.
    fn marks(&self) -> Vec<&Mark> {
        let texts: Vec<&Text> = match self {
            Self::Run { command, stdin, .. } => vec![command, stdin],
            Self::Exec(exec) => (exec
                .arguments
                .iter()
                .chain(&exec.environment)
                .chain(&exec.stdin))
            .chain(exec.typing.iter().map(|it| &it.text))
            .collect(),
            Self::Http {
                path,
                headers,
                body,
                ..
            } => (headers.iter().map(|it| &it.1).chain([path]).chain(body)).collect(),
            Self::Send { data: text, .. } | Self::Serial(text) => vec![text],
            Self::Type(keys) => return keys.iter().flat_map(|it| &it.mark).collect(),
            Self::Wait(_)
            | Self::Sleep(_)
            | Self::Snapshot { .. }
            | Self::WarmReboot
            | Self::Kexec
            | Self::Suspend { .. } => Vec::new(),
        };
        texts.into_iter().flat_map(|it| &it.marks).collect()
    }

    pub fn tls(&self) -> Option<&Tls> {
        match self {
            Self::Http { tls, .. } | Self::Send { tls, .. } => tls.as_ref(),
            _ => None,
        }
    }

    /// Returns the names of the snapshots that this action can take.
    pub fn snapshots(&self) -> Vec<&String> {
        match self {
            Self::Snapshot { name, .. } => vec![name],
            Self::Suspend { asleep, .. } => Vec::from_iter(asleep),
            Self::Exec(exec) => {
                let returns = exec.returns.iter().map(|(_, name)| name);
                let ends = [
                    &exec.exit_snapshot,
                    &exec.child_snapshot,
                    &exec.script_snapshot,
                    &exec.after_snapshot,
                ];
                returns.chain(ends).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// How a step speaks TLS. The server picks the version and the cipher unless they are set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tls {
    pub version: Option<TlsVersion>,
    pub cipher: Option<TlsCipher>,
    pub server_name: Option<String>,
    pub alpn: Option<String>,
    /// The name of the secret that the session's keys belong to, if they are searched for.
    pub keys: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TlsVersion {
    V1_2,
    V1_3,
}

impl TlsVersion {
    pub const ALL: &[Self] = &[Self::V1_2, Self::V1_3];

    pub fn name(self) -> &'static str {
        match self {
            Self::V1_2 => "1.2",
            Self::V1_3 => "1.3",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TlsCipher {
    Aes128Gcm,
    Aes256Gcm,
    ChaCha20Poly1305,
}

impl TlsCipher {
    pub const ALL: &[Self] = &[Self::Aes128Gcm, Self::Aes256Gcm, Self::ChaCha20Poly1305];

    pub fn name(self) -> &'static str {
        match self {
            Self::Aes128Gcm => "aes-128-gcm",
            Self::Aes256Gcm => "aes-256-gcm",
            Self::ChaCha20Poly1305 => "chacha20-poly1305",
        }
    }
}

/// One program, which is followed from its start to its end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exec {
    /// A path in the guest, or a name to look up on the guest's `PATH`.
    pub program: String,
    /// The whole of `argv`, starting with the program's own name.
    pub arguments: Vec<Text>,
    /// Each variable is written as `NAME=VALUE`.
    pub environment: Vec<Text>,
    pub stdin: Option<Text>,
    /// If this is not empty, the program runs on a terminal.
    pub typing: Vec<Typing>,
    pub status: i32,
    /// The guest's paths of the program and its libraries, if they come from the host.
    pub host_code: Vec<String>,
    /// Each function to follow, with the name of the snapshot to take at its first return.
    pub returns: Vec<(String, String)>,
    /// Secrets that are born in the program's processes.
    pub births: Vec<Birth>,
    pub exit_snapshot: String,
    /// This snapshot is taken when a descendant or a thread exits, when any of the processes calls
    /// `execve`, and for each descendant that outlives the timeout. It is kept only if it has rows.
    pub child_snapshot: String,
    /// This snapshot is taken where an interpreter's script ends. It too is kept only if it has rows.
    pub script_snapshot: String,
    pub after_snapshot: String,
    /// The indices of the secrets that the program must read for the run to have a verdict.
    pub secrets: Vec<usize>,
    /// Whether the program's untainted memory is compared with a twin's too.
    pub is_strict: bool,
}

impl Exec {
    /// The names of the snapshots that are kept only if they have rows.
    pub fn snapshots_of_one_process(&self) -> [&String; 2] {
        [&self.script_snapshot, &self.child_snapshot]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Typing {
    pub prompt: Option<Vec<u8>>,
    pub text: Text,
}

/// Whether `text` is a valid name for a secret, or for a snapshot that a program takes.
pub fn is_name(text: &[u8]) -> bool {
    let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    (1..=crate::limits::NAME_BYTES).contains(&text.len()) && text.iter().all(is_allowed)
}

/// Tells apart snapshots or secrets with the same name: the first is `name`, and the second `name#2`.
pub fn numbered(name: &str, count: usize) -> String {
    match count {
        1 => name.to_owned(),
        _ => format!("{name}#{count}"),
    }
}

/// When an armed snapshot is taken: at the next call, return or access of a symbol.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    pub occasion: Occasion,
    pub symbol: String,
    /// The name of the process that has the function, or `None` if the kernel or a module has it.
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
    /// The make code in scancode set 1. An extended key has a code of the form `0xe0xx`.
    pub scancode: u16,
    pub shift: bool,
    pub ctrl: bool,
    pub alt: bool,
    /// This is set if the key types a byte of a secret. Its `at` is the index of the keystroke.
    pub mark: Option<Mark>,
}
