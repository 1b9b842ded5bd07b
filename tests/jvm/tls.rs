//! Plays `jvm-tls` with fewer connections. `cargo bench --bench jvm -- keys` plays all of it.

use std::fs;
use std::path::Path;
use std::process::Command;

use linger_support::{Answer, PASSWORD, Site};

use crate::native::HOST;

const SCENARIOS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios");
const COLLECTED: &str = "snapshot = 'heavy-collected' AND process IS NOT 'openssl'";

fn check(collector: &str, layers: &[&str]) -> Site {
    let (site, scenarios) = (Site::new(), Path::new(SCENARIOS));
    let mut copy = Command::new("cp");
    copy.arg("-r").arg(scenarios.join("jvm-tls"));
    Answer::of(copy.arg(site.path("jvm-tls"))).expect(0);
    // The guest would take longer to compile the client than to run it.
    let root = site.path("jvm-tls/root");
    HOST.jdk.compile(&root, &root);
    let text = fs::read_to_string(scenarios.join("jvm-tls.toml")).unwrap();
    let shorter = (text.replace(" 50 ", " 2 ")).replace("-Xms", "-XX:TieredStopAtLevel=1 -Xms");
    site.write("short.toml", shorter);

    let mut linger = site.command(&["check", "short.toml", "--append"]);
    linger.arg(format!("jvm.collector={collector}"));
    linger.args(layers.iter().flat_map(|layer| ["--layer", layer]));
    Answer::of(&mut linger).expect(0);
    assert_eq!(site.losses(), [""; 0]);
    site
}

fn leaks_unless_zeroed(collector: &str, old: &str) {
    let site = check(collector, &[]);
    let dead = format!("{COLLECTED} AND process = 'java' AND state = 'freed'");
    assert!(site.whole_copies(PASSWORD.as_bytes(), &dead) > 0);
    assert!(site.bytes(&format!("{dead} AND secret = 'heavy_keys'")) > 0);

    let site = check(collector, &["jvm", "heap"]);
    let verdicts: Vec<String> = site.column("SELECT DISTINCT verdict FROM checks");
    assert_eq!(verdicts, ["pass"]);
    let left: Vec<String> = site.column(&format!(
        "SELECT concat_ws(' ', secret, process, region, state) FROM residue
         WHERE {COLLECTED} AND readable AND region IS NOT 'pipe'"
    ));
    assert_eq!(left, [format!("open_keys java {old} live")]);
}

#[test]
#[ignore = "slow; the tests in logs.rs and agent.rs are its short form"]
fn serial_leaves_keys_and_the_password_unless_the_agent_zeroes_them() {
    leaks_unless_zeroed("Serial", "old");
}

#[test]
#[ignore = "slow; the test of G1 in spaces.rs is its short form"]
fn g1_leaves_keys_and_the_password_unless_the_agent_zeroes_them() {
    leaks_unless_zeroed("G1", "g1:old");
}
