//! Tests the ways in which the table of key-taking functions finds a key among a call's arguments.

use linger_support::{Site, compile};

#[test]
fn a_named_parameter_and_the_key_of_a_contexts_cipher_are_keys_and_a_salt_is_not() {
    let site = Site::new();
    compile("use_keys", &site.path("use_keys"));
    let secret = "pw=Zq7vK2xW9pLm4RtY";
    site.linger(&[
        "exec",
        "--secret",
        secret,
        "--stdin",
        "{{pw}}",
        "./use_keys",
    ])
    .expect(1);
    let keys: Vec<String> = site.column(
        "SELECT secret || ' ' || length(content) FROM residue
         WHERE snapshot = 'exit' AND region = 'data' AND recoverable ORDER BY 1",
    );
    assert_eq!(
        keys,
        [
            "key(derive -> EVP_CipherInit_ex) 24",
            "key(derive -> EVP_KDF_derive) 32"
        ]
    );
}
