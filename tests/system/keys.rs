//! Tests material, and the keys that are found by their use.

use linger_support::{Answer, PASSWORD, Site, compile};

const HEX_KEY: &str = "c47e19b05ad3826f91e8047bd25c3fa6680d9b14e7a25f3cb1d6487a0e93c52f";

fn exec(site: &Site, program: &str, secret: &str, arguments: &[&str]) -> Answer {
    compile(program, &site.path("program"));
    let secret = format!("pw={secret}");
    let exec = ["exec", "--check", "releases", "--secret", &secret];
    site.linger(&[&exec, &["--stdin", "{{pw}}", "./program"][..], arguments].concat())
}

fn left(site: &Site) -> Vec<String> {
    site.column(
        "SELECT concat_ws(', ', secret, material, holds, writer) FROM residue
         WHERE snapshot = 'exit' AND in_program AND recoverable ORDER BY 1",
    )
}

fn released(site: &Site) -> Vec<String> {
    site.column(
        "SELECT concat_ws(', ', secret, material, writer, freer) FROM releases WHERE in_program",
    )
}

#[test]
fn material_fails_a_check_with_or_without_taint_and_has_its_writer() {
    let site = Site::in_both_modes();
    exec(&site, "keys_material", HEX_KEY, &[]).expect(1);
    assert_eq!(
        left(&site),
        [
            "pw, decoded, the decoded value, decode_by_searching",
            "pw, decoded, the decoded value, in limbs of 30 bits, in_limbs",
            "pw, hmac-pad, the decoded value, XORed with a constant to make HMAC's inner pad, in_a_pad",
        ]
    );
    let untainted =
        "SELECT writer FROM residue WHERE snapshot = 'exit' AND detail LIKE '%by search'";
    assert_eq!(site.column::<String>(untainted), ["decode_by_searching"]);
    assert_eq!(released(&site), ["pw, decoded, free_and_reuse"]);
    exec(&Site::new(), "keys_material", HEX_KEY, &["wipe"]).expect(0);
}

#[test]
fn a_derived_value_is_a_secret_only_if_it_is_used_as_a_key() {
    let site = Site::in_both_modes();
    exec(&site, "keys_by_use", PASSWORD, &[]).expect(1);
    assert_eq!(
        left(&site),
        [
            "key(derive -> expand), the key, keep_a_copy",
            "key(expand), aes-round-keys, AES-128 round keys 1 to 10, from which the key follows, expand",
        ]
    );
    assert_eq!(
        released(&site),
        ["key(derive -> expand), free_a_copy, free_and_reuse"]
    );
    site.assert_chain(
        "writer = 'keep_a_copy' AND recoverable",
        &["computation", "derive", "keep_a_copy"],
    );

    let site = Site::new();
    exec(&site, "keys_by_use", PASSWORD, &["wipe"]).expect(0);
    assert!(
        site.bytes("snapshot = 'exit' AND in_program") >= 32,
        "the hash and the ciphertext"
    );
}

#[test]
fn a_key_is_followed_if_it_is_stored_twice_or_is_an_untainted_shared_secret() {
    let site = Site::new();
    exec(&site, "keys_untainted", HEX_KEY, &[]).expect(1);
    let pieces: Vec<String> = site.column(
        "SELECT concat_ws(', ', secret, length) FROM residue
         WHERE snapshot = 'exit' AND in_program AND recoverable ORDER BY length",
    );
    assert_eq!(
        pieces,
        [
            "key(store_twice -> HMAC_Init_ex), 8",
            "key(nettle_curve25519_mul), 16"
        ]
    );
    exec(&Site::new(), "keys_untainted", HEX_KEY, &["wipe"]).expect(0);
}
