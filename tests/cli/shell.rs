//! `linger query` on a terminal.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Child;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{self, OpenptFlags};

use crate::support::*;

const PROMPT: &str = "linger> ";
const TIMEOUT: Timespec = Timespec {
    tv_sec: 60,
    tv_nsec: 0,
};

struct Shell {
    terminal: File,
    process: Child,
}

impl Shell {
    fn start(site: &TempStore) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags).unwrap();
        pty::unlockpt(&master).unwrap();
        let slave = || pty::ioctl_tiocgptpeer(&master, flags).unwrap();
        let process = command(site, &["query"])
            .env("XDG_STATE_HOME", site.folder.path())
            .env("TERM", "xterm")
            .stdin(slave())
            .stdout(slave())
            .stderr(slave())
            .spawn();
        let (terminal, process) = (master.into(), process.unwrap());
        let mut shell = Self { terminal, process };
        shell.enter("", "Tab completes");
        shell
    }

    /// Waits for `answer`, and for the prompt after it.
    #[track_caller]
    fn enter(&mut self, keys: &str, answer: &str) {
        self.terminal.write_all(keys.as_bytes()).unwrap();
        let (mut screen, mut bytes) = (String::new(), [0; 4096]);
        while !(screen.split_once(answer)).is_some_and(|(_, rest)| rest.contains(PROMPT)) {
            let terminal = PollFd::new(&self.terminal, PollFlags::IN);
            let ready = poll(&mut [terminal], Some(&TIMEOUT)).unwrap();
            assert_eq!(ready, 1, "no {answer:?} in {screen:?}");
            let count = self.terminal.read(&mut bytes).unwrap();
            screen += &String::from_utf8_lossy(&bytes[..count]);
        }
    }

    fn quit(mut self) {
        self.terminal.write_all(b".quit\r").unwrap();
        assert!(self.process.wait().unwrap().success());
    }
}

#[test]
fn the_shell_completes_outlives_an_error_and_remembers() {
    let site = TempStore::with_run(&traced("server"));
    let mut shell = Shell::start(&site);
    shell.enter("SELECT nonsense;\r", "no such column");
    shell.enter(".named by-w\t\r", "parse");
    shell.enter("SELECT upper(scenar\t)\rFROM run\t;\r", "DEMO");
    shell.enter(" SELECT upper('private');\r", "PRIVATE");
    shell.quit();

    let mut shell = Shell::start(&site);
    shell.enter("\x10\x10\r", "DEMO");
    shell.quit();
    let history = site.folder.path().join("linger/query-history");
    assert!(!fs::read_to_string(&history).unwrap().contains("private"));
    assert_eq!(
        history.metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
}
