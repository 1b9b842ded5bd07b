//! When the flow log has spent its budget and only samples writers, the tags must stay exact.

use linger_support::{PASSWORD, Site, compile};

const AREA: &str = "snapshot = 'exit' AND in_program AND vaddr LIKE '000000001000%'";

fn churn(kind: &str) -> Site {
    let site = Site::in_both_modes();
    compile("churn", &site.path("churn"));
    let secret = format!("pw={PASSWORD}");
    let answer = site.linger(&[
        "exec", "--secret", &secret, "--stdin", "{{pw}}", "./churn", kind,
    ]);

    // The program prints the count and a checksum of the addresses that should be tainted.
    let starts: Vec<u64> = site.column(&format!(
        "SELECT address FROM residue WHERE {AREA} ORDER BY id"
    ));
    let lengths: Vec<u64> = site.column(&format!(
        "SELECT length FROM residue WHERE {AREA} ORDER BY id"
    ));
    let bytes = starts
        .iter()
        .zip(&lengths)
        .flat_map(|(&start, length)| start..start + length);
    let (count, offsets) = bytes.fold((0, 0), |(count, sum), at| (count + 1, sum + at % 4096));
    assert!(count > 4096);
    assert_eq!(
        answer.expect(1).stdout.lines().next(),
        Some(&*format!("{count} {offsets}"))
    );

    assert_eq!(
        site.bytes(&format!("{AREA} AND coalesce(stack, '') NOT LIKE '%main%'")),
        0
    );
    let given_back = "snapshot = 'exit' AND owner = 'free' AND process = 'churn' AND in_program
        AND freed_by LIKE '%munmap%'";
    assert!(site.bytes(given_back) > 56 * 4096);
    site
}

#[test]
fn derived_bytes_keep_their_tags_and_owner_and_a_readable_copy_keeps_its_chain() {
    let site = churn("noise");
    assert_eq!(
        site.losses(),
        ["burst in which the writers of derived bytes were sampled"]
    );
    site.assert_chain(
        "snapshot = 'exit' AND readable AND length >= 16 AND stack LIKE '%copy_with_care%'",
        &["agent", "churn data", "churn data by copy_with_care"],
    );
}

#[test]
fn readable_bytes_keep_their_tags_and_owner() {
    let losses = churn("plain").losses();
    assert!(
        losses.contains(&"burst in which all writers were sampled".to_owned()),
        "{losses:?}"
    );
}
