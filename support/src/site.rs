//! A temporary folder in which a test runs the `linger` command.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rusqlite::{Connection, OpenFlags};
use tempfile::TempDir;

use crate::{Answer, cache, kernel_under_test, linger_path, modes, scratch_folder};

/// The working folder of one test, with its store. A test that fails keeps its folder.
pub struct Site {
    folder: TempDir,
    plays_both_modes: bool,
}

impl Site {
    /// A site that plays each scenario once, with the default tracking. It is for tests of exit
    /// statuses, messages, reports and the like.
    #[expect(clippy::new_without_default, reason = "it creates a folder")]
    pub fn new() -> Self {
        Self::with_modes(modes::are_both_forced())
    }

    /// A site that plays each scenario again with `--tracking always`, and asserts that the rows and
    /// instruction counts are the same. It is for tests of how taint moves.
    pub fn in_both_modes() -> Self {
        Self::with_modes(true)
    }

    fn with_modes(plays_both_modes: bool) -> Self {
        Self {
            folder: TempDir::with_prefix_in("system-", scratch_folder()).unwrap(),
            plays_both_modes,
        }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file and its folders. The file is executable, so that it can be a guest's program.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// The `linger` command, for a test that must adjust it. It plays once on any site.
    pub fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(linger_path());
        let has = |word: &str| arguments.iter().any(|it| it.as_ref() == word);
        let (name, rest) = arguments.split_at(arguments.len().min(1));
        command.args(name);
        if let Some(kernel) = kernel_under_test().filter(|_| !has("--kernel"))
            && (name.iter()).any(|it| {
                ["run", "check", "exec"]
                    .iter()
                    .any(|play| it.as_ref() == *play)
            })
        {
            command.args(["--kernel", &kernel]);
        }
        command.args(rest).current_dir(&self.folder);
        command.stdin(Stdio::null()).env_remove("DEBUGINFOD_URLS");
        // The harness shows this line if the test fails, so that the command can be repeated.
        println!("{command:?}");
        command
    }

    /// Runs `linger`. A command that plays a scenario does so in each of the site's modes.
    pub fn linger(&self, arguments: &[&str]) -> Answer {
        let (name, rest) = arguments.split_at(1);
        match name {
            ["run" | "check" | "exec"] => {
                self.in_each_mode(|mode| self.command(&[name, mode, rest].concat()))
            }
            _ => Answer::of(&mut self.command(arguments)),
        }
    }

    /// Runs the command that `command` makes from the options for each of the site's modes.
    pub fn in_each_mode(&self, command: impl Fn(&[&str]) -> Command) -> Answer {
        self.in_modes(self.plays_both_modes, command)
    }

    fn in_modes(&self, both: bool, command: impl Fn(&[&str]) -> Command) -> Answer {
        let answer = Answer::of(&mut command(&[]));
        let was_bad_input = matches!(answer.status, 2 | 128);
        if both && !was_bad_input {
            Answer::of(&mut command(&modes::REFERENCE_OPTIONS)).expect(answer.status);
            modes::assert_like_reference(&self.store(), self.folder.path());
        }
        answer
    }

    /// Runs the scenario whose text is `scenario`, in each of the site's modes.
    pub fn play(&self, scenario: &str, options: &[&str]) -> Answer {
        self.write("scenario.toml", scenario);
        self.linger(&[&["run", "scenario.toml"], options].concat())
    }

    /// Like [`Self::play`] on a site from [`Self::new`], whichever way this site was made.
    pub fn play_in_one_mode(&self, scenario: &str, options: &[&str]) -> Answer {
        self.write("scenario.toml", scenario);
        self.in_modes(modes::are_both_forced(), |mode| {
            self.command(&[&["run"], mode, &["scenario.toml"], options].concat())
        })
    }

    /// Makes a cache in the site that links to every entry of the usual cache but its booted machines.
    pub fn cache_without_boots(&self) -> PathBuf {
        let shared = cache(&[]);
        linger_qemu::library(&shared).unwrap();
        linger_qemu::firmware(&shared).unwrap();
        let guest = linger_guest_images::build(&shared, &Default::default()).unwrap();
        let entries = self.path("cache/entries");
        fs::create_dir_all(&entries).unwrap();
        for entry in fs::read_dir(guest.root_disk.ancestors().nth(3).unwrap()).unwrap() {
            let entry = entry.unwrap();
            // apt updates its lists in place, and this cache's locks would not guard the usual cache's.
            let name = entry.file_name().to_string_lossy().into_owned();
            if !name.starts_with("booted-machine") && !name.starts_with("package-lists") {
                std::os::unix::fs::symlink(entry.path(), entries.join(entry.file_name())).unwrap();
            }
        }
        self.path("cache")
    }

    pub fn store(&self) -> Connection {
        Connection::open_with_flags(self.path("linger.db"), OpenFlags::SQLITE_OPEN_READ_ONLY)
            .unwrap()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.folder.disable_cleanup(std::thread::panicking());
    }
}
