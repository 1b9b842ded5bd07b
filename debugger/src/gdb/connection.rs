//! Serves one gdb over a Unix socket.

use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use gdbstub::conn::Connection;
use gdbstub::stub::state_machine::GdbStubStateMachine as State;
use gdbstub::stub::{GdbStub, GdbStubError, MultiThreadStopReason};

use super::session::Session;
use crate::{Error, Result};

/// What gdb sends when the user presses Ctrl-C.
const INTERRUPT: u8 = 3;

struct Output(BufWriter<UnixStream>);

impl Connection for Output {
    type Error = io::Error;

    fn write(&mut self, byte: u8) -> io::Result<()> {
        Write::write_all(&mut self.0, &[byte])
    }

    fn flush(&mut self) -> io::Result<()> {
        Write::flush(&mut self.0)
    }
}

/// Returns when gdb has disconnected or gone.
pub fn serve(session: &mut Session, socket: UnixStream) -> Result<()> {
    let copy = socket
        .try_clone()
        .map_err(|cause| Error::Host("talk to gdb", cause))?;
    match converse(
        session,
        BufReader::new(socket),
        Output(BufWriter::new(copy)),
    ) {
        Err(Fault::Stub(error)) if error.is_connection_error() => Ok(()),
        Err(Fault::Stub(error)) => {
            let text = error.to_string();
            Err(error.into_target_error().unwrap_or(Error::Protocol(text)))
        }
        Err(Fault::Own(error)) => Err(error),
        Ok(()) => Ok(()),
    }
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Stub(#[from] GdbStubError<Error, io::Error>),
    #[error(transparent)]
    Own(#[from] Error),
}

fn converse(
    session: &mut Session,
    mut input: BufReader<UnixStream>,
    output: Output,
) -> std::result::Result<(), Fault> {
    let mut state = GdbStub::new(output).run_state_machine(session)?;
    loop {
        state = match state {
            State::Idle(mut stub) => {
                let mut byte = [0];
                if stub.borrow_conn().flush().is_err() || input.read_exact(&mut byte).is_err() {
                    return Ok(());
                }
                stub.incoming_data(session, byte[0])?
            }
            State::Running(stub) => {
                let stop = session.run(&mut || is_interrupted(&mut input))?;
                stub.report_stop(session, stop)?
            }
            // The move that this was meant for has ended by itself.
            State::CtrlCInterrupt(stub) => {
                stub.interrupt_handled(session, None::<MultiThreadStopReason<u64>>)?
            }
            State::Disconnected(mut stub) => {
                let _ = stub.borrow_conn().flush();
                return Ok(());
            }
        };
    }
}

/// Tells whether gdb wants the machine to stop, or has gone.
fn is_interrupted(input: &mut BufReader<UnixStream>) -> bool {
    let _ = input.get_ref().set_nonblocking(true);
    let waiting = input
        .fill_buf()
        .map(|bytes| (bytes.len(), bytes.contains(&INTERRUPT)));
    let _ = input.get_ref().set_nonblocking(false);
    match waiting {
        Ok((count, has_interrupt)) => {
            input.consume(count);
            count == 0 || has_interrupt
        }
        Err(error) => !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted),
    }
}
