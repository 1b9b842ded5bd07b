//! The `linger` command: arguments, progress and output.

mod answers;
mod arguments;
mod commands;
mod failure;
mod hardware;
mod output;
mod progress;
mod runner;
mod shell;

use std::process::ExitCode;

use clap::Parser;

use failure::Status;

fn main() -> ExitCode {
    linger_emulator::serve_if_child();
    // Not left to clap, as it must also hold when clap refuses the arguments.
    let bisect = std::env::args_os().any(|argument| argument == "--bisect");
    let arguments = match arguments::Arguments::try_parse() {
        Err(error) if error.use_stderr() => {
            let _ = error.print();
            return Status::BadInput.code(bisect).into();
        }
        arguments => arguments.unwrap_or_else(|help| help.exit()),
    };
    match commands::execute(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            output::note(&format!("error: {}", failure.message));
            failure.status.code(bisect).into()
        }
    }
}
