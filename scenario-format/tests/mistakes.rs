//! Every mistake is refused, at the place where it was made.

mod common;

use common::{load, with_step};
use linger_scenario_format::script::Secret;
use linger_scenario_format::{Options, Scenario, limits};

/// `marked` is a scenario with `§` just before the mistake.
#[track_caller]
fn assert_refused(marked: &str, words: &str) {
    let (before, _) = marked.split_once('§').unwrap();
    let line = before.split('\n').count();
    let column = before.rsplit('\n').next().unwrap().chars().count() + 1;
    let Err(error) = load(marked.replace('§', ""), &Options::default()) else {
        panic!("accepted:\n{marked}");
    };
    let message = error.to_string();
    let place = format!("case.toml:{line}:{column}\n");
    assert!(message.contains(&place), "not at {place}{message}");
    assert!(message.contains(words), "no {words:?} in:\n{message}");
}

#[test]
fn in_a_secret_that_is_born_in_the_guest() {
    for (entry, words) in [
        ("key = §'f:call:arg1'", "four parts"),
        ("key = §':call:arg1:8'", "FUNCTION is empty"),
        ("key = §'f:entry:arg1:8'", "WHEN must be"),
        ("key = §'f:call:result:8'", "no `result` at the `call`"),
        ("key = §'f:call:arg7:8'", "POINTER must be"),
        ("key = §'f:call:arg1:0'", "LENGTH must be"),
        ("key = §'f:return:arg1:result'", "LENGTH must be"),
        ("§pw = 'f:call:arg1:8'", "another secret is named"),
        ("§'a b' = 'f:call:arg1:8'", "cannot name a secret"),
        (
            "key = { from = 'f:call:arg1:8', §process = 'a' }",
            "unknown key",
        ),
    ] {
        let step = format!("{{ exec = ['true'], secret_from = {{ {entry} }} }}");
        assert_refused(&with_step(&step, "'x'"), words);
    }
    for (secret, words) in [
        ("{ from = 'f:call:arg1:8', §hex = '00' }", "unknown key"),
        (
            "{ from = 'f:call:arg1:8', §only_length = 8 }",
            "that is an argument",
        ),
        ("{ §caller = 'f' }", "goes only with `from`"),
    ] {
        assert_refused(&with_step("{ run = 'ls' }", secret), words);
    }
}

