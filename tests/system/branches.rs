//! The plays of a run share their set-up.

use linger_support::{PASSWORD, Site};

const OTHER: &str = "h3NcB8uJd5GsE1oA";

/// `first` and `second` are what is sent, and each is either a secret or its value as plain text.
fn scenario(first: &str, second: &str, secrets: &str) -> String {
    format!(
        "steps = [
           {{ wait = 'login:' }},
           {{ run = 'cat /root/file - >/run/both; cat /run/both', stdin = '{second}' }},
           {{ snapshot = 'end' }},
         ]
         on_disk.'/root/file' = '{first}'
         secrets = {{ {secrets} }}"
    )
}

#[test]
fn a_branch_finds_what_a_play_of_its_own_does() {
    let site = Site::new();
    let (a, b) = (format!("a = '{PASSWORD}'"), format!("b = '{OTHER}'"));
    for (name, text) in [
        ("both", scenario("{{a}}", "{{b}}", &format!("{a}, {b}"))),
        ("a", scenario("{{a}}", OTHER, &a)),
        ("b", scenario(PASSWORD, "{{b}}", &b)),
    ] {
        site.play(&text, &["--name", name]).expect(0);
    }
    let rows = |run: &str, secret: &str| -> Vec<String> {
        site.column(&format!(
            "SELECT concat_ws(' ', place, address, length, form, owner, region, state, stack, written_ns)
             FROM residue WHERE run = '{run}' AND secret = '{secret}' ORDER BY 1"
        ))
    };
    for secret in ["a", "b"] {
        assert!(rows(secret, secret).len() > 1);
        assert_eq!(rows("both", secret), rows(secret, secret));
    }
    let counts = "SELECT count(DISTINCT instructions) FROM snapshots";
    assert_eq!(site.value::<i64>(counts), 1);
    let output = "SELECT CAST(output AS TEXT) FROM steps WHERE run = 'both' AND seq = 2";
    assert_eq!(site.value::<String>(output), "*".repeat(32));
}

#[test]
fn a_set_up_that_fails_is_reported_as_it_is_with_one_secret() {
    let text = scenario(
        "{{a}}",
        "{{b}}",
        &format!("a = '{PASSWORD}', b = '{OTHER}'"),
    );
    let site = Site::new();
    site.write("files/usr/lib/linger/modules/broken.ko", "not a module");
    (site
        .play(&format!("{text}\nguest.files = 'files'"), &[])
        .expect(3))
    .says("setting the guest up")
    .says("broken.ko");
}

#[test]
fn a_branch_can_reset_its_machine() {
    let site = Site::new();
    let text = format!(
        "steps = [{{ run = 'cat >/run/both', stdin = '{{{{a}}}}{{{{b}}}}' }}, {{ suspend = 'ram' }}, {{ snapshot = 'awake' }}]
         secrets = {{ a = '{PASSWORD}', b = '{OTHER}' }}"
    );
    site.play(&text, &[]).expect(0);
    assert_eq!(site.bytes("path = '/run/both' AND readable"), 32);
}
