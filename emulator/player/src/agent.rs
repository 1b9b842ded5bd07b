//! The host's side of the protocol with the agent, which is the program that runs commands in the
//! guest.
//!
//! A message is a 32-bit kind, a 32-bit length and a payload (see docs/agent-protocol.md). One
//! request is outstanding at a time. A malformed or unexpected message is an error that ends the
//! run.

use crate::output::{StepOutput, shown};
use crate::{MachineControls, Said, Tagged, Written};

const READY: u32 = 1;
const RUN: u32 = 2;
const OUTPUT: u32 = 3;
const EXIT: u32 = 4;
const PLACE: u32 = 5;
const EXTENTS: u32 = 6;
const EXEC: u32 = 7;
const ERRORS: u32 = 8;
const TYPE: u32 = 9;

const HEADER_BYTES: usize = 8;
const EXTENT_BYTES: usize = 16;
const MAX_OUTPUT_BYTES: usize = 64 << 10;
const MAX_EXTENTS: usize = 1 << 16;

/// A range of bytes on the root disk that holds part of a file.
pub struct DiskExtent {
    pub offset: u64,
    pub length: u64,
}

pub enum Reply {
    Ready,
    Exit(i32),
    Extents(Vec<DiskExtent>),
}

/// The request that the agent has not answered yet.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PendingRequest {
    Nothing,
    Boot,
    Run,
    Exec,
    PlaceFile,
    /// A command that ends with a new kernel's agent, unless it fails.
    Restart,
}

pub struct Agent {
    pending: PendingRequest,
    /// The bytes received so far of the next message.
    partial: Vec<u8>,
    /// A copy of `partial` with `*` for each tainted byte, for use in messages.
    shown: Vec<u8>,
    reply: Option<Reply>,
    output: StepOutput,
    /// The output of an `exec` step's program since the last call to [`Self::take_written`].
    written: Vec<Written>,
    /// Whether output goes there. It still does after the program has exited, for its descendants.
    is_following_program: bool,
    /// All output since the last call to [`Self::take_said`].
    said: Said,
    exit_status: Option<i32>,
    error: Option<String>,
}

impl Agent {
    pub fn booting() -> Self {
        Self {
            pending: PendingRequest::Boot,
            partial: Vec::new(),
            shown: Vec::new(),
            reply: None,
            output: StepOutput::new(None),
            written: Vec::new(),
            is_following_program: false,
            said: Said::default(),
            exit_status: None,
            error: None,
        }
    }

    /// Asks the agent to run a shell command.
    pub fn run(
        &mut self,
        machine: &mut dyn MachineControls,
        command: &Tagged,
        stdin: &Tagged,
        expect: Option<&[u8]>,
    ) -> Result<(), String> {
        let mut payload = Tagged::clean(&length_field(command)?);
        payload.push(command);
        payload.push(stdin);
        self.pending = PendingRequest::Run;
        self.output = StepOutput::new(expect);
        send(machine, RUN, &payload)
    }

    /// Says that the command which has just been sent replaces the kernel.
    pub fn expect_restart(&mut self) {
        self.pending = PendingRequest::Restart;
    }

    /// Asks the agent to start a program. `strings` holds its `argv` and its environment variables.
    pub fn exec(
        &mut self,
        machine: &mut dyn MachineControls,
        strings: [&[Tagged]; 2],
        (stdin, has_terminal): (Option<&Tagged>, bool),
        expect: Option<&[u8]>,
    ) -> Result<(), String> {
        let flags = u32::from(has_terminal) | u32::from(stdin.is_some()) << 1;
        let request = [flags, strings[0].len() as u32, strings[1].len() as u32];
        let mut payload = Tagged::clean(request.map(u32::to_le_bytes).as_flattened());
        for string in strings.into_iter().flatten() {
            payload.push_clean(&length_field(string)?);
            payload.push(string);
        }
        stdin.into_iter().for_each(|stdin| payload.push(stdin));
        self.pending = PendingRequest::Exec;
        self.is_following_program = true;
        self.output = StepOutput::new(expect);
        send(machine, EXEC, &payload)
    }

    pub fn type_text(
        &mut self,
        machine: &mut dyn MachineControls,
        text: &Tagged,
    ) -> Result<(), String> {
        send(machine, TYPE, text)
    }

    pub fn stop_following_program(&mut self) {
        self.is_following_program = false;
    }

    pub fn take_written(&mut self) -> Vec<Written> {
        std::mem::take(&mut self.written)
    }

    pub fn take_said(&mut self) -> Said {
        std::mem::take(&mut self.said)
    }

    /// Gives the status of the last command or program to exit, once.
    pub fn take_exit_status(&mut self) -> Option<i32> {
        self.exit_status.take()
    }

