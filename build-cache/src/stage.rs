//! One build: its folders, its log and its commands.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::lock::Lock;
use crate::supervisor::Supervised;
use crate::{Cache, Error, IoContext, Key, Progress, Result, files};

const LOG_TAIL_LINES: usize = 25;
const LOG_TAIL_COLUMNS: usize = 240;

pub struct Stage<'a> {
    cache: &'a Cache,
    title: &'a str,
    output: PathBuf,
    scratch: PathBuf,
    log: File,
    log_path: PathBuf,
    /// Commands inherit these, so that nobody else starts here until the last of them is dead.
    locks: RefCell<Vec<RawFd>>,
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
        })
    }

    pub fn cache(&self) -> &'a Cache {
        self.cache
    }

    /// Becomes the artefact, under another path, if the stage succeeds.
    pub fn output(&self) -> &Path {
        &self.output
    }

    /// Is removed when the stage ends. Commands start here.
    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    pub fn detail(&self, line: &str) {
        self.cache.report(Progress::Detail {
            stage: self.title.to_owned(),
            line: line.to_owned(),
        });
    }

    /// Runs a command, with its output in the log. No descendant outlives it, or this process.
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

    /// Lends `work` a folder that is kept from one build to the next, for incremental builds.
    /// It starts empty, and may be in any state in which an earlier `work` was interrupted.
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

    fn append_to_log(&self, bytes: &[u8]) -> Result<()> {
        (&self.log).write_all(bytes).cannot("write", &self.log_path)
    }
}
