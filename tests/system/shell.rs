//! Tests `linger shell`, on a terminal and with piped input.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;

use linger_support::{Answer, PASSWORD, Site};
use nix::sys::termios::{LocalFlags, tcgetattr};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{self, OpenptFlags};

const PROMPT: &str = ":~# ";
/// This only keeps a broken test from hanging.
const PATIENCE: Timespec = Timespec {
    tv_sec: 600,
    tv_nsec: 0,
};

struct Terminal {
    master: File,
    linger: Child,
    screen: String,
    /// How much of the screen has been matched.
    seen: usize,
}

impl Terminal {
    fn start(site: &Site, arguments: &[&str]) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags).unwrap();
        pty::unlockpt(&master).unwrap();
        let slave = || pty::ioctl_tiocgptpeer(&master, flags).unwrap();
        let mut command = site.command(arguments);
        let linger = command
            .stdin(slave())
            .stdout(slave())
            .stderr(slave())
            .spawn()
            .unwrap();
        let mut terminal = Self {
            master: master.into(),
            linger,
            screen: String::new(),
            seen: 0,
        };
        terminal.enter("", PROMPT);
        terminal
    }

    #[track_caller]
    fn enter(&mut self, keys: &str, answer: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
        loop {
            if let Some(at) = self.screen[self.seen..].find(answer) {
                self.seen += at + answer.len();
                return;
            }
            let ready = poll(
                &mut [PollFd::new(&self.master, PollFlags::IN)],
                Some(&PATIENCE),
            );
            let mut bytes = [0; 4096];
            let count = (ready == Ok(1))
                .then(|| self.master.read(&mut bytes).ok())
                .flatten();
            let count = count.unwrap_or_else(|| panic!("no {answer:?} in {}", self.screen));
            self.screen += &String::from_utf8_lossy(&bytes[..count]);
        }
    }

    fn is_raw(&self) -> bool {
        !tcgetattr(&self.master)
            .unwrap()
            .local_flags
            .contains(LocalFlags::ICANON)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = (self.linger.kill(), self.linger.wait());
    }
}

#[test]
fn on_a_terminal_a_secret_is_fed_in_and_found() {
    let site = Site::new();
    let mut terminal = Terminal::start(&site, &["shell", "--secret", &format!("pw={PASSWORD}")]);
    assert!(terminal.is_raw());
    terminal.enter("echo user $(id -u)\r", "user 0");
    terminal.enter(
        "printf '\\e]52;c;eA==\\a\\e[6n\\e[31m%s\\n' red\r",
        "\x1b[31mred",
    );
    assert!(!terminal.screen.contains("\x1b]") && !terminal.screen.contains("\x1b[6n"));
    terminal.enter("echo $((6 * 7)); sleep 9999\r", "42");
    terminal.enter("\x03", PROMPT);

    terminal.enter("\x1dstep { run = 'exit 4' }\r", "exited with status 4");
    terminal.enter("\x1dtype {{nobody}}\r", "unknown secret `nobody`");
    terminal.enter(
        "\x1dstep { wait = 'never', timeout = '24h' }\r\x03",
        "interrupted",
    );
    terminal.enter("\x1dtype kept={{pw}}; echo got ${kept:0:2}\r", "got **");
    terminal.enter("\x1dwherx\x7fe\r", "Stored the run `shell-1`");
    let in_bash = "process = 'bash' AND state = 'live' AND snapshot = 'now'";
    assert!(site.whole_copies(PASSWORD.as_bytes(), in_bash) > 0);
    let row: i64 = site.value(&format!(
        "SELECT max(id) FROM residue WHERE {in_bash} AND readable"
    ));
    site.linger(&["why", &row.to_string()])
        .expect(0)
        .says("uart");

    terminal.enter("echo still $((1 + 1))\r", "still 2");
    terminal.enter("exit\r", "\x1b[?25h");
    assert!(terminal.linger.wait().unwrap().success());
    assert!(!terminal.is_raw() && !terminal.screen.contains(PASSWORD));
}

#[test]
fn piped_lines_work_out_a_draft_after_its_first_steps() {
    let site = Site::new();
    let steps =
        "steps = [{ run = 'echo first >/tmp/steps' }, { run = 'echo second >>/tmp/steps' }]";
    site.write(
        "draft.toml",
        format!("{steps}\nsecrets = {{ a = 'Hb5nJ8cD3fG', b = '{PASSWORD}' }}"),
    );
    site.linger(&["shell", "draft.toml", "--steps", "3"])
        .expect(2)
        .says("only 2 steps");
    site.linger(&["shell", "draft.toml", "--follow", "c"])
        .expect(2)
        .says("a, b");

    site.write("input", "echo [$(cat /tmp/steps)]\n\x1dwhere\nhead -1 >/tmp/kept\n\x1dtype {{b}}\n\x1dwhere\nsleep 3; echo $((40 + 2))");
    let mut command = site.command(&["shell", "draft.toml", "--steps", "1", "--follow", "b"]);
    let answer = Answer::of(command.stdin(File::open(site.path("input")).unwrap()));
    let answer = answer.expect(0).says("[first]").says(" 42 ");
    assert!(!answer.stdout.contains(['\x1b', '\r']) && !answer.stdout.contains(PASSWORD));
    assert_eq!(site.bytes("run = 'draft-1'"), 0);
    assert!(
        site.whole_copies(
            PASSWORD.as_bytes(),
            "run = 'draft-2' AND path = '/tmp/kept'"
        ) > 0
    );
    assert_eq!(
        site.column::<String>("SELECT DISTINCT name FROM secrets"),
        ["b"]
    );
}

#[test]
#[ignore = "it boots a second time"]
fn the_shell_comes_back_after_a_reboot_and_a_signal_restores_the_terminal() {
    let site = Site::new();
    let mut terminal = Terminal::start(&site, &["shell"]);
    assert!(terminal.screen.contains("Following the secret `secret`"));
    // Whatever the shell has changed on the disk is there after the reboot.
    terminal.enter("sync; echo $((3 * 21))\r", "63");
    terminal.enter("\x1dstep { reboot = 'warm' }\r", PROMPT);
    terminal.enter("echo $((6 * 7))\r", "42");
    kill_process(Pid::from_child(&terminal.linger), Signal::TERM).unwrap();
    terminal.enter("", "ended by a signal");
    assert_eq!(terminal.linger.wait().unwrap().code(), Some(3));
    assert!(!terminal.is_raw());
}
