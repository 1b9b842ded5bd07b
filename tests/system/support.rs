//! Runs the `linger` command on real guests, and reads what it stored.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use rusqlite::types::FromSql;
use rusqlite::{Connection, OpenFlags};
use tempfile::TempDir;

pub const PASSWORD: &str = "Zq7vK2xW9pLm4RtY";

const REFERENCE: &str = "always.db";
/// What elastic tracking may not change.
const COMPARED: [(&str, &str); 5] = [
    ("snapshots", "run, name, guest_ns, instructions"),
    (
        "residue",
        "run, snapshot, secret, place, address, length, content, tags, form, encoding, owner, pid, vaddr,
         region, state, stack, written_ns, overwritten_ns, in_program, freed_by",
    ),
    ("packets", "run, seq, guest_ns, content, tainted"),
    ("faults", "run, guest_ns, vaddr, stack, secret, tainted_bytes, reached_secret"),
    ("losses", "run, kind, count"),
];

/// Whether the person at the terminal lets this command install packages.
pub fn ask(command: &str) -> bool {
    // Not `eprintln`, whose output the test harness holds back.
    writeln!(io::stderr().lock(), "Run this now? [y/N]\n  {command}").unwrap();
    let answer = io::stdin().lines().next();
    matches!(answer, Some(Ok(line)) if line.trim().eq_ignore_ascii_case("y"))
}

/// Installs linger's own host packages and `extra`, as linger would, or fails the test.
#[track_caller]
pub fn need_host_packages(extra: &[&str]) {
    if let Err(error) = linger_build_cache::ensure_host_packages_and(extra, ask) {
        panic!("{error}");
    }
}

/// A folder with a store in it. A test that fails keeps its folder.
pub struct Site(TempDir);

