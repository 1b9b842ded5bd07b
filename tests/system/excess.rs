//! Taint that spreads too far must not be read as the secret.

use linger_support::{PASSWORD, Site, compile};

#[test]
fn a_bit_field_taints_no_pointer_of_malloc_and_those_of_a_pool_are_no_characters() {
    for (mode, status, characters) in [("malloc", 0, 0), ("pool", 0, 0), ("leak", 1, 1)] {
        let site = match mode {
            "malloc" => Site::in_both_modes(),
            _ => Site::new(),
        };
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
        site.linger(&[&exec[..], &[mode]].concat()).expect(status);
        let rows = |condition: &str| -> i64 {
            site.value(&format!(
                "SELECT count(*) FROM residue WHERE snapshot = 'exit' AND in_program AND {condition}"
            ))
        };
        match (mode, rows("form = 'transformed'")) {
            ("malloc", tainted) => assert!(tainted < 10, "{tainted}"),
            (_, tainted) => assert!(tainted > 3000),
        }
        assert_eq!(rows("readable"), characters);
    }
}
