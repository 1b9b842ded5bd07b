//! The interactive shell of `linger query`.

mod editing;
mod session;

use std::env;
use std::fs::{DirBuilder, OpenOptions, Permissions};
use std::io;
use std::ops::ControlFlow;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use editing::Editing;
pub use session::Session;

use crate::failure::{Failure, Result};
use crate::output::note;

const HISTORY_ENTRIES: usize = 1000;
/// The history is private, because a statement may contain a secret.
const HISTORY_MODE: u32 = 0o600;

pub fn interact(mut session: Session) -> Result {
    let broken = |cause| Failure::no_verdict(format!("cannot use the terminal: {cause}"));
    let config = Config::builder()
        .max_history_size(HISTORY_ENTRIES)
        .map_err(broken)?
        .history_ignore_space(true)
        .completion_type(CompletionType::List);
    let mut editor: Editor<Editing, FileHistory> =
        Editor::with_config(config.build()).map_err(broken)?;
    let views = session.store()?.views()?;
    editor.set_helper(Some(Editing { views }));

    let warn =
        |cause: &ReadlineError| note(&format!("The command history will not be saved: {cause}"));
    let history = history_file().map_err(ReadlineError::from);
    let history = history.and_then(|path| editor.load_history(&path).map(|()| path));
    let mut history = history.inspect_err(warn).ok();

    note("End a statement with `;`. Tab completes, and .help lists the commands.");
    loop {
        let input = match editor.readline("linger> ") {
            Ok(input) => input,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(cause) => return Err(broken(cause)),
        };
        // The statement is saved before it runs, because Ctrl-C during a statement ends the shell.
        editor.add_history_entry(input.trim_end()).map_err(broken)?;
        history = history.filter(|path| editor.append_history(path).inspect_err(warn).is_ok());
        match session.execute(&input) {
            Ok(ControlFlow::Break(())) => return Ok(()),
            Ok(ControlFlow::Continue(())) => {}
            Err(failure) => note(&format!("error: {}", failure.message)),
        }
    }
}

/// Returns the path of the history file, and creates the file if it is missing.
fn history_file() -> io::Result<PathBuf> {
    let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let state = state.filter(|path| path.is_absolute());
    let state = state.or_else(|| Some(env::home_dir()?.join(".local/state")));
    let folder = state
        .ok_or_else(|| io::Error::other("there is no home folder"))?
        .join("linger");
    let path = folder.join("query-history");
    let create = || {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)?;
        let file = OpenOptions::new()
            .append(true)
            .create(true)
            .mode(HISTORY_MODE)
            .open(&path)?;
        file.set_permissions(Permissions::from_mode(HISTORY_MODE))
    };
    match create() {
        Ok(()) => Ok(path),
        Err(cause) => Err(io::Error::other(format!("{}: {cause}", path.display()))),
    }
}
