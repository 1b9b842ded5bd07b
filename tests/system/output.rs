//! What linger shows while it plays.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use linger_support::{PASSWORD, Site};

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
