//! The `linger` command: arguments, progress and output.

mod answers;
mod arguments;
mod commands;
mod failure;
mod hardware;
mod output;
mod progress;
mod shell;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    linger_emulator::serve_if_child();
    match commands::execute(arguments::Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            output::note(&format!("error: {}", failure.message));
            ExitCode::from(failure.status as u8)
        }
    }
}
