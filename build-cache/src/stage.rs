//! A stage is the build of one artefact. It has folders, a log, and a record of its inputs.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::cache::INPUTS_FILE;
use crate::lock::Lock;
use crate::supervisor::Supervised;
use crate::{Cache, Error, Input, Inputs, IoContext, Key, Origin, Progress, Result, Suite, files};

const LOG_TAIL_LINES: usize = 25;
const LOG_TAIL_COLUMNS: usize = 240;

pub struct Stage<'a> {
    cache: &'a Cache,
    title: &'a str,
    output: PathBuf,
    scratch: PathBuf,
    log: File,
    log_path: PathBuf,
    /// Commands inherit these locks, so no other build can use the same folders until every
    /// command has exited.
    locks: RefCell<Vec<RawFd>>,
    inputs: RefCell<Inputs>,
}

impl<'a> Stage<'a> {
    pub(crate) fn new(
        cache: &'a Cache,
        title: &'a str,
        output: PathBuf,
        scratch: PathBuf,
        log_path: PathBuf,
        lock: &'a Lock,
    ) -> Result<Self> {
        Ok(Self {
            cache,
            title,
            output,
            scratch,
            log: File::create(&log_path).cannot("create", &log_path)?,
            log_path,
            locks: RefCell::new(vec![lock.descriptor()]),
            inputs: RefCell::default(),
        })
    }

    pub fn cache(&self) -> &'a Cache {
        self.cache
    }

    /// The folder to fill. If the stage succeeds, it is moved into place as the artefact.
    pub fn output(&self) -> &Path {
        &self.output
    }

    /// A folder that is removed when the stage ends. It is the default working folder of commands.
    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// Records one input. [`crate::Apt`] does this by itself for the packages that it downloads.
    pub fn record(&self, input: Input) {
        self.inputs.borrow_mut().add(input);
    }

    /// Records that this artefact is derived from another, which holds `path`.
    pub fn record_inputs_of(&self, path: &Path) {
        self.inputs.borrow_mut().merge(self.cache.inputs_of(path));
    }

    /// Records the packages of Debian 13 in text with Debian's control format.
    pub fn record_packages_in(&self, control: &str) {
        Input::listed_in(control, Origin::BinaryPackage(Suite::Stable))
            .for_each(|input| self.record(input));
    }

    /// Records the installed version of one of the host's packages.
    pub fn record_host_package(&self, name: &str) -> Result<()> {
        let mut query = Command::new("dpkg-query");
        query.args(["--show", "--showformat=${Version}\n", name]);
        let output = query.output().cannot("run", "dpkg-query")?;
        let versions = String::from_utf8_lossy(&output.stdout);
        let version = versions.split_whitespace().next().unwrap_or("unknown");
        self.record(Input::new(Origin::Host, name, version));
        Ok(())
    }

    pub(crate) fn save_inputs(&self, entry: &Path) -> Result<()> {
        let record = format!("{}\n", self.inputs.borrow());
        files::write(&entry.join(INPUTS_FILE), record)
    }

    /// Shows `line` as the stage's latest progress.
    pub fn detail(&self, line: &str) {
        self.cache.report(Progress::Detail {
            stage: self.title.to_owned(),
            line: line.to_owned(),
        });
    }

    /// Shows `work` as a stage inside this one, for a title that only this stage can find out.
    pub fn announce<T>(&self, title: String, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.cache.report(Progress::Started {
            stage: title.clone(),
        });
        let result = work();
        self.cache.report(Progress::Finished {
            stage: title,
            succeeded: result.is_ok(),
        });
        result
    }

    /// Runs a command, and logs its output. Any process that the command started is killed when
    /// the command ends, or when this process does.
    pub fn run(&self, command: &mut Command) -> Result<()> {
        self.run_with_output(command, None)
    }

    /// Like [`Self::run`], but returns the standard output.
    pub fn capture(&self, command: &mut Command) -> Result<Vec<u8>> {
        let path = self.scratch.join("captured-output");
        let file = File::create(&path).cannot("create", &path)?;
        self.run_with_output(command, Some(file))?;
        files::read(&path)
    }

    /// Like [`Self::capture`], for output that is text.
    pub fn capture_text(&self, command: &mut Command) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.capture(command)?).into_owned())
    }

    /// Lends `work` a folder that is kept from one build to the next, for incremental builds.
    /// The folder is empty at first. Later it holds whatever the last `work` left, even if that
    /// was interrupted. It takes on the inputs that the stage has recorded so far.
    pub fn in_work_tree<T>(&self, key: &Key, work: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let id = key.id();
        self.cache.mark_in_use(&id)?;
        let lock = Lock::exclusive(&self.cache.build_lock_path(&id), || {
            self.detail("waiting for another build that uses the same work tree");
        })?;
        let folder = self.cache.entry_path(&id).join("files");
        if !folder.is_dir() {
            self.cache.begin_entry(key)?;
            self.cache.publish_entry(&id)?;
            files::remove_folder(&self.cache.unfinished_path(&id))?;
        }
        self.save_inputs(&self.cache.entry_path(&id))?;
        self.locks.borrow_mut().push(lock.descriptor());
        let result = work(&folder);
        self.locks.borrow_mut().pop();
        result
    }

    /// The error for this stage, with the end of its log.
    pub fn failure(&self, cause: impl Into<String>) -> Error {
        let log = fs::read(&self.log_path).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<&str> = log.lines().collect();
        let tail: Vec<String> = lines[lines.len().saturating_sub(LOG_TAIL_LINES)..]
            .iter()
            .map(|line| format!("  | {line:.LOG_TAIL_COLUMNS$}"))
            .collect();
        Error::StageFailed {
            stage: self.title.to_owned(),
            cause: cause.into(),
            log_tail: tail.join("\n"),
            log: self.log_path.clone(),
        }
    }

    fn run_with_output(&self, command: &Command, output: Option<File>) -> Result<()> {
        let program = Path::new(command.get_program());
        self.append_to_log(format!("$ {command:?}\n").as_bytes())?;

        let (reader, errors) = io::pipe().cannot("make a pipe for", program)?;
        let output: Stdio = match output {
            Some(file) => file.into(),
            None => errors.try_clone().cannot("start", program)?.into(),
        };
        let locks = self.locks.borrow().clone();
        let mut job = Supervised::spawn(command, &self.scratch, output, errors.into(), locks)
            .cannot("start", program)?;

        for line in BufReader::new(reader).split(b'\n') {
            let line = line.cannot("read the output of", program)?;
            self.append_to_log(&[&line, &b"\n"[..]].concat())?;
            let text = String::from_utf8_lossy(&line);
            if let Some(latest) = text.rsplit('\r').find(|part| !part.trim().is_empty()) {
                self.detail(latest.trim());
            }
        }
        let status = job.wait().cannot("wait for", program)?;
        if status.success() {
            return Ok(());
        }
        let name = program.file_name().unwrap_or_default().display();
        Err(self.failure(format!("`{name}` ended with {status}")))
    }

    pub(crate) fn log(&self, line: &str) -> Result<()> {
        self.append_to_log(format!("{line}\n").as_bytes())
    }

    fn append_to_log(&self, bytes: &[u8]) -> Result<()> {
        (&self.log).write_all(bytes).cannot("write", &self.log_path)
    }
}
