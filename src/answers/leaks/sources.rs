//! Reads the source files of programs that came from the host, to quote their lines.
//!
//! The file names in call stacks come from the guest, which is untrusted. A file is therefore opened
//! only if the debug information in the host's own copy of the program, or in its debug file, also
//! names it.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::Path;

use linger_introspection::DebugTables;
use linger_pipeline::DebugFile;
use linger_queries::StoredFrame;
use linger_scenario_format::script::{Action, Secret};
use linger_scenario_format::{Masker, Scenario};

use crate::output::escape_controls;

/// Parts of a path that mark a file as belonging to a compiler, a standard library or a downloaded package.
const NOT_OWN: [&str; 9] = [
    "/usr/include/",
    "/usr/lib/",
    "/usr/local/go/",
    "/usr/share/",
    "/rustc/",
    "/.cargo/registry/",
    "/.rustup/",
    "/rust/deps/",
    "/sysdeps/",
];
const MAX_FILE_BYTES: u64 = 64 << 20;

pub struct Sources<'a> {
    scenario: &'a Scenario,
    hidden: &'a [Secret],
    debug_files: Vec<DebugFile>,
    masker: OnceCell<Masker>,
    files: OnceCell<BTreeSet<String>>,
}

impl<'a> Sources<'a> {
    pub fn new(scenario: &'a Scenario, hidden: &'a [Secret]) -> Self {
        Self {
            scenario,
            hidden,
            debug_files: Vec::new(),
            masker: OnceCell::new(),
            files: OnceCell::new(),
        }
    }

    /// Adds the separate debug files of the program and its own libraries.
    pub fn with_debug_files(self, debug_files: Vec<DebugFile>) -> Self {
        Self {
            debug_files,
            ..self
        }
    }

    fn files(&self) -> &BTreeSet<String> {
        self.files.get_or_init(|| {
            let code = self
                .scenario
                .script
                .steps
                .iter()
                .flat_map(|step| match &step.action {
                    Action::Exec(exec) => self.scenario.guest.contents_of(&exec.host_code),
                    _ => Vec::new(),
                });
            let built_in = code.filter_map(|it| DebugTables::new(it, None));
            let tables = built_in.chain(self.debug_files.iter().filter_map(DebugFile::tables));
            tables.flat_map(|it| it.source_files()).collect()
        })
    }

    /// The innermost `FILE:LINE` on the stack that is in the program's own source.
    pub(super) fn own_line<'f>(&self, frames: &'f [StoredFrame]) -> Option<&'f str> {
        let is_own = |frame: &StoredFrame, (file, line): (&str, usize)| {
            // The source of an image's program is named, but never read: the image chose that path.
            let is_images = self.scenario.guest.image.is_some() && is_application(&frame.object);
            line > 0
                && !NOT_OWN.iter().any(|it| file.contains(it))
                && !file.ends_with("/linger.h")
                && (is_images || self.files().contains(file))
        };
        if let Some(in_script) = frames.iter().find(|it| it.is_own_script_line()) {
            return in_script.source_line.as_deref();
        }
        let callers = frames
            .iter()
            .filter(|it| !it.function.starts_with("linger_client::"));
        let mut lines = callers.filter_map(|it| Some((it, it.source_line.as_deref()?)));
        let own =
            lines.find(|(frame, place)| file_and_line(place).is_some_and(|it| is_own(frame, it)));
        own.map(|it| it.1)
    }

    /// A script is read from the files that were copied into the guest.
    fn read(&self, file: &str) -> Option<Cow<'_, [u8]>> {
        if !self.files().contains(file) {
            let in_guest = self.scenario.guest.working_folder().join(file);
            let copied = self
                .scenario
                .guest
                .files
                .iter()
                .find(|it| it.path == in_guest)?;
            return Some(Cow::Borrowed(&copied.contents));
        }
        let metadata = std::fs::metadata(file).ok()?;
        (metadata.is_file() && metadata.len() <= MAX_FILE_BYTES).then_some(())?;
        std::fs::read(file).ok().map(Cow::Owned)
    }

    /// Reads one line, with secrets masked. `file` must come from [`Sources::own_line`].
    pub(super) fn line(&self, file: &str, number: usize) -> Option<String> {
        let bytes = self.read(file)?;
        let text = String::from_utf8_lossy(&bytes);
        let masker = self.masker.get_or_init(|| Masker::new(self.hidden));
        let line = masker.mask(text.lines().nth(number.checked_sub(1)?)?.as_bytes());
        let line = String::from_utf8_lossy(&line);
        Some(escape_controls(line.replace('\t', "    ").trim_end()))
    }
}

/// Whether a frame's object is a file of the guest that is not one of the system's libraries.
fn is_application(object: &str) -> bool {
    object.starts_with('/') && !["/lib", "/usr/lib"].iter().any(|it| object.starts_with(it))
}

pub(super) fn file_and_line(place: &str) -> Option<(&str, usize)> {
    let (file, line) = place.rsplit_once(':')?;
    Some((file, line.parse().ok()?))
}

/// Makes a path relative to the working folder, if the file is inside that folder.
pub(super) fn shortened(file: &str) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let path = Path::new(file);
    path.strip_prefix(here)
        .unwrap_or(path)
        .display()
        .to_string()
}
