//! Taint that spreads too far must not be read as the secret.

use linger_support::{PASSWORD, Site, compile};

#[test]
fn pointers_that_a_bit_field_has_tainted_are_no_characters() {
    for (arguments, status, characters) in [(&[][..], 0, 0), (&["leak"], 1, 1)] {
        let site = Site::new();
        compile("stale_bit_field", &site.path("program"));
        let secret = format!("pw={PASSWORD}");
        let exec = [
            "exec",
            "--secret",
            &secret,
            "--stdin",
            "{{pw}}",
            "./program",
        ];
        site.linger(&[&exec, arguments].concat()).expect(status);
        let rows = |condition: &str| -> i64 {
            site.value(&format!(
                "SELECT count(*) FROM residue WHERE snapshot = 'exit' AND in_program AND {condition}"
            ))
        };
        assert!(rows("form = 'transformed'") > 3000);
        assert_eq!(rows("readable"), characters);
    }
}
