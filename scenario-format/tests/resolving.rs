//! What a correct scenario resolves to.

mod common;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use common::{load, with_step};
use linger_scenario_format::script::{
    Action, Keystroke, Secret, Step, Text, Tls, TlsCipher, TlsVersion,
};
use linger_scenario_format::{Options, Scenario, built_in_names, mask_secrets};

fn step(step: &str, secret: &str) -> Step {
    let scenario = load(with_step(step, secret), &Options::default());
    scenario.unwrap().script.steps.remove(0)
}

fn text(template: &str, secret: &str) -> Text {
    match step(&format!("{{ serial = '{template}' }}"), secret).action {
        Action::Serial(text) => text,
        other => panic!("{other:?}"),
    }
}

fn keys(template: &str, secret: &str) -> Vec<Keystroke> {
    match step(&format!("{{ type = '{template}' }}"), secret).action {
        Action::Type(keys) => keys,
        other => panic!("{other:?}"),
    }
}

/// For each byte: its position in the secret, `+` for several, or `.` if it is clean.
fn marks(text: &Text) -> String {
    assert!(text.marks.is_sorted_by(|a, b| a.at < b.at));
    let mut drawing = vec![b'.'; text.bytes.len()];
    for mark in &text.marks {
        drawing[mark.at] = match mark.positions.len() {
            1 => b'0' + mark.positions.start as u8,
            _ => b'+',
        };
    }
    String::from_utf8(drawing).unwrap()
}

