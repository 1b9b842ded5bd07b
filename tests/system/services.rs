//! The built-in scenarios `nginx-tls` and `sshd-login`.

use linger_support::{PASSWORD, Site, secure_kernel};

fn passed_checks(site: &Site) -> i64 {
    site.value("SELECT count(*) FROM checks WHERE verdict = 'pass'")
}

#[test]
#[ignore = "slow, and needs a guest disk of its own; tls.rs has the short form"]
fn nginx_keeps_the_password_the_old_key_and_the_keys_of_a_closed_session() {
    let site = Site::new();
    site.linger(&["check", "nginx-tls"]).expect(0);
    let at_rotation = "snapshot = 'rotated' AND process = 'nginx' AND recoverable";
    for left in [
        "owner = 'process' AND secret = 'password' AND encoding = 'base64'",
        "owner = 'process' AND secret = 'password' AND form = 'plain' AND secret_bytes = 16",
        "owner = 'process' AND secret = 'old_key' AND material = 'ec-scalar'",
        "owner = 'free' AND secret = 'first_session' AND holds LIKE '%traffic secret in step 2%'",
    ] {
        assert!(
            site.bytes(&format!("{at_rotation} AND {left}")) > 0,
            "{left}"
        );
    }
    // The signature taints a session's keys, but they are not the server key's.
    let blamed = "SELECT count(*) FROM secrets WHERE made_from LIKE '%_key'";
    assert_eq!(site.value::<i64>(blamed), 0);
    let freed =
        "SELECT count(*) FROM releases WHERE secret = 'first_session' AND holds LIKE 'the %'";
    assert!(site.value::<i64>(freed) > 0);
}

#[test]
#[ignore = "slow, and needs a guest disk of its own"]
fn with_the_heap_layer_and_the_secure_kernel_nginx_keeps_only_its_present_key() {
    let site = Site::new();
    let cure = ["--layer", "heap", "--kernel", secure_kernel()];
    (site.linger(&[&["check", "nginx-tls"], &cure[..]].concat())).expect(0);
    assert_eq!(passed_checks(&site), 6);
}

#[test]
#[ignore = "slow, and needs a guest disk of its own"]
fn sshd_wipes_the_password_but_leaves_its_host_key_to_the_kernel() {
    let site = Site::new();
    let kernels = ["--kernel", "debian", "--kernel", secure_kernel()];
    (site.linger(&[&["check", "sshd-login", "--jobs", "2"], &kernels[..]].concat())).expect(0);
    assert_eq!(passed_checks(&site), 10);
    let checking = "snapshot = 'checking' AND process = 'sshd-session'";
    assert!(site.whole_copies(PASSWORD.as_bytes(), checking) > 0);
    assert!(site.bytes("snapshot = 'logged-out' AND material = 'ed25519-seed'") >= 32);
}
