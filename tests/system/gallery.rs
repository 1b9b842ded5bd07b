//! Each example fails at its marked line with the right cure, and its mended version passes.

use std::fs;
use std::process::Command;

use linger_support::{Answer, PASSWORD, Site, need_host_packages, without_secure_deallocation};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");

fn run(site: &Site, name: &str, version: &str) -> Answer {
    site.in_each_mode(|mode| {
        let mut command = Command::new(format!("{EXAMPLES}/run"));
        command
            .args([name, version])
            .args(mode)
            .current_dir(site.path(""));
        command.env("LINGER", linger_support::linger_path());
        command.env("BUILD", linger_support::scratch_folder().join("examples"));
        command
    })
}

/// Runs both versions of an example, and returns what the leaking version printed.
fn both_versions(site: &Site, name: &str, words: &[&str]) -> String {
    let answer = run(site, name, "leaking").expect(1);
    let printed = words
        .iter()
        .fold(answer, |answer, it| answer.says(it))
        .stdout;
    run(site, name, "mended")
        .expect(0)
        .says("pass: expect none at exit");
    printed
}

fn fails_at_its_line(site: &Site, name: &str, words: &[&str]) {
    let printed = both_versions(site, name, words);
    let places = printed
        .lines()
        .filter_map(|line| line.trim().strip_prefix("--> "));
    let is_marked = |place: &str| {
        let [_, line, file] = Vec::from_iter(place.rsplitn(3, ':'))[..] else {
            return false;
        };
        let source = fs::read_to_string(file).unwrap();
        let line = source.lines().nth(line.parse::<usize>().unwrap() - 1);
        file.contains(name) && line.unwrap().contains(" leaks")
    };
    assert!(places.into_iter().any(is_marked), "{printed}");
}

macro_rules! examples {
    ($($name:ident: $words:expr,)*) => {$(
        #[test]
        fn $name() {
            fails_at_its_line(&Site::new(), &stringify!($name).replace('_', "-"), &$words);
        }
    )*};
}

examples! {
    dead_memset: ["bytes 0-15 of `pw` are left in a dead part of the stack", "explicit_bzero"],
    lto_wipe: ["a freed block of the heap", "free(login); | ------------ freed here"],
    moved_value: ["dead part of the stack", "a move copies a value"],
    grown_string: ["a freed block of the heap", "`realloc` moved the block"],
    stdio_buffer: ["left in the heap", "setvbuf"],
    realloc: ["freed by realloc < main", "`realloc` moved the block"],
    vector_register: ["left in the registers", "ymm", "_mm256_zeroall"],
    lazy_binding: ["dead part of the stack", "-Wl,-z,now"],
    signal_frame: ["dead part of the stack", "block signals"],
    keystrokes: ["bytes 0-15 of `pw`", "each character was left in a place of its own"],
    utf_16: ["as utf-16", "another spelling"],
    forked_child: ["MADV_WIPEONFORK"],
    large_free: ["a page that went back to the kernel", "freed by free < main"],
    generated_key: ["bytes 0-31 of `key`"],
    declared_key: ["of `key` are left in a freed block of the heap", "Zeroizing"],
}

/// Each example of a key comes with an SQL condition, which all that it leaves must meet.
macro_rules! examples_of_keys {
    ($($name:ident: $words:literal, $condition:literal,)*) => {$(
        #[test]
        fn $name() {
            need_host_packages(&["openssl", "libssl-dev", "libsodium-dev", "libgmp-dev"]);
            let site = Site::new();
            fails_at_its_line(&site, &stringify!($name).replace('_', "-"), &[$words]);
            let others = format!("recoverable AND in_program AND ({}) IS NOT TRUE", $condition);
            assert_eq!(site.bytes(&others), 0);
        }
    )*};
}

examples_of_keys! {
    decoded_key: "static data", "material = 'decoded' AND length = 32",
    key_file: "the heap", "material = 'ed25519-seed'",
    bignum: "a freed block of the heap", "secret_bytes = 112",
    changed_case: "static data", "material = 'case-changed' OR (form = 'plain' AND length < 4)",
    hmac_pads: "static data", "material = 'hmac-pad'",
    aes_round_keys: "a dead part of the stack", "material = 'aes-round-keys'",
    derived_key: "a freed block of the heap", "secret LIKE 'key(crypto_pwhash% -> crypto_secretbox%)'",
}

#[test]
fn session_key() {
    need_host_packages(&["libsodium-dev"]);
    let words = [
        "bytes 16-31 of `key` are left in a freed block of the heap",
        "crypto_secretbox_keygen(key); | ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ written here",
        "free(old); /* leaks */ | ---------------------- freed here",
    ];
    both_versions(&Site::new(), "session-key", &words);
}

#[test]
fn moving_stack() {
    if Command::new("go").arg("version").output().is_err() {
        need_host_packages(&["golang-go"]);
    }
    fails_at_its_line(
        &Site::new(),
        "moving-stack",
        &["Go moves stacks", "there is no cure"],
    );
}

/// The frames are the interpreter's, so there is no line of the script to name.
#[test]
fn immutable_string() {
    both_versions(
        &Site::new(),
        "immutable-string",
        &["bytes 0-15 of `pw`", "python3", "no cure for a `str`"],
    );
}

/// `check` plays one version of the example `short-frames`, and is given whether it is the mended one.
fn assert_only_the_leaking_driver_pads_with_the_secret(check: impl Fn(&Site, bool) -> Answer) {
    // The first frame's checksum is tainted too.
    for (is_mended, status, tainted) in [(false, 1, [18, 16]), (true, 0, [18, 0])] {
        let site = Site::in_both_modes();
        check(&site, is_mended).expect(status);
        // The first frame goes to 10.0.3.2, and the second to 10.0.3.3.
        let frames = "FROM packets WHERE direction = 'out' AND substr(content, 31, 3) = x'0a0003' ORDER BY seq";
        assert_eq!(
            site.column::<i64>(&format!("SELECT tainted_bytes {frames}")),
            tainted
        );
        let contents: Vec<Vec<u8>> = site.column(&format!("SELECT content {frames}"));
        assert_eq!(contents[1].ends_with(PASSWORD.as_bytes()), !is_mended);
    }
}

#[test]
fn short_frames() {
    assert_only_the_leaking_driver_pads_with_the_secret(|site, is_mended| {
        let module = format!("{EXAMPLES}/kernel/short-frames");
        let (scenario, mut append) = (format!("{module}.toml"), without_secure_deallocation());
        if is_mended {
            append += " mended";
        }
        let options = [
            "--kernel", "secure", "--module", &module, "--append", &append,
        ];
        site.linger(&[&["check", &scenario], &options[..]].concat())
    });
}

/// `.ci/full stock` selects tests by the name of this module.
mod stock_kernel {
    #[test]
    #[ignore = "`examples/run` compiles `stock`; `short_frames` is the short form"]
    fn short_frames_as_the_gallery_runs_it() {
        super::assert_only_the_leaking_driver_pads_with_the_secret(|site, is_mended| {
            let version = if is_mended { "mended" } else { "leaking" };
            super::run(site, "short-frames", version)
        });
    }
}
