//! What linger shows while it plays.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use linger_support::{PASSWORD, Site, compile};

/// Neither text is a known encoding, so only taint can tell that they come from the secrets.
#[test]
fn what_each_secret_has_tainted_is_masked_in_the_output() {
    let first = format!("first={PASSWORD}");
    let secrets = ["exec", "--secret", &first, "--secret", "second=Hb5nJ8cD3fG"];
    let script = r#"read -r a b; printf 'one %.2s two %.3s end\n' "$a" "$b""#;
    let step = ["--stdin", "{{first}} {{second}}\\n", "sh", "-c", script];
    let answer = Site::new().linger(&[&secrets[..], &step].concat());
    answer.expect(1).says("one ** two *** end");
}

#[test]
#[ignore = "the first line of progress comes after ten seconds"]
fn a_long_step_shows_the_guests_time() {
    let site = Site::new();
    let endless =
        "steps = [{ run = ': {{s}}; while :; do :; done', timeout = '600s' }, { snapshot = 'a' }]";
    site.write(
        "scenario.toml",
        format!("{endless}\nsecrets.s = '{PASSWORD}'"),
    );
    let mut command = site.command(&["run", "scenario.toml"]);
    let mut linger = command.stderr(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(linger.stderr.take().unwrap()).lines();
    let seconds = lines.map_while(Result::ok).find_map(|line| {
        let time = line
            .split_once("still running; the guest's clock is at ")?
            .1;
        time.strip_suffix(" s")?.parse::<f64>().ok()
    });
    linger.kill().unwrap();
    linger.wait().unwrap();
    assert!(seconds.is_some_and(|it| it > 0.0), "{seconds:?}");
}

/// Two letters of a secret are no spelling of it, so only taint can hide them.
const TALKATIVE: &str = r#"
steps = [
    { run = 'read -r a b; printf "one %.2s two %.3s\n" $a $b | tee /dev/kmsg; printf "\033[2J"; exit 7', stdin = "{{first}} {{second}}\n", status = 7 },
    { run = 'echo "<7>quiet" >/dev/kmsg; head -c 330000 /dev/zero | tr "\0" x; echo end' },
    { run = '''perl -MIO::Socket -e '$c = IO::Socket::INET->new(LocalPort => 9, Listen => 1)->accept; print $c "got ", substr(<$c>, 0, 2), "\n"' & sleep 1''' },
    { send = "{{second}}\n", port = 9, expect = "got" },
    { serial = "nobody\n", expect = "Password" },
    { snapshot = "a" },
    { run = "echo broken; exit 3" },
    { run = "echo never" },
]
secrets = { first = "Zq7vK2xW9pLm4RtY", second = "Hb5nJ8cD3fG" }
"#;

#[test]
fn each_steps_output_and_the_kernels_log_are_kept_masked_and_shown() {
    let site = Site::new();
    let answer = site.play(TALKATIVE, &["--verbose"]).expect(3);
    let answer = answer
        .says("step 1 | one ** two ***")
        .says("step 4 | got **");
    assert!(answer.stderr.contains(r"step 1 | \u{1b}[2J") && !answer.stderr.contains('\x1b'));
    answer.says("step 2, kernel | [");

    assert_eq!(
        site.column::<i64>("SELECT status FROM steps ORDER BY seq"),
        [7, 0, 0, 0, 0, 0, 3]
    );
    let text = |column: &str, seq: u32| {
        site.value::<String>(&format!("SELECT {column} FROM steps WHERE seq = {seq}"))
    };
    assert_eq!(text("output", 1), "one ** two ***\n\x1b[2J");
    assert!(text("kernel_log", 1).ends_with("] one ** two ***\n"));
    assert!(text("kernel_log", 2).ends_with("] quiet\n"));
    let long = text("output", 2);
    assert!(
        long.contains("x\n[linger has left out 2324 bytes here.]\nx") && long.ends_with("xend\n")
    );
    assert_eq!(text("output", 4), "got **\n");
    assert!(text("output", 5).contains("nobody"));
    assert_eq!(
        text("text || output", 7),
        "run = \"echo broken; exit 3\"broken\n"
    );
    assert_eq!(
        site.column::<i64>("SELECT seq FROM steps WHERE failure LIKE '%status 3%'"),
        [7]
    );
    let slept = "SELECT seq FROM steps WHERE seq = 3 AND ended_ns - started_ns BETWEEN 1e9 AND 2e9";
    assert_eq!(site.column::<i64>(slept), [3]);
}

#[test]
#[ignore = "it fills the kernel's ring buffer, and boots a second time"]
fn the_kernels_log_is_followed_round_its_ring_and_across_a_reboot() {
    let site = Site::new();
    let fill = "for i in $(seq 3000); do printf '<7>line %d %060d\\n' $i 0 >/dev/kmsg; [ $((i % 100)) != 0 ] || echo; done";
    let steps = format!(
        "{{ run = '''{fill}''' }}, {{ reboot = 'warm' }}, {{ run = 'echo {{{{s}}}} >/dev/kmsg' }}"
    );
    site.play(
        &format!("steps = [{steps}, {{ snapshot = 'a' }}]\nsecrets.s = '{PASSWORD}'"),
        &[],
    )
    .expect(0);
    let logs: Vec<String> = site.column("SELECT kernel_log FROM steps ORDER BY seq");
    let lines = logs[0]
        .lines()
        .filter_map(|it| Some(it.split_once("] line ")?.1.to_owned()));
    assert!(
        lines.eq((1..=3000).map(|it| format!("{it} {:060}", 0))),
        "{}",
        logs[0]
    );
    assert!(logs[1].contains("] Linux version") && !logs[1].contains("] line "));
    assert!(logs[2].ends_with("] ****************\n"), "{}", logs[2]);
}

#[test]
fn a_secret_that_nothing_sends_is_reported_before_the_guest_starts() {
    let site = Site::new();
    let scenario = |command: &str| {
        let check = "[[checks]]\nat = 'a'\nexpect = 'some'";
        format!(
            "steps = [{{ run = '{command}' }}, {{ snapshot = 'a' }}]\nsecrets.s = '{PASSWORD}'\n{check}"
        )
    };
    let answer = site
        .play_in_one_mode(&scenario("true"), &[])
        .expect(3)
        .says("no step sent {{s}}");
    assert!(!answer.stderr.contains("Playing") && !site.path("linger.db").exists());

    site.write("sent.toml", scenario("echo {{s}} >/tmp/s"));
    let answer = site
        .linger(&["check", "scenario.toml", "sent.toml"])
        .expect(3);
    answer.says("no step sent {{s}}").says("1 passed");
}

#[test]
fn a_stack_in_checks_output_reaches_the_program() {
    let site = Site::new();
    compile("deep_write", &site.path("files/root/deep_write"));
    let steps = "steps = [{ run = '/root/deep_write', stdin = '{{s}}' }, { snapshot = 'a' }]";
    let check = "[[checks]]\nat = 'a'\nexpect = 'none'\nwhere = \"path = '/tmp/kept'\"";
    site.write(
        "deep.toml",
        format!("{steps}\nsecrets.s = '{PASSWORD}'\nguest.files = 'files'\n{check}"),
    );
    let answer = site.linger(&[
        "check",
        "deep.toml",
        "--junit",
        "junit.xml",
        "--report",
        "suite.html",
    ]);
    answer
        .expect(1)
        .says("< ... <")
        .says("< save_secret < main");
    assert!(
        std::fs::read_to_string(site.path("junit.xml"))
            .unwrap()
            .contains("save_secret")
    );
    let page = std::fs::read_to_string(site.path("suite.html")).unwrap();
    assert!(page.contains("<strong>Failed:") && page.contains("save_secret"));
    let later = site.linger(&["report", "--suite", "-o", "-"]).expect(0);
    assert!(later.stdout == page, "the last check has another report");
}