#[test]
fn in_a_step() {
    for (step, words) in [
        ("{ §rnu = 'ls' }", "did you mean `run`?"),
        ("{ run = 'ls', §expcet = 'x' }", "did you mean `expect`?"),
        ("{ run = 'é §{{pww}}' }", "did you mean `pw`?"),
        ("{ run = 'a §{{pw|bas64}}' }", "did you mean `base64`?"),
        ("{ run = 'a §{{pw' }", "never closed"),
        ("{ run = '§{{demo:pw|base64}}' }", "put text in quotes"),
        (r#"{ run = '§{{"demo: pw}}' }"#, "`\"` is never closed"),
        ("{ run = '§{{(pw|url}}' }", "`(` is never closed"),
        ("{ run = '§{{pw)}}' }", "has no `(`"),
        ("{ run = '§{{pw|url pw}}' }", "put it in brackets"),
        ("{ run = '§{{|url}}' }", "neither a secret nor a text"),
        ("{ run = '§{{(((((((((pw)))))))))}}' }", "at most 8 deep"),
        ("{ run = 'a', §sleep = '1s' }", "two actions"),
        ("§{ expect = 'a' }", "no action"),
        (
            "{ get = '/', §body = 'a' }",
            "does not belong to a `get` step",
        ),
        ("{ sleep = '1s', §expect = 'a' }", "does not belong"),
        (r#"{ run = §"a\u0000" }"#, "NUL"),
        ("{ run = §7 }", "needs a string"),
        ("{ run = 'a', status = §256 }", "from 0 to 255"),
        ("{ run = 'a', expect = §'' }", "is empty"),
        ("{ sleep = §6 }", "\"6s\""),
        ("{ sleep = §'6 parsecs' }", "not a duration"),
        ("{ sleep = §'25h' }", "at most 24h"),
        ("{ sleep = '6s', timeout = §'1s' }", "ends before"),
        ("{ get = §'index.html' }", "starts with `/`"),
        ("{ get = §'/a b' }", "space"),
        ("{ get = '/', headers = { §'A B' = 'c' } }", "HTTP header"),
        (
            r#"{ get = '/', headers = { A = §"b\r\nC: d" } }"#,
            "line break",
        ),
        ("§{ send = 'a' }", "`port` is missing"),
        ("{ send = 'a', port = §0 }", "from 1 to 65535"),
        ("{ get = '/', tls = §1.2 }", "tls = \"1.2\""),
        ("{ get = '/', tls = §'1.1' }", "cannot be `1.1`"),
        (
            "{ get = '/', tls.cipher = §'aes-128-cbc' }",
            "`aes-128-gcm`",
        ),
        ("{ get = '/', tls.§sni = 'a' }", "unknown key"),
        (
            "{ get = '/', tls.server_name = §'a b' }",
            "not a host's name",
        ),
        (
            "{ get = '/', tls.server_name = §'10.0.2.15' }",
            "not a host's name",
        ),
        ("{ get = '/', tls.keys = §'a b' }", "needs a name"),
        (
            "{ get = '/', tls = §{ keys = 'pw' } }",
            "so is another secret",
        ),
        (
            "{ send = 'a', port = 7, udp = true, §tls = true }",
            "needs TCP",
        ),
        ("{ type = 'a§é' }", "no key"),
        ("{ type = 'a§<entre>' }", "did you mean `enter`?"),
        ("{ type = '§<hyper-x>' }", "unknown key"),
        ("{ reboot = §'cold' }", "`warm`"),
        ("{ exec = §'ls' }", "needs an array"),
        ("{ exec = §[] }", "needs a program"),
        ("{ exec = [§'./absent'] }", "cannot run"),
        ("{ exec = ['ls'], §prompt = 'a' }", "needs a `tty`"),
        (
            "{ exec = ['ls'], env.§'A=' = 'a' }",
            "cannot name a variable",
        ),
        ("{ exec = ['ls'], copy = §'/etc/passwd:../a' }", "no `..`"),
        (
            "{ exec = ['ls'], copy = ['/etc/passwd:a', §'/etc/group:a'] }",
            "two different files",
        ),
        (
            "{ exec = ['ls'], watch.key = §'0102' }",
            "chance would match",
        ),
        ("{ exec = ['ls'] }, { exec = §['ls'] }", "a `prefix`"),
        ("{ snapshot = 'a', §process = 'p' }", "goes with `on_call`"),
        ("{ snapshot = 'a', §on_return = 'f' }", "never runs again"),
        ("{ snapshot = 'a', §on_access = 'v' }", "never runs again"),
        (
            "{ snapshot = 'a', on_call = 'f', §on_return = 'f' }",
            "two moments",
        ),
        ("{ snapshot = 'a' }, { snapshot = §'a' }", "also named `a`"),
        ("{ run = §ls }", "not TOML"),
    ] {
        assert_refused(&with_step(step, "'x'"), words);
    }
}

#[test]
fn the_keys_of_only_so_many_sessions_are_searched_for() {
    let most = "{ get = '/', tls = true },".repeat(limits::TLS_SESSIONS);
    let with = |last: &str| with_step(&format!("{most}\n{{ get = '/', {last} }}"), "'x'");
    assert_refused(&with("tls = §true"), "keys = false");
    load(with("tls.keys = false"), &Options::default()).unwrap();
}

#[test]
fn two_secrets_cannot_share_a_digit() {
    let scenario = with_step("{ run = '§{{user pw|base64}}' }", "'x'") + "user = 'y'";
    assert_refused(&scenario, "put a text between them");
}

#[test]
fn in_a_secret() {
    for (secret, words) in [
        ("§''", "empty"),
        ("§{ hex = '' }", "empty"),
        ("{ hex = §'abc' }", "not hex"),
        ("{ file = §'absent' }", "absent"),
        ("{ file = §'/dev/zero' }", "longer than the limit"),
        ("{ random_bytes = §1048577 }", "from 1 to 1048576"),
        ("{ hex = 'ab', §file = 'c' }", "exactly one"),
        ("§{ hex = 'ab', watch = true }", "chance would match"),
        ("{ guest_log = §'keys' }", "not an absolute path"),
        ("{ guest_log = '/keys', §watch = true }", "no other key"),
        ("§1234", "needs a string"),
        ("'x'\n§'a b' = 'y'", "cannot name a secret"),
    ] {
        assert_refused(&with_step("{ run = 'a' }", secret), words);
    }
}

#[test]
fn in_what_a_secret_expands_to() {
    let (nul, large) = ("{ hex = '4100' }", "{ random_bytes = 1048576 }");
    for (step, secret, words) in [
        ("{ run = §'echo {{pw|sh}}' }", nul, "NUL"),
        ("{ run = '§{{pw|crypt}}' }", nul, "no NUL"),
        ("{ type = '§{{pw}}' }", nul, "byte 1"),
        ("{ run = §'{{pw|hex}}' }", large, "limit is 131071"),
        (
            "{ send = §'{{pw}}', port = 7, udp = true }",
            large,
            "limit is 1472",
        ),
        (
            "{ serial = '§{{pw|hex|hex|hex|hex|hex|hex|hex}}' }",
            "{ random_bytes = 600000 }",
            "16 MiB",
        ),
    ] {
        assert_refused(&with_step(step, secret), words);
    }
}

#[test]
fn in_the_other_tables() {
    let check = "[[checks]]\nat = 'end'\nexpect = 'none'\n";
    for (rest, words) in [
        ("[§gest]", "did you mean `guest`?"),
        ("[guest]\n§memory = 1", "did you mean `memory_mib`?"),
        ("[guest]\nmemory_mib = §8193", "to 8192"),
        ("[guest]\nfiles = §'absent'", "cannot read the folder"),
        ("[guest]\npackages = ['gzip', §'--force']", "not the name"),
        ("[guest]\nkernel = §'secrue'", "did you mean `secure`?"),
        ("[guest]\nkernel = §'../no/bzImage'", "there is no "),
        ("[guest]\n§steps = []", "before the first [table]"),
        ("[on_disk]\n§'root/key' = 'a'", "absolute"),
        ("[on_disk]\n'/a/b' = ''\n§'/a//b' = ''", "same file"),
        ("[§checks]", "two brackets"),
        ("§[[checks]]\nat = 'end'", "`expect` is missing"),
        ("[[checks]]\nat = §'edn'", "did you mean `end`?"),
        (
            "[[checks]]\nat = 'end'\nexpect = §'non'",
            "did you mean `none`?",
        ),
        (
            "[[checks]]\nat = 'end'\nexpect = 'some'\n§allow = []",
            "belongs",
        ),
        (&format!("{check}forms = §[]"), "is empty"),
        (&format!("{check}name = §\"a\\n\""), "no control character"),
        (
            &format!("{check}name = 'a'\n{check}name = §'a'"),
            "the same name",
        ),
        (
            &format!("{check}forms = [§'plane']"),
            "did you mean `plain`?",
        ),
        (&format!("{check}kernel = §'./linux'"), "unknown kernel"),
        (
            &format!("{check}allow = [§{{ where = '1' }}]"),
            "`reason` is missing",
        ),
    ] {
        assert_refused(&(with_step("{ run = 'a' }", "'x'") + rest), words);
    }
}

#[test]
fn in_the_outline() {
    assert_refused(
        "§steps = [{ run = 'a' }]\nsecrets.pw = 'x'",
        "no step takes a snapshot",
    );
    assert_refused("§secrets.pw = 'x'", "`steps` is missing");
    assert_refused("§steps = []", "`secrets` is missing");
    assert_refused("steps = []\n§[secrets]", "no secret");
    let steps = "{ run = 'a' },\n".repeat(limits::STEPS + 1);
    assert_refused(
        &format!("secrets.pw = 'x'\n§steps = [{steps}]"),
        "the limit is",
    );
    let secrets: String = (0..limits::SECRETS)
        .map(|n| format!("s{n} = 'x'\n"))
        .collect();
    assert_refused(&format!("[secrets]\n{secrets}§more = 'x'"), "at most 8");
}

#[test]
fn a_file_cut_at_any_byte_never_panics() {
    let text = with_step(
        "{ type = 'é{{pw|hex}}<ctrl-x>', timeout = '1s' }",
        "{ hex = 'ab' }",
    );
    for length in 0..text.len() {
        assert!(load(&text.as_bytes()[..length], &Options::default()).is_err());
    }
}

#[test]
fn on_the_command_line() {
    let refusal = |secrets: &[(&str, &str)]| {
        let secrets = secrets
            .iter()
            .map(|(name, value)| Secret::new(*name, value.as_bytes()));
        let options = Options {
            secrets: secrets.collect(),
            ..Options::default()
        };
        let text = with_step("{ run = '{{pw}}' }", "'x'");
        load(text, &options).unwrap_err().to_string()
    };
    assert!(refusal(&[("pwd", "a")]).contains("did you mean `pw`?"));
    assert!(refusal(&[("pw", "")]).contains("empty"));
    assert!(refusal(&[("pw", "a"), ("pw", "b")]).contains("twice"));

    let error = Scenario::load("apache-logni".as_ref(), &Options::default()).unwrap_err();
    assert!(error.to_string().contains("did you mean `apache-login`?"));
}

#[test]
fn another_encoding_is_named_with_its_line() {
    let error = load(b"\ndescription = 'caf\xe9'", &Options::default()).unwrap_err();
    assert!(error.to_string().contains("case.toml:2: this is not UTF-8"));
}
