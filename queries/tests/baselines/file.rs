//! How the baseline's file is written, updated and read.

use super::*;

/// Users' baselines hold this identity, so it must not change.
#[test]
fn the_file_reads_well_and_does_not_depend_on_the_order_of_copies() {
    let text = update("", &scenario(CHECK), &leaks(&[SESSION, AUDIT, AUDIT])).text;
    let entry = r#"
[[accepted]]
scenario = "demo"
kernel = "debian"
at = "after"
identity = "1d816e2db7668cec"
secret = "pw"
form = "plain"
holder = "heap of server"
written_by = "duplicate < open_session < main"
bytes = 8
offsets = "0-7"
reason = ""
"#;
    assert!(
        text.ends_with(entry) && text.contains("bytes = 16"),
        "{text}"
    );
    assert_eq!(
        update("", &scenario(CHECK), &leaks(&[AUDIT, SESSION, AUDIT])).text,
        text
    );
    assert_eq!(
        update(&text, &scenario(CHECK), &leaks(&[AUDIT, AUDIT, SESSION])).text,
        text
    );
}

#[test]
fn an_update_keeps_reasons_and_comments_and_drops_what_is_gone() {
    let check = scenario(CHECK);
    let text = update("# Ours.\n", &check, &leaks(&[SESSION])).text;
    let text = (text.replace("reason = \"\"", "reason = '''\nUntil\nlogout'''"))
        .replace("[[accepted]]", "# Reviewed.\n[[accepted]]")
        .replace("bytes = 8", "bytes = 8 # one copy");
    let as_on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let grown = update(&as_on_windows, &check, &leaks(&[SESSION, SESSION, AUDIT]));
    assert_eq!(
        (grown.added.len(), grown.resized.len(), grown.unexplained),
        (1, 1, 1)
    );
    let entry = &text[text.find("# Reviewed").unwrap()..];
    assert!(grown.text.starts_with("# Ours.\n"), "{}", grown.text);
    assert!(
        grown.text.ends_with(&entry.replace("= 8", "= 16")),
        "{}",
        grown.text
    );

    let review = play(&grown.text, new_run(&check, &leaks(&[SESSION])), false)
        .review
        .unwrap();
    let entries = parse(&grown.text).entries;
    let surplus = Vec::from_iter(
        entries
            .iter()
            .map(|it| (review.is_stale(it), review.is_loose(it))),
    );
    assert_eq!(surplus, [(true, false), (false, true)]);
    assert_eq!(update(&grown.text, &check, &leaks(&[SESSION])).text, text);
    assert!(
        parse(&update(&text, &check, &leaks(&[])).text)
            .entries
            .is_empty()
    );
}

#[test]
fn a_run_drops_only_the_entries_that_it_has_looked_for() {
    let text = update("", &scenario(CHECK), &leaks(&[SESSION])).text;
    let is_dropped = |text: &str, check: &str, stacks: &[&str]| {
        let checks = format!("checks = [{{ expect = 'none', {check} }}]");
        !update(text, &scenario(&checks), &leaks(stacks))
            .removed
            .is_empty()
    };
    let narrow = "at = 'after', where = 'pid = 1', may_be_empty = true";
    assert!(is_dropped(&text, "at = 'after'", &[]) && is_dropped(&text, narrow, &[]));
    assert!(!is_dropped(&text, narrow, &[SESSION]));
    for other in [
        "at = 'before'",
        "at = 'after', view = 'releases'",
        "at = 'after', kernel = 'secure'",
    ] {
        assert!(!is_dropped(&text, other, &[]), "{other}");
    }
    for (own, other) in [
        ("demo", "other"),
        ("debian", "stock"),
        ("pw", "pin"),
        ("plain", "derived"),
    ] {
        let text = text.replace(&format!("\"{own}\""), &format!("\"{other}\""));
        assert!(!is_dropped(&text, "at = 'after'", &[]), "{other}");
    }
}

#[test]
fn the_guests_names_stay_text_and_spell_no_secret() {
    let named = |secret: &str| {
        changed(
            leaks(&[&format!("a\"\n[[accepted]]\u{202e} of_{SECRET} main")]),
            |it| {
                first_row(it).holder.process = Some(secret.into());
            },
        )
    };
    let text = update("", &scenario(CHECK), &named(SECRET)).text;
    assert!(
        text.is_ascii() && !text.contains(SECRET) && text.contains("of_********"),
        "{text}"
    );
    assert_eq!(parse(&text).entries.len(), 1);
    assert_eq!(
        judged(&scenario(CHECK), &named(SECRET), &named(SECRET)),
        "pass accepted"
    );
}

#[test]
fn a_mistake_in_the_file_is_named_with_its_line() {
    let text = update("", &scenario(CHECK), &leaks(&[SESSION])).text;
    let entry = &text[text.find("[[").unwrap()..];
    for (spoilt, words) in [
        (text.replace("reason", "raeson"), "is not one of `scenario`"),
        (
            text.replace("bytes = 8", "bytes = '8'"),
            ":14: `bytes` must be a whole number",
        ),
        (text.replace("bytes = 8", "bytes = -1"), "not negative"),
        (
            text.replace("bytes = 8\n", ""),
            ":5: this entry has no `bytes`",
        ),
        (text.replace("0-7", "7-0"), "`offsets` must be"),
        (text.replace("0-7", "0-4000000000"), "`offsets` must be"),
        (
            text.replace("identity = \"", "identity = \"*"),
            "16 lower-case hex digits",
        ),
        (
            text.replace("format = 1", "format = 2"),
            "knows only `format = 1`",
        ),
        (
            text.replace("format = 1", ""),
            "must start with `format = 1`",
        ),
        (
            text.replace("[[accepted]]", "[accepted]"),
            "must start with `[[accepted]]`",
        ),
        (text.clone() + entry, "keep only one"),
        (text.clone() + "<<<<<<< HEAD\n", ":17: this is not TOML"),
        (format!("a = {}", "[".repeat(100_000)), "this is not TOML"),
        (" ".repeat(17 << 20), "larger than 16 MiB"),
    ] {
        let error = Baseline::parse("accepted.toml".as_ref(), spoilt.as_bytes())
            .err()
            .unwrap();
        assert!(
            error.is_bad_input() && error.to_string().contains(words),
            "{error}"
        );
    }
    let error = Baseline::parse("accepted.toml".as_ref(), b"\xff\xfef\0")
        .err()
        .unwrap();
    assert!(error.to_string().contains("save the file as UTF-8"));
}
