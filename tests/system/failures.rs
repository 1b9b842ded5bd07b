//! A run that fails or is interrupted reports it, and leaves the store and the cache intact.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use linger_support::{PASSWORD, Site};

fn scenario(steps: &str) -> String {
    format!(
        "steps = [{{ run = 'cat >/run/x', stdin = '{{{{pw}}}}' }}, {{ snapshot = 'a' }}, {steps}]
         secrets.pw = '{PASSWORD}'"
    )
}

#[test]
fn a_failed_run_shows_the_console_and_leaves_earlier_runs_intact() {
    let site = Site::new();
    site.play(&scenario(""), &["--name", "good"]).expect(0);
    let rows = || {
        site.linger(&["query", "--run", "good", "SELECT * FROM residue"])
            .expect(0)
            .stdout
    };
    let before = rows();
    assert!(before.contains(PASSWORD));

    for (steps, complaint, console) in [
        (
            "{ run = 'echo last words {{pw}} >/dev/console; sleep 1; exit 7' }",
            "status 7",
            "last words ****",
        ),
        (
            "{ run = 'echo c >/proc/sysrq-trigger', timeout = '5s' }",
            "kernel panicked",
            "Kernel panic",
        ),
        (
            "{ run = 'busybox poweroff -f' }",
            "powered off",
            "Power down",
        ),
        (
            "{ run = 'od -An -tx1 /run/x; false' }",
            " ** ** ** **",
            "login:",
        ),
        ("{ get = '/' }", "refused", "login:"),
        (
            "{ snapshot = 'b', on_call = 'kernel_restart' }, { sleep = '1s' }",
            "its moment never came",
            "login:",
        ),
    ] {
        let stderr = site.play(&scenario(steps), &[]).expect(3).stderr;
        assert!(
            stderr.contains(complaint) && stderr.contains(console),
            "{stderr}"
        );
        assert!(!stderr.contains(PASSWORD));
    }
    assert_eq!(
        site.column::<i64>("SELECT status FROM runs ORDER BY seq"),
        [0, 3, 3, 3, 3, 3, 3]
    );
    assert_eq!(rows(), before);
}

/// The command lines of the live processes whose environment or arguments name `path`.
fn processes_of(path: &Path) -> Vec<String> {
    let processes = fs::read_dir("/proc")
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let described = processes.filter_map(|folder| {
        let text = |name| {
            fs::read(folder.join(name))
                .ok()
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        let (command, environment) = (text("cmdline")?, text("environ")?);
        (environment + &command)
            .contains(path.to_str()?)
            .then_some(command)
    });
    described.collect()
}

/// Sends Ctrl-C's signal to the command's process group once it has printed `cue`, and `victim` runs.
fn interrupt(site: &Site, command: &mut Command, cue: &str, victim: &str) {
    let mark = site.path("mark");
    // A shell starts its background jobs with that signal ignored, and their children inherit this.
    let (inner, mut command) = (command, Command::new("env"));
    command
        .arg("--default-signal=INT")
        .arg(inner.get_program())
        .args(inner.get_args())
        .envs(inner.get_envs().filter_map(|(name, it)| Some((name, it?))))
        .current_dir(site.path(""))
        .stdin(Stdio::null())
        .env("MARK", &mark)
        .process_group(0)
        .stderr(Stdio::piped());
    let mut linger = command.spawn().unwrap();
    let mut lines = BufReader::new(linger.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains(cue)));
    let soon = |holds: &dyn Fn(Vec<String>) -> bool| {
        (0..6000).any(|_| {
            thread::sleep(Duration::from_millis(20));
            holds(processes_of(&site.path("")))
        })
    };
    assert!(soon(&|all| all
        .iter()
        .any(|command| command.contains(victim))));
    let group = format!("-{}", linger.id());
    assert!(
        Command::new("sh")
            .args(["-c", "kill -INT $0", &group])
            .status()
            .unwrap()
            .success()
    );
    assert!(!linger.wait().unwrap().success());
    assert!(
        soon(&|all| all.is_empty()),
        "{:?}",
        processes_of(&site.path(""))
    );
    assert!(!site.path("linger.db").exists());
}

#[test]
fn ctrl_c_in_a_run_leaves_no_process() {
    let site = Site::new();
    site.write(
        "scenario.toml",
        scenario("{ run = 'while :; do :; done', timeout = '24h' }"),
    );
    interrupt(
        &site,
        &mut site.command(&["run", "scenario.toml"]),
        "while",
        "--emulator-child",
    );
}

#[test]
fn ctrl_c_in_a_build_leaves_no_process_and_no_half_built_entry() {
    let site = Site::new();
    let cache = site.path("cache");
    let mut run = site.command(&["run", "apache-login"]);
    interrupt(
        &site,
        run.env("LINGER_CACHE", &cache),
        "Building QEMU",
        "apt-get",
    );

    let listing = site
        .command(&["cache"])
        .env("LINGER_CACHE", &cache)
        .output()
        .unwrap();
    let listing = String::from_utf8(listing.stdout).unwrap();
    assert!(
        !listing.contains("qemu") && !listing.contains("debian"),
        "{listing}"
    );
    assert_eq!(fs::read_dir(cache.join("unfinished")).unwrap().count(), 0);
}
