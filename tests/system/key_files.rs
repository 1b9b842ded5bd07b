//! Tests secrets that are key files: their public parts, their warnings and their twins.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use linger_scenario_format::make_up_twin;
use linger_support::{Answer, Site, compile, need_host_packages};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/key-files/tests/samples");
/// In an RSA-2048 key in PKCS#8, the label, the headers and the modulus come before this offset.
const PUBLIC_END: &str = "430";
const ALL: &str = "4096";

fn sample(name: &str) -> Vec<u8> {
    fs::read(format!("{SAMPLES}/{name}")).unwrap()
}

fn exec(key: &[u8], options: &[&str], arguments: &[&str]) -> (Site, Answer) {
    let site = Site::new();
    compile("keep_part_of_file", &site.path("program"));
    site.write("key", key);
    let given = match arguments.len() {
        2 => &["--secret-file", "key=key", "--stdin", "{{key}}"][..],
        _ => &["--copy", "key"],
    };
    let answer = site.linger(&[&["exec"], given, options, &["./program"], arguments].concat());
    (site, answer)
}

#[test]
fn the_public_half_of_a_key_passes_a_strict_check() {
    let (site, answer) = exec(&sample("rsa.pkcs8.pem"), &["--strict"], &["0", PUBLIC_END]);
    answer.expect(0);
    assert_eq!(site.bytes("in_program AND snapshot = 'exit'"), 0);
}

#[test]
fn a_whole_key_file_is_one_row_whether_it_was_given_or_declared() {
    let key = sample("rsa.pkcs8.pem");
    for arguments in [&["0", ALL][..], &["0", ALL, "key"]] {
        let (site, answer) = exec(&key, &[], arguments);
        answer.expect(1);
        let tags = "SELECT tags FROM residue WHERE owner = 'process' AND snapshot = 'exit'";
        let [tags] = &site.column::<Vec<u8>>(tags)[..] else {
            panic!("there is not exactly one row");
        };
        assert_eq!(tags.len(), key.len());
        assert!(tags[..430].iter().all(|&tag| tag == 0) && tags[500] != 0);
        assert!(!site.losses().concat().contains("part of its taint"));
    }
}

#[test]
fn the_ciphertext_of_a_key_counts_only_if_linger_cannot_open_it() {
    const WARNING: &str = "the secret key is an encrypted key";
    let key = sample("p256.locked-pbkdf2.pem");
    let (site, answer) = exec(&key, &[], &["0", ALL]);
    answer.expect(1).says(WARNING);
    assert!(site.losses().concat().contains(WARNING));

    let (site, answer) = exec(
        &key,
        &["--secret", "passphrase=for-tests-only"],
        &["0", ALL],
    );
    answer.expect(0).says("no step sends");
    assert!(site.bytes("in_program AND snapshot = 'exit'") >= 32);
    assert!(!site.losses().concat().contains(WARNING));
}

#[test]
fn a_file_with_no_private_key_is_refused() {
    let (_, answer) = exec(&sample("certificate.pem"), &[], &["0", ALL]);
    answer.expect(2).says("only public keys or certificates");
}

#[test]
fn the_real_tools_accept_the_twin_of_a_key() {
    need_host_packages(&["openssl", "openssh-client"]);
    let site = Site::new();
    let run = |command: &str| {
        let mut words = command.split(' ');
        let mut command = Command::new(words.next().unwrap());
        Answer::of(command.args(words).current_dir(site.path("."))).expect(0)
    };
    let write_twin = |name: &str| {
        let twin = make_up_twin(&sample(name), 7);
        assert_ne!(twin, sample(name));
        site.write(name, twin);
        fs::set_permissions(site.path(name), Permissions::from_mode(0o600)).unwrap();
    };
    for name in [
        "rsa.traditional.pem",
        "rsa3.pkcs8.pem",
        "p224.pkcs8.pem",
        "p256.bundle.pem",
        "p384.compressed.pem",
        "p521.pkcs8.pem",
        "k256.pkcs8.pem",
    ] {
        write_twin(name);
        run(&format!("openssl pkey -check -noout -in {name}")).says("Key is valid");
    }
    assert_eq!(
        run("openssl x509 -pubkey -noout -in p256.bundle.pem").stdout,
        run("openssl pkey -pubout -in p256.bundle.pem").stdout
    );
    for name in ["rsa.ssh", "p521.ssh", "ed25519.ssh"] {
        write_twin(name);
        site.write(format!("{name}-text"), "hello");
        run(&format!("ssh-keygen -Y sign -n file -f {name} {name}-text"));
        let verify = format!("-Y check-novalidate -n file -s {name}-text.sig");
        let text = fs::File::open(site.path(format!("{name}-text"))).unwrap();
        let mut command = Command::new("ssh-keygen");
        command.args(verify.split(' ')).current_dir(site.path("."));
        Answer::of(command.stdin(text)).expect(0);
    }
}
