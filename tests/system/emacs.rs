//! The built-in scenario `emacs-su`, and its variants.

use std::fs;

use linger_support::{PASSWORD, Site};

const SCENARIO: &str = include_str!("../../scenarios/emacs-su.toml");
const LAST_STEP: &str = "{ snapshot = \"exited\" },\n";

/// A minute of typing, starting programs and reading files, in twelve rounds.
fn work() -> String {
    let round = "{ type = 'ls -l /etc | sort | tail -n 3; cat /usr/share/common-licenses/* | wc; \
                 echo $((6*7))z<enter>', expect = '42z' }, { sleep = '4s' },\n";
    let login = "{ type = 'demo<enter>', expect = 'demo@linger:~$' },\n";
    format!("{login}{} {{ snapshot = 'later' }},\n", round.repeat(12))
}

/// Counts the writers that left all 16 keys as Lisp fixnums in every other slot of a vector. That
/// is Emacs's ring of recent keys, whose other slots hold the commands that the keys ran.
fn recent_keys(site: &Site) -> usize {
    let sql = "SELECT caller FROM residue WHERE snapshot = 'typed' AND encoding = 'fixnum'
               GROUP BY caller HAVING count(*) = 16 AND max(address) - min(address) = 15 * 16";
    site.column::<String>(sql).len()
}

#[test]
fn a_password_typed_to_su_lingers_in_terminals_and_in_emacs() {
    let site = Site::new();
    assert!(SCENARIO.contains(LAST_STEP));
    let scenario = SCENARIO.replace(LAST_STEP, &(LAST_STEP.to_owned() + &work()));
    site.play(&scenario, &[]).expect(0);

    for holder in [
        "process = 'emacs' AND detail LIKE 'tty1: read buffer%'",
        "process = 'emacs' AND detail LIKE 'ptm%: write buffer%'",
        "process = 'emacs' AND region = 'heap'",
    ] {
        let condition = format!("snapshot = 'typed' AND {holder}");
        let copies = site.whole_copies(PASSWORD.as_bytes(), &condition);
        assert!(copies > 0, "{holder}");
    }
    let typed = |rows: &str| site.bytes(&format!("snapshot = 'typed' AND {rows}"));
    let event_queue = "process = 'emacs' AND region = 'data' AND form = 'plain'";
    assert_eq!(typed(event_queue), 16);
    assert!(typed("encoding = 'fixnum'") > 0);
    assert!(typed("form = 'derived' AND detail LIKE 'input_pool+%'") > 0);
    assert_eq!(recent_keys(&site), 0);
    assert_eq!(typed("process = 'su' AND readable"), 0);

    // The kernel wipes a flip buffer as it drains it, so only the flow log sees that copy.
    let hops = [
        "keyboard by keyboard",
        "by input_event_dispose",
        "by put_queue",
        "tty by n_tty_receive_char",
        "emacs stack by tty_read",
        "emacs heap by",
    ];
    site.assert_chain(
        "snapshot = 'typed' AND region = 'heap' AND form = 'plain'",
        &hops,
    );
    site.assert_readable_bytes_are_accounted_for();

    let at = |snapshot| site.bytes(&format!("snapshot = '{snapshot}'"));
    for snapshot in ["typed", "quit", "exited"] {
        assert!((1..16 * 1024).contains(&at(snapshot)), "{snapshot}");
    }
    assert!(at("later") <= at("exited"));
    let seconds: i64 = site.value(
        "SELECT (max(guest_ns) - min(guest_ns)) / 1000000000 FROM snapshots
         WHERE name IN ('exited', 'later')",
    );
    assert!(seconds >= 60);
    // The cause is `su` hashing the password.
    assert_eq!(
        site.losses(),
        ["burst in which the writers of derived bytes were sampled"]
    );
}

/// Emacs records no keys at a password prompt, so this test types the password as ordinary text.
#[test]
#[ignore = "slow; the test above is its short form"]
fn a_password_that_emacs_takes_for_text_is_among_its_recent_keys() {
    let site = Site::in_both_modes();
    let scenario = format!(
        "steps = [
           {{ type = 'root<enter>', expect = '~#' }},
           {{ type = 'emacs -Q<enter>', expect = '*scratch*' }},
           {{ type = '{{{{password}}}}', expect = '{{{{password}}}}' }},
           {{ snapshot = 'typed' }},
         ]
         guest.packages = ['emacs-nox']
         secrets.password = '{PASSWORD}'"
    );
    site.play(&scenario, &[]).expect(0);
    assert_eq!(recent_keys(&site), 1);
}

#[test]
#[ignore = "slow; the first test is its short form"]
fn megabytes_of_yescrypt_state_take_few_rows_and_a_small_store() {
    let site = Site::new();
    let scenario = format!(
        "steps = [
           {{ run = 'chpasswd && grep ^root /etc/shadow', stdin = 'root:{{{{password}}}}', expect = ':$y$' }},
           {{ snapshot = 'hashed' }},
         ]
         secrets.password = '{PASSWORD}'"
    );
    site.play(&scenario, &[]).expect(0);
    assert!(site.bytes("form = 'derived'") > 15_000_000);
    assert!(site.bytes("readable") < 1024, "noise passes for the secret");
    let rows: i64 = site.value("SELECT count(*) FROM residue");
    assert!(rows < 1000, "{rows} rows");
    let size = fs::metadata(site.path("linger.db")).unwrap().len();
    assert!(size < 8 << 20, "{size} bytes");
    assert_eq!(
        site.losses(),
        ["burst in which the writers of derived bytes were sampled"]
    );
}