#[test]
fn marks_lie_on_exactly_the_bytes_that_spell_the_secret() {
    for (template, secret, bytes, expected) in [
        ("<{{pw}}>", "'abc'", "<abc>", ".012."),
        ("{{ pw | url }}", "'a &é'", "a%20%26%C3%A9", "0111222333444"),
        ("{{pw|hex}}", "{ hex = '00 FF' }", "00ff", "0011"),
        ("{{pw|base64}}", "'abcd'", "YWJjZA==", "0++233.."),
        ("{{pw|base64}}", "'ab'", "YWI=", "0+1."),
        ("{{pw|base64|url}}", "'a'", "YQ%3D%3D", "00......"),
        ("{{pw|sh}}", r#""a'b""#, r"'a'\''b'", ".0..1.2."),
        ("{{{{pw}} {{{pw}}}", "'a'", "{{pw}} {a}", "........0."),
        ("{{pw}}", "'{{pw}}'", "{{pw}}", "012345"),
    ] {
        let text = text(template, secret);
        assert_eq!(str::from_utf8(&text.bytes).unwrap(), bytes);
        assert_eq!(marks(&text), expected, "{template}");
    }
}

#[test]
fn a_filter_applies_to_a_whole_phrase() {
    for (template, secret, bytes, expected) in [
        (r#"{{"u:" pw|base64}}"#, "'abcd'", "dTphYmNk", "..001++3"),
        (r#"{{"us:" pw|base64}}"#, "'ab'", "dXM6YWI=", "....0+1."),
        (r#"{{":" pw "!"|base64}}"#, "'abc'", "OmFiYyE=", ".0+122.."),
        (
            r#"{{"a b" pw "}}|"|url}}"#,
            "'&'",
            "a%20b%26%7D%7D%7C",
            ".....000.........",
        ),
        (
            r#"{{ ":" ( pw | url ) | hex }}"#,
            "'&'",
            "3a253236",
            "..000000",
        ),
        ("{{pw pw|base64}}", "'ab'", "YWJhYg==", "0++011.."),
        (r#"{{"a:b"|base64}}"#, "'x'", "YTpi", "...."),
    ] {
        let text = text(template, secret);
        assert_eq!(str::from_utf8(&text.bytes).unwrap(), bytes);
        assert_eq!(marks(&text), expected, "{template}");
    }
    let hashed = text(r#"{{"a" pw|sha256}}"#, "'bc'");
    assert_eq!(hashed, text("{{pw|sha256}}", "'abc'"));
}

#[test]
fn each_secret_of_a_phrase_has_its_own_marks() {
    let source = with_step(r#"{ serial = "{{user ':' pw|base64}}" }"#, "'cd'") + "user = 'ab'";
    let mut script = load(source, &Options::default()).unwrap().script;
    let Action::Serial(text) = script.steps.remove(0).action else {
        panic!();
    };
    let secrets = Vec::from_iter(text.marks.iter().map(|it| it.secret));
    assert_eq!(
        (&*marks(&text), &secrets[..]),
        ("0+1.0+1.", &[1, 1, 1, 0, 0, 0][..])
    );
}

#[test]
fn masking_hides_exactly_the_marked_digits_of_a_phrase_at_every_alignment() {
    for (user, rest) in ["u:", "us:", "use:"]
        .into_iter()
        .flat_map(|it| [(it, ""), (it, "~x")])
    {
        for secret in ["Zq7vK2xW9pLm4RtY", "Zq7vK2xW9pLm4Rt", "Zq7vK2xW9pLm4R"] {
            let template = format!(r#"Basic {{{{"{user}" pw "{rest}"|base64}}}}."#);
            let text = text(&template, &format!("'{secret}'"));
            let mut expected = text.bytes.clone();
            text.marks.iter().for_each(|it| expected[it.at] = b'*');
            let shown = str::from_utf8(&text.bytes).unwrap();
            let masked = mask_secrets(shown, &[Secret::new("pw", secret)]);
            // The secret's own base64 is hidden with its padding.
            let digits = |it: &str| it[..shown.find('=').unwrap_or(shown.len())].to_owned();
            assert_eq!(digits(&masked), digits(str::from_utf8(&expected).unwrap()));
        }
    }
}

#[test]
fn hashes_are_right_and_clean() {
    let sha256 = text("{{pw|sha256}}", "'abc'");
    let digest = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!(
        (&sha256.bytes[..], sha256.marks.len()),
        (digest.as_bytes(), 0)
    );

    // Checked with `openssl passwd -6 -salt`.
    let hash = "$6$rounds=5000$wOa7tw3OTOBGHILW$bayqGJbjB99tswqATgiJzby9bgrG3cISyN7gk0rXxADj/AdEJr3y0bnORUAxIh1EY7/N3IMMXv8xcHL8ykiqV/";
    let crypt = text("{{pw|crypt}}", "'abc'");
    assert_eq!(str::from_utf8(&crypt.bytes).unwrap(), hash);
    assert_eq!(crypt.marks, []);
}

#[test]
fn the_seed_fixes_random_secrets_and_salts() {
    let source = with_step("{ serial = '{{fixed|crypt}}' }", "{ random_bytes = 40 }")
        + "other = { random_bytes = 40 }\nfixed = 'a'";
    let script = |seed| {
        let options = Options {
            seed,
            ..Options::default()
        };
        load(&source, &options).unwrap().script
    };
    let (first, second) = (script(1), script(2));
    assert_eq!(first, script(1));
    assert_eq!(first.secrets[0].value.len(), 40);
    assert_ne!(first.secrets[0].value, first.secrets[1].value);
    assert_ne!(first.secrets[0].value, second.secrets[0].value);
    assert_ne!(first.steps[0], second.steps[0]);
}

#[test]
fn an_override_takes_any_bytes_and_needs_no_file() {
    let options = Options {
        secrets: vec![Secret::new("pw", vec![0xff, b'='])],
        ..Options::default()
    };
    let source = with_step("{ run = 'cat', expect = '{{pw}}' }", "{ file = 'absent' }");
    let script = load(source, &options).unwrap().script;
    assert_eq!(script.steps[0].expect, Some(vec![0xff, b'=']));
}

#[test]
fn special_keys_have_their_scancodes() {
    let pressed: Vec<_> = keys(
        "aZ?<enter><ctrl-alt-delete><Ctrl-X><alt--><up><f12><lt> < a",
        "'x'",
    )
    .iter()
    .map(|key| (key.scancode, key.shift, key.ctrl, key.alt))
    .collect();
    let (plain, shifted) = (
        |code| (code, false, false, false),
        |code| (code, true, false, false),
    );
    let expected = [
        plain(0x1e),
        shifted(0x2c),
        shifted(0x35),
        plain(0x1c),
        (0xe053, false, true, true),
        (0x2d, false, true, false),
        (0x0c, false, false, true),
        plain(0xe048),
        plain(0x58),
        shifted(0x33),
        plain(0x39),
        shifted(0x33),
        plain(0x39),
        plain(0x1e),
    ];
    assert_eq!(pressed, expected);
}

#[test]
fn every_printable_character_has_a_key_of_its_own() {
    let printable = hex::encode((b' '..=b'~').collect::<Vec<_>>());
    let keys = keys("{{pw}}", &format!("{{ hex = '{printable}' }}"));
    let distinct: std::collections::HashSet<_> =
        keys.iter().map(|key| (key.scancode, key.shift)).collect();
    assert_eq!(distinct.len(), 95);
}

#[test]
fn a_secret_is_never_read_as_the_name_of_a_key() {
    let typed = keys("<tab>{{pw}}", "'<enter>'");
    assert_eq!(typed.len(), 8);
    assert_eq!(typed[0].mark, None);
    let mark = typed[7].mark.clone().unwrap();
    assert_eq!((mark.at, mark.positions), (7, 6..7));
    assert_eq!(keys("<{{pw}}>", "'enter'").len(), 7);
}

#[test]
fn http_steps_have_defaults_and_keep_their_headers_in_order() {
    let Action::Http { body, port, .. } = step("{ get = '/' }", "'x'").action else {
        panic!();
    };
    assert_eq!((body, port), (None, 80));

    let post = step(
        "{ post = '/{{pw}}', port = 81, headers = { Z = '1', A = '{{pw}}' } }",
        "'x'",
    );
    assert_eq!(post.label, r#"post = "/{{pw}}""#);
    let Action::Http {
        body,
        port,
        headers,
        ..
    } = post.action
    else {
        panic!();
    };
    assert_eq!((body, port), (Some(Text::default()), 81));
    assert_eq!((&*headers[0].0, &*headers[1].0), ("Z", "A"));
    assert_eq!(marks(&headers[1].1), "0");
}

#[test]
fn tls_is_a_switch_a_version_or_a_table() {
    let read = |tls: &str| match step(&format!("{{ get = '/', tls = {tls} }}"), "'x'").action {
        Action::Http { port, tls, .. } => (port, tls),
        other => panic!("{other:?}"),
    };
    let mut tls = Tls {
        keys: Some("tls_keys".into()),
        ..Tls::default()
    };
    assert_eq!(read("false"), (80, None));
    assert_eq!(read("true"), (443, Some(tls.clone())));
    tls.version = Some(TlsVersion::V1_2);
    assert_eq!(read("'1.2'").1, Some(tls.clone()));
    (tls.cipher, tls.keys) = (Some(TlsCipher::ChaCha20Poly1305), None);
    let table = "{ version = '1.2', cipher = 'chacha20-poly1305', keys = false }";
    assert_eq!(read(table).1, Some(tls));
    let only_keys = "steps = [{ get = '/', tls = true }, { snapshot = 'end' }]";
    load(only_keys, &Options::default()).unwrap();
}

#[test]
fn a_long_sleep_does_not_time_out() {
    assert!(step("{ sleep = '2h' }", "'x'").timeout > Duration::from_secs(7200));
    let timeout = step("{ wait = 'a', timeout = '1.5s' }", "'x'").timeout;
    assert_eq!(timeout, Duration::from_millis(1500));
}

#[test]
fn a_bom_and_crlf_change_nothing() {
    let unix = with_step("{ run = '''\necho a\necho b\n''' }", "'x'");
    let windows = format!("\u{feff}{}", unix.replace('\n', "\r\n"));
    let script = |text| load(text, &Options::default()).unwrap().script;
    assert_eq!(script(windows), script(unix));
}

#[test]
fn paths_are_relative_to_the_scenario_and_keep_the_executable_bit() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, contents: &str, mode| {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    };
    write("root/bin/tool", "#!", 0o700);
    write("root/etc/.conf", "a", 0o600);
    write("key", "k\r\n", 0o600);
    let rest = "[guest]\nfiles = 'root'\nappend = 'a'\n[on_disk]\n'/k' = '={{pw}}'";
    write(
        "s.toml",
        &(with_step("{ run = 'a' }", "{ file = 'key' }") + rest),
        0o600,
    );

    let options = Options {
        append: vec!["b=1".into()],
        ..Options::default()
    };
    let scenario = Scenario::load(&folder.path().join("s.toml"), &options).unwrap();
    let files = scenario.guest.files.iter();
    let files: Vec<_> = files.map(|file| (&*file.path, file.mode)).collect();
    assert_eq!(
        files,
        [
            (Path::new("/bin/tool"), 0o755),
            (Path::new("/etc/.conf"), 0o644)
        ]
    );
    assert_eq!(scenario.guest.append, "a b=1");
    assert_eq!(scenario.script.secrets[0].value, b"k\r\n");
    assert_eq!(marks(&scenario.script.on_disk[0].1), ".012");
}

#[test]
fn each_built_in_equals_its_file() {
    assert!(built_in_names().contains(&"apache-login"));
    for name in built_in_names() {
        let path = format!("{}/../scenarios/{name}.toml", env!("CARGO_MANIFEST_DIR"));
        let mut on_disk = Scenario::load(path.as_ref(), &Options::default()).unwrap();
        (on_disk.guest.files.iter_mut()).for_each(|it| it.original = None);
        let embedded = Scenario::load(name.as_ref(), &Options::default()).unwrap();
        assert_eq!(embedded.script, on_disk.script);
        assert_eq!(embedded.guest, on_disk.guest);
    }
}

#[test]
fn masking_covers_spellings_and_pieces() {
    let secrets = [Secret::new("pw", b"Zq7 vK2xW9pLm4".to_vec())];
    for (text, masked) in [
        ("a Zq7 vK2xW9pLm4 b", "a ************** b"),
        ("pw=Zq7%20vK2xW9pLm4&", "pw=****************&"),
        ("Zq7 vK2\nxW9pLm4", "*******\n*******"),
        ("5a7137 WnE3IHZL", "****** ********"),
        ("login: Zq", "login: Zq"),
    ] {
        assert_eq!(mask_secrets(text, &secrets), masked);
    }
}

#[test]
fn the_documented_example_loads() {
    let documentation = include_str!("../../docs/scenarios.md");
    let example = documentation.split("```toml").nth(1).unwrap();
    let scenario = load(example.split("```").next().unwrap(), &Options::default());
    assert_eq!(scenario.unwrap().checks.len(), 1);
}
