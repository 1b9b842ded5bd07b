//! Measures whole runs of real cryptography, with their snapshots and all their plays.

use linger_build_cache::Cache;
use linger_emulator::{Job, Tracking};
use linger_pipeline::Settings;
use linger_support::bench::ratios::{self, Rounds};
use linger_support::bench::{self, Result};

use crate::{ROUNDS, material};

const TITLES: [&str; 3] = ["Argon2 over 256 MB", "RSA-4096 signature", "TLS handshake"];

const SIGN: &str = r#"
steps = [{ exec = ["openssl", "dgst", "-sha256", "-sign", "/dev/stdin", "-out", "/dev/null", "/etc/hostname"], package = ["openssl"], stdin = "{{key}}" }]
secrets.key.file = "key.pem"
"#;

const HANDSHAKE: &str = r#"
steps = [
  { run = "cat >/run/key.pem", stdin = "{{key}}" },
  { run = "cat >/run/certificate.pem", stdin = """CERTIFICATE""" },
  { run = "openssl s_server -www -accept 443 -key /run/key.pem -cert /run/certificate.pem >/dev/null 2>&1 &" },
  { run = "until netstat -ltn | grep -q :443; do sleep 0.1; done" },
  { get = "/", tls = true, expect = "Cipher" },
  { snapshot = "end" },
]
guest.packages = ["openssl"]
secrets.key.file = "key.pem"
"#;

fn jobs_with_a_key() -> Result<Vec<Job>> {
    linger_support::need_host_packages(&["openssl"]);
    let folder = tempfile::tempdir()?;
    let mut openssl = std::process::Command::new("openssl");
    openssl.args("req -x509 -newkey rsa:4096 -nodes -subj /CN=linger -keyout key.pem".split(' '));
    let certificate = bench::output_of(openssl.current_dir(&folder))?;
    let path = folder.path().join("crypto.toml");
    let job = |scenario: &str| {
        std::fs::write(&path, scenario.replace("CERTIFICATE", &certificate))?;
        bench::job(&path, &Settings::default())
    };
    [SIGN, HANDSHAKE].into_iter().map(job).collect()
}

pub fn against_off(cache: &Cache) -> Result<()> {
    let mut sides: [Rounds; 2] = [(); 2].map(|()| vec![Vec::new(); ROUNDS]);
    let argon2 = material::argon2(256, cache)?;
    let others = jobs_with_a_key()?;
    // The first play may have to prepare the guest.
    bench::play(&others[0], cache)?;
    for mut job in [argon2].into_iter().chain(others) {
        bench::in_turns(&mut sides, |side| {
            job.tracking = [Tracking::Off, Tracking::Elastic][side];
            bench::cpu_seconds_of_plays(&job, cache)
        })?;
    }
    let columns = [("CPU time, off", &sides[0]), ("elastic", &sides[1])];
    println!("{}", ratios::table(&TITLES, " s", &columns));
    Ok(())
}
