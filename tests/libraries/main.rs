//! Checks linger on the keys of other people's crypto libraries. docs/libraries.md has the method.

mod catalogue;
mod kernel;
mod play;
mod row;
mod table;
mod witness;

use std::process::Command;

use linger_support::{PASSWORD, ROOT, Site, need_host_packages};

use catalogue::Library;
use play::Play;
use row::Effort;
use witness::Witness;

fn short_row(library: &str, operation: &str, runs_key_finder: bool) -> String {
    let library = Library::named(library);
    let effort = Effort {
        keys: 1,
        runs_key_finder,
    };
    row::examine(&library.build(), library.operation(operation), effort)
}

#[track_caller]
fn assert_has(row: &str, words: &str) {
    assert!(row.contains(words), "{row}");
}

#[test]
fn aeskeyfind_finds_no_more_than_linger_in_openssl() {
    assert_has(&short_row("openssl", "aes-gcm", true), "| finds, ");
}

#[test]
fn mbed_tls_keeps_an_rsa_key_from_pem() {
    assert_has(&short_row("mbedtls", "rsa", false), "rsa-p");
}

#[test]
fn libgcrypt_keeps_hmacs_states() {
    assert_has(&short_row("libgcrypt", "hmac", false), "hmac-state");
}

#[test]
fn an_fscrypt_volume_has_keys_until_it_is_locked() {
    let library = Library::named("kernel");
    let (driver, operation) = (library.build(), library.operation("fscrypt"));
    let witness = Witness::new(operation, 1);

    // Of the master key, Linux keeps the HMAC states with which it derives the other keys.
    let unlocked = Play::of(&driver, operation, "careless", &witness.key(), true);
    let finds = witness.search_ram(&unlocked);
    assert!(unlocked.has_failed);
    for name in ["HMAC states", "derived key", "round keys"] {
        assert!(finds.iter().any(|it| it.name == name), "{finds:?}");
    }
    assert!(
        finds.iter().all(|it| unlocked.has_key_in(&it.range)),
        "{finds:#x?}"
    );

    assert!(!Play::of(&driver, operation, "careful", &witness.key(), false).has_failed);
}

#[test]
fn results_that_are_public_pass() {
    need_host_packages(&["libsodium-dev"]);
    let site = Site::new();
    let mut gcc = Command::new("gcc");
    gcc.args(["-O2", "-g", "-Wall", "-Werror", "-Wl,-z,now", "-o"])
        .arg(site.path("results"));
    catalogue::run(
        gcc.arg(format!("{ROOT}/tests/libraries/public_results.c"))
            .arg("-lsodium"),
    );
    let secret = format!("pw={PASSWORD}");
    let exec = [
        "exec",
        "--secret",
        &secret,
        "--stdin",
        "{{pw}}",
        "--",
        "./results",
    ];

    site.linger(&exec).expect(0);
    // The results are there, and are tainted.
    assert!(
        site.bytes("snapshot = 'exit' AND in_program AND secret = 'pw' AND form = 'derived'")
            >= 192
    );
    site.linger(&[&exec[..], &["and-the-key"]].concat())
        .expect(1);
}