pub struct Answer {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Site {
    pub fn new() -> Self {
        Self(TempDir::with_prefix_in("system-", env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// The file is executable, so that it can be a guest's program.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_linger"));
        command.args(arguments).current_dir(&self.0);
        command.stdin(Stdio::null());
        // Shown if the test fails, to replay it.
        println!("{command:?}");
        command
    }

    /// Whatever this plays, it plays again under `--tracking always`, which must find the same.
    pub fn linger(&self, arguments: &[&str]) -> Answer {
        let (name, rest) = arguments.split_at(1);
        match name {
            ["run" | "check" | "exec"] => {
                self.in_both_modes(|mode| self.command(&[name, mode, rest].concat()))
            }
            _ => Answer::of(&mut self.command(arguments)),
        }
    }

    /// `command` is given the options that choose the mode.
    pub fn in_both_modes(&self, command: impl Fn(&[&str]) -> Command) -> Answer {
        let answer = Answer::of(&mut command(&[]));
        if !matches!(answer.status, 2 | 128) {
            Answer::of(&mut command(&[
                "--tracking",
                "always",
                "--store",
                REFERENCE,
            ]))
            .expect(answer.status);
            self.assert_like_reference();
        }
        answer
    }

    fn assert_like_reference(&self) {
        let (store, reference) = (self.store(), self.path(REFERENCE));
        store
            .execute("ATTACH ? AS reference", [reference.to_str()])
            .unwrap();
        for (view, columns) in COMPARED {
            let of = |schema| {
                format!(
                    "SELECT {columns} FROM {schema}.{view} WHERE run IN (SELECT name FROM reference.runs)"
                )
            };
            for (one, other) in [("main", "reference"), ("reference", "main")] {
                let sql = format!("SELECT count(*) FROM ({} EXCEPT {})", of(one), of(other));
                let differing: i64 = store.query_one(&sql, [], |row| row.get(0)).unwrap();
                assert_eq!(differing, 0, "{sql}");
            }
        }
    }

    pub fn play(&self, scenario: &str, options: &[&str]) -> Answer {
        self.write("scenario.toml", scenario);
        self.linger(&[&["run", "scenario.toml"], options].concat())
    }

    /// A cache in the site that shares all of the usual one's entries, but no booted machine.
    pub fn cache_without_boots(&self) -> PathBuf {
        let shared = linger_build_cache::Cache::open(Arc::new(|_| {})).unwrap();
        linger_qemu::library(&shared).unwrap();
        linger_qemu::firmware(&shared).unwrap();
        let guest = linger_guest_images::build(&shared, &Default::default()).unwrap();
        let entries = self.path("cache/entries");
        fs::create_dir_all(&entries).unwrap();
        for entry in fs::read_dir(guest.root_disk.ancestors().nth(3).unwrap()).unwrap() {
            let entry = entry.unwrap();
            if !entry
                .file_name()
                .to_string_lossy()
                .starts_with("booted-machine")
            {
                std::os::unix::fs::symlink(entry.path(), entries.join(entry.file_name())).unwrap();
            }
        }
        self.path("cache")
    }

    pub fn store(&self) -> Connection {
        Connection::open_with_flags(self.path("linger.db"), OpenFlags::SQLITE_OPEN_READ_ONLY)
            .unwrap()
    }

    /// The first column of every row.
    #[track_caller]
    pub fn column<T: FromSql>(&self, sql: &str) -> Vec<T> {
        let store = self.store();
        let mut statement = store.prepare(sql).unwrap();
        let rows = statement.query_map([], |row| row.get(0)).unwrap();
        rows.map(Result::unwrap).collect()
    }

    #[track_caller]
    pub fn value<T: FromSql>(&self, sql: &str) -> T {
        let mut values = self.column(sql);
        assert_eq!(values.len(), 1, "{sql}");
        values.remove(0)
    }

    pub fn losses(&self) -> Vec<String> {
        self.column("SELECT kind FROM losses")
    }

    /// The total length of the rows of `residue` that `condition` picks.
    #[track_caller]
    pub fn bytes(&self, condition: &str) -> i64 {
        self.value(&format!(
            "SELECT coalesce(sum(length), 0) FROM residue WHERE {condition}"
        ))
    }

    /// How many of those rows hold all of `secret`, as it is and with its tags in order.
    #[track_caller]
    pub fn whole_copies(&self, secret: &[u8], condition: &str) -> i64 {
        let tags: Vec<u8> = (0..secret.len())
            .map(linger_taint_engine::tag::of_position)
            .collect();
        let (secret, tags) = (hex::encode(secret), hex::encode(tags));
        self.value(&format!(
            "SELECT count(*) FROM residue WHERE form = 'plain' AND instr(content, x'{secret}') > 0
             AND instr(content, x'{secret}') = instr(tags, x'{tags}') AND ({condition})"
        ))
    }
}

/// What a run says of where its copies came from.
impl Site {
    /// Each flow from the source to the last row that `condition` picks, as "HOLDER by CALLER".
    #[track_caller]
    pub fn chain(&self, condition: &str) -> Vec<String> {
        self.column(&format!(
            "WITH RECURSIVE chain AS (
                 SELECT * FROM flows WHERE id = (SELECT max(flow_id) FROM residue WHERE {condition})
                 UNION ALL SELECT flows.* FROM flows JOIN chain ON flows.id = chain.parent
             )
             SELECT concat_ws(' ', medium, process, region, 'by', caller) FROM chain ORDER BY id"
        ))
    }

    /// The chain starts at the first of `hops`, and passes the rest in order.
    #[track_caller]
    pub fn assert_chain(&self, condition: &str, hops: &[&str]) {
        let chain = self.chain(condition);
        let mut rest = chain.iter();
        let passes = hops.iter().all(|hop| rest.any(|flow| flow.contains(hop)));
        assert!(passes && chain[0].contains(hops[0]), "{chain:#?}");
    }

    #[track_caller]
    pub fn assert_readable_bytes_are_accounted_for(&self) {
        let known = self.bytes("readable AND owner != 'unknown' AND writer IS NOT NULL");
        assert!(known > 0 && 100 * known >= 99 * self.bytes("readable"));
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.0.disable_cleanup(std::thread::panicking());
    }
}

impl Answer {
    /// On either stream, however its lines were wrapped.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let all = format!("{} {}", self.stdout, self.stderr);
        assert!(
            Vec::from_iter(all.split_whitespace())
                .join(" ")
                .contains(words),
            "no {words:?} in {all}"
        );
        self
    }

    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            status: output.status.code().expect("linger was killed"),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    #[track_caller]
    pub fn expect(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}\n{}", self.stdout, self.stderr);
        self
    }
}