    /// Asks the agent to create a file of `size` bytes, and to report where it lies on the disk.
    pub fn place(
        &mut self,
        machine: &mut dyn MachineControls,
        path: &str,
        size: u64,
    ) -> Result<(), String> {
        let mut payload = Tagged::clean(&size.to_le_bytes());
        payload.push_clean(path.as_bytes());
        self.pending = PendingRequest::PlaceFile;
        self.output = StepOutput::new(None);
        send(machine, PLACE, &payload)
    }

    /// Whether the agent has yet to answer a request.
    pub fn is_busy(&self) -> bool {
        self.pending != PendingRequest::Nothing
    }

    pub fn take_reply(&mut self) -> Option<Reply> {
        self.reply.take()
    }

    /// Returns the output of the most recent request.
    pub fn output(&self) -> &StepOutput {
        &self.output
    }

    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    /// Takes one byte from the agent.
    pub fn feed(&mut self, byte: u8, is_tainted: bool) {
        if self.error.is_none() {
            self.partial.push(byte);
            self.shown.push(shown(byte, is_tainted));
            self.error = self.decode().err();
        }
    }

    fn decode(&mut self) -> Result<(), String> {
        let Some(&header) = self.partial.first_chunk::<HEADER_BYTES>() else {
            return Ok(());
        };
        let header = u64::from_le_bytes(header);
        let (kind, length) = (header as u32, (header >> 32) as usize);
        if self.partial.len() == HEADER_BYTES {
            self.check_header(kind, length)?;
        }
        if self.partial.len() == HEADER_BYTES + length {
            let message = std::mem::take(&mut self.partial);
            self.accept(kind, &message[HEADER_BYTES..]);
            self.shown.clear();
        }
        Ok(())
    }

    fn check_header(&self, kind: u32, length: usize) -> Result<(), String> {
        let well_formed = match kind {
            READY => length == 0,
            OUTPUT | ERRORS => length <= MAX_OUTPUT_BYTES,
            EXIT => length == size_of::<i32>(),
            EXTENTS => length.is_multiple_of(EXTENT_BYTES) && length / EXTENT_BYTES <= MAX_EXTENTS,
            _ => false,
        };
        if !well_formed {
            return Err(format!(
                "the guest's agent sent a malformed message (kind {kind}, {length} bytes)"
            ));
        }
        match (kind, self.pending) {
            (READY, PendingRequest::Boot)
            | (READY | EXIT, PendingRequest::Restart)
            // A daemon that an earlier step started can write output at any time.
            | (OUTPUT | ERRORS, _)
            | (EXIT, PendingRequest::Run | PendingRequest::Exec | PendingRequest::PlaceFile)
            | (EXTENTS, PendingRequest::PlaceFile) => Ok(()),
            (READY, _) => Err("the guest restarted unexpectedly".into()),
            _ => Err(format!(
                "the guest's agent sent a reply when no such request was pending (kind {kind})"
            )),
        }
    }

    fn accept(&mut self, kind: u32, payload: &[u8]) {
        self.reply = Some(match kind {
            OUTPUT | ERRORS => {
                let masked = &self.shown[HEADER_BYTES..];
                self.written
                    .extend(self.is_following_program.then(|| Written {
                        is_error: kind == ERRORS,
                        bytes: payload.to_vec(),
                        masked: masked.to_vec(),
                    }));
                self.said.bytes.extend(payload);
                self.said.masked.extend(masked);
                return self.output.feed_masked(payload, masked);
            }
            EXIT => Reply::Exit(
                *self
                    .exit_status
                    .insert(i32::from_le_bytes(payload.as_chunks().0[0])),
            ),
            EXTENTS => Reply::Extents(payload.as_chunks().0.iter().map(extent).collect()),
            _ => Reply::Ready,
        });
        self.pending = PendingRequest::Nothing;
    }
}

fn extent(bytes: &[u8; EXTENT_BYTES]) -> DiskExtent {
    let pair = u128::from_le_bytes(*bytes);
    DiskExtent {
        offset: pair as u64,
        length: (pair >> 64) as u64,
    }
}

fn length_field(data: &Tagged) -> Result<[u8; 4], String> {
    u32::try_from(data.bytes.len())
        .map(u32::to_le_bytes)
        .map_err(|_| {
            "the step's input is too large to send to the guest; keep it under 4 GiB".into()
        })
}

fn send(machine: &mut dyn MachineControls, kind: u32, payload: &Tagged) -> Result<(), String> {
    let mut message = Tagged::clean(&kind.to_le_bytes());
    message.push_clean(&length_field(payload)?);
    message.push(payload);
    machine.send_to_agent(&message);
    Ok(())
}
