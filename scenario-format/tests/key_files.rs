//! Tests which bytes of a key file are marked, and how its passphrase is found.

use std::fs;

use linger_scenario_format::script::{Action, Script, Text};
use linger_scenario_format::{Options, Scenario};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../key-files/tests/samples");

fn load(key: &str, other_secrets: &str, stdin: &str) -> Scenario {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("keys.toml");
    fs::copy(format!("{SAMPLES}/{key}"), folder.path().join("key")).unwrap();
    let text = format!(
        "steps = [{{ exec = ['cat'], package = ['coreutils'], stdin = '{stdin}' }}]
         [secrets]
         key = {{ file = 'key' }}
         {other_secrets}"
    );
    fs::write(&path, text).unwrap();
    Scenario::load(&path, &Options::default()).unwrap()
}

fn stdin(script: &Script) -> &Text {
    match &script.steps[0].action {
        Action::Exec(exec) => exec.stdin.as_ref().unwrap(),
        other => panic!("{other:?}"),
    }
}

fn twin(scenario: &Scenario) -> Script {
    let twin = scenario.twin_script.as_ref().unwrap();
    twin.of(&scenario.script).unwrap()
}

#[test]
fn only_the_secret_bytes_of_a_key_are_marked_even_through_a_filter() {
    for (text, marks) in [("{{key}}", 32), ("{{key|hex}}", 64), ("{{key|base64}}", 43)] {
        let scenario = load("p256.pkcs8.der", "", text);
        let twin = twin(&scenario);
        let [own, other] = [&scenario.script, &twin].map(stdin);
        assert_eq!(own.marks.len(), marks);
        assert!(own.marks == other.marks && own.bytes != other.bytes);
    }
}

#[test]
fn a_key_and_its_twin_are_opened_whether_or_not_the_passphrase_is_sent() {
    for (text, secrets) in [
        ("{{key}}{{ pass | hex }}", 2),
        ("{{key (pass|url)|hex}}", 2),
        ("{{key}}", 1),
    ] {
        let scenario = load("p256.locked-aes256.pem", "pass = 'for-tests-only'", text);
        let twin = twin(&scenario);
        let [own, other] = [&scenario.script, &twin].map(|it| &it.secrets[0].decoded);
        assert_eq!(scenario.script.secrets.len(), secrets);
        assert_eq!(own.notices.is_empty(), secrets == 2);
        assert!(
            [own, other]
                .iter()
                .all(|it| it.values[0].material == "ec-scalar")
        );
        assert_ne!(own.values, other.values);
    }
}

#[test]
fn an_unsent_secret_that_opens_no_key_is_still_tracked() {
    let script = load("p256.locked-aes256.pem", "pass = 'wrong'", "{{key}}").script;
    assert_eq!(script.secrets.len(), 2);
    assert!(script.secrets[0].decoded.notices[0].contains("only the ciphertext"));
}
