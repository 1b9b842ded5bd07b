//! The player's TLS against OpenSSL's server.

use linger_support::{Answer, COMMON_TOOLS, PASSWORD, Site};

/// The server writes what it receives on port 443 to a file. On port 7 it answers each line in reverse.
const SERVERS: &str = "cd /run && mkfifo input
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=a -keyout key -out crt
serve() { openssl s_server -quiet -key key -cert crt -accept $@ 2>/dev/null <>input & }
serve 443 >received
serve 7 -rev >/dev/null";

fn scenario(steps: &str, rest: &str) -> String {
    format!(
        "steps = [{{ run = {SERVERS:?} }}, {steps}]
         secrets.password = '{PASSWORD}'
         guest.packages = {COMMON_TOOLS}
         {rest}"
    )
}

fn send(text: &str, version: &str, cipher: &str) -> String {
    format!(
        r#"{{ send = "{text}\n", port = 443, tls = {{ version = '{version}', cipher = '{cipher}' }} }},"#
    )
}

#[test]
fn tags_survive_decryption_and_the_sessions_keys_are_found() {
    let steps = [
        send("{{password}}", "1.2", "aes-128-gcm"),
        send("{{password}}", "1.3", "chacha20-poly1305"),
        send("Basic {{'demo:' password|base64}}", "1.3", "aes-256-gcm"),
        r#"{ send = "({{password}})\n", port = 7, tls = true, expect = '(' },"#.into(),
        "{ snapshot = 'end' }".into(),
    ];
    let site = Site::new();
    site.play(&scenario(&steps.concat(), ""), &[]).expect(0);
    let rows: Vec<String> = site.column(
        "SELECT concat_ws(' ', form, encoding, secret_bytes) FROM residue
         WHERE secret = 'password' AND path = '/run/received' ORDER BY address",
    );
    assert_eq!(rows, ["plain 16", "plain 16", "encoded base64 16"]);
    assert_eq!(
        site.whole_copies(PASSWORD.as_bytes(), "path = '/run/received'"),
        2
    );
    assert!(site.bytes("place = 'nic' AND NOT recoverable") >= 16);
    assert_eq!(site.bytes("place = 'nic' AND recoverable"), 0);

    // Only its taint can tell that the reversed password is to be masked.
    let reply: String = site.value("SELECT output FROM steps WHERE seq = 5");
    assert_eq!(reply, ")****************(\n");
    assert!(
        site.bytes("secret = 'tls_keys' AND process = 'openssl' AND holds LIKE 'the % in step %'")
            > 0
    );
}

#[test]
#[ignore = "slow; the test above is its short form"]
fn tags_survive_every_cipher_at_every_length_in_both_modes() {
    // OpenSSL has other code for long records.
    let long = format!("{}{{{{password}}}}", "-".repeat(997)).repeat(20);
    let mut steps = String::new();
    for version in ["1.2", "1.3"] {
        for cipher in ["aes-128-gcm", "aes-256-gcm", "chacha20-poly1305"] {
            steps += &(send("{{password}}", version, cipher) + &send(&long, version, cipher));
        }
    }
    let site = Site::in_both_modes();
    site.play(&scenario(&(steps + "{ snapshot = 'end' }"), ""), &[])
        .expect(0);
    let in_file = "secret = 'password' AND path = '/run/received'";
    assert_eq!(
        site.bytes(&format!("{in_file} AND form = 'plain'")),
        6 * 21 * 16
    );
    assert_eq!(site.bytes(&format!("{in_file} AND form != 'plain'")), 0);
}

#[test]
fn a_tag_that_is_lost_in_the_cipher_gives_no_verdict() {
    let steps = send("{{password}}", "1.3", "chacha20-poly1305") + "{ snapshot = 'end' }";
    let check = "[[checks]]\nat = 'end'\nexpect = 'none'\nwhere = \"place = 'nic'\"";
    let site = Site::new();
    site.write(
        "scenario.toml",
        scenario(&steps.replace("cipher =", "keys = false, cipher ="), check),
    );
    let mut command = site.command(&["check", "scenario.toml"]);
    Answer::of(command.env("LINGER_BREAK_RULE", "xor_i64"))
        .expect(3)
        .says("that tracking missed");
    assert_eq!(
        site.value::<String>("SELECT verdict FROM checks"),
        "no-verdict"
    );
}

#[test]
#[ignore = "slow"]
fn a_session_is_the_same_in_a_twin_and_in_the_debugger() {
    let steps = send("{{password}}", "1.3", "aes-128-gcm") + "{ snapshot = 'end' }";
    let check = "[[checks]]\nat = 'end'\nexpect = 'none'\nwhere = \"path = '/run/received'\"";
    let site = Site::new();
    site.write("scenario.toml", scenario(&steps, check));
    // So short a secret takes a twin to tell a copy from chance.
    let pin = "--secret=password=4711";
    site.linger(&["check", "scenario.toml", pin]).expect(1);
    let copy = "FROM residue WHERE path = '/run/received' AND secret_bytes = 4";
    assert_eq!(
        site.value::<String>(&format!("SELECT twins {copy}")),
        "differs"
    );
    let id: i64 = site.value(&format!("SELECT id {copy}"));
    site.assert_gdb_says(
        &[&id.to_string(), pin],
        &[("x/4c $rsi", &["'4'", "'7'", "'1'", "'1'"])],
    );
}

#[test]
#[ignore = "slow"]
fn a_key_is_found_even_before_the_player_has_derived_it() {
    let armed = "{ snapshot = 'hello', on_call = 'tcp_sendmsg' },".to_owned();
    let steps = armed + &send("{{password}}", "1.3", "aes-128-gcm");
    let site = Site::new();
    site.play(&scenario(&steps, ""), &[]).expect(0);
    let key = "key(the server''s handshake traffic secret in step 3)";
    let found = format!("secret = '{key}' AND made_from = 'tls_keys' AND form = 'plain'");
    assert!(site.bytes(&format!("{found} AND process = 'openssl'")) >= 32);
}
