//! The `linger` command: arguments, progress and output.

mod answers;
mod arguments;
mod commands;
mod failure;
mod output;
mod progress;
mod setup;
mod shell;
mod verbose;

use std::process::ExitCode;

use clap::Parser;
use clap::error::{ContextKind, ErrorKind};

use failure::Status;

fn main() -> ExitCode {
    linger_emulator::serve_if_child();
    // This is not left to clap, because --bisect also changes the exit status of a usage error.
    let bisect = std::env::args_os().any(|argument| argument == "--bisect");
    let arguments = match arguments::Arguments::try_parse() {
        Err(error) if error.use_stderr() => {
            print_usage_error(&error);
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

/// Clap's own message would show an unexpected argument, which may be the value of a secret.
fn print_usage_error(error: &clap::Error) {
    let is_given = |flag: &&str| {
        std::env::args_os().any(|it| it.as_encoded_bytes().starts_with(flag.as_bytes()))
    };
    let stray = error.get(ContextKind::InvalidArg).map(ToString::to_string);
    if let Some(flag) = ["--secret", "--twin"].into_iter().find(is_given)
        && error.kind() == ErrorKind::UnknownArgument
        && stray.is_some_and(|it| !it.starts_with("--"))
    {
        output::note(&format!(
            "error: there is a stray argument; write {flag} NAME=VALUE as one word, in quotes"
        ));
    } else {
        let _ = error.print();
    }
}
