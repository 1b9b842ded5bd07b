//! Applies a patch with GNU `patch`, and explains a failure.

use std::path::Path;
use std::process::Command;

use crate::{Error, Inputs, Origin, Result, Stage, files};

const REJECTED_LINES_SHOWN: usize = 30;

/// Runs `patch`, with its output both in the stage's log and in the file `$0`.
const RUN_AND_KEEP_OUTPUT: &str = r#"LC_ALL=C patch "$@" >"$0" 2>&1; s=$?; cat "$0"; exit $s"#;

/// A diff with `a/` and `b/` paths.
pub struct Patch {
    pub name: String,
    pub text: Vec<u8>,
}

/// Why a patch did not apply. Who is at fault depends on who wrote the patch.
pub struct Rejection {
    patch: String,
    /// The complaints of `patch` and the rejected hunks, with each line quoted.
    details: String,
}

/// The Debian package that a series of linger's own patches is written for.
pub struct PatchTarget {
    pub origin: Origin,
    pub package: &'static str,
    /// The newest version on which the whole series has been tested.
    pub known_to_fit: &'static str,
}

impl Patch {
    /// Patches the files in `folder`, and returns the rejection if the patch does not apply.
    /// Files are replaced and never written into, so they may be hard links.
    pub fn apply(
        &self,
        stage: &Stage,
        folder: &Path,
        options: &[&str],
    ) -> Result<Option<Rejection>> {
        let work = stage.scratch().join("patch");
        files::remove_folder(&work)?;
        let [input, rejects, log] = ["diff", "rejects", "log"].map(|name| work.join(name));
        files::write(&input, &self.text)?;

        stage.log(&format!("applying {}", self.name))?;
        let mut patch = Command::new("sh");
        patch.args(["-c", RUN_AND_KEEP_OUTPUT]).arg(&log);
        patch.args(["-p1", "--no-backup-if-mismatch"]).args(options);
        patch.arg("--input").arg(&input);
        patch.arg("--reject-file").arg(&rejects);
        let Err(error) = stage.run(patch.current_dir(folder)) else {
            return Ok(None);
        };
        let log = files::read(&log).map_err(|_| error)?;
        let rejects = files::read(&rejects).unwrap_or_default();
        Ok(Some(Rejection {
            patch: self.name.clone(),
            details: quote(
                &String::from_utf8_lossy(&log),
                &String::from_utf8_lossy(&rejects),
            ),
        }))
    }
}

impl Rejection {
    /// The error for a patch that the user gave.
    pub fn of_users_patch(self) -> Error {
        let Self { patch, details } = self;
        Error::BadInput(format!("the patch {patch} does not apply:{details}"))
    }

    /// The error for one of linger's own patches. `source` is the record of the patched source.
    pub fn of_own_patch(self, target: &PatchTarget, source: &Inputs) -> Error {
        let package = target.package;
        let mut known = source.known();
        let source = match known.find(|it| it.origin == target.origin && it.name == package) {
            Some(input) => format!("version {} of Debian's package {package}", input.version),
            None => format!("the cached copy of Debian's package {package} (version unknown)"),
        };
        Error::OwnPatchRejected {
            patch: self.patch,
            patched: source,
            details: self.details,
            known_to_fit: target.known_to_fit,
        }
    }
}

/// Leaves out the files and hunks that applied, so that only the failures remain.
fn quote(log: &str, rejects: &str) -> String {
    let names_a_file = |line: &str| line.starts_with("patching file ");
    let mut lines: Vec<&str> = Vec::new();
    for line in log.lines().filter(|line| !line.contains("succeeded at")) {
        lines.pop_if(|last| names_a_file(last) && names_a_file(line));
        lines.extend(line.split(" -- saving rejects").next());
    }
    lines.pop_if(|last| names_a_file(last));
    lines.extend(rejects.lines().take(REJECTED_LINES_SHOWN));
    lines.iter().map(|line| format!("\n  | {line}")).collect()
}

#[cfg(test)]
mod tests {
    use super::quote;

    #[test]
    fn only_failures_are_quoted() {
        let log = "patching file a.c\nHunk #1 succeeded at 3.\npatching file b.c\n\
                   Hunk #2 FAILED at 7.\n1 out of 2 hunks FAILED -- saving rejects to file x\n\
                   patching file c.c\n";
        assert_eq!(
            quote(log, "-old\n"),
            "\n  | patching file b.c\n  | Hunk #2 FAILED at 7.\n  | 1 out of 2 hunks FAILED\n  | -old"
        );
    }
}
