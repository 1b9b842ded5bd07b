//! When the flow log has spent its budget and only samples writers, the tags must stay exact.

use std::collections::BTreeSet;

use linger_support::{Answer, PASSWORD, Site, compile};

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

/// Sampling blocks move tags and apply the rule for addresses in code of their own.
#[test]
fn every_tag_is_that_of_a_run_that_never_samples() {
    let [(sampled, bursts), (reference, none)] = ["elastic", "unsampled"].map(|mode| {
        let site = Site::new();
        compile("lookups", &site.path("lookups"));
        let line = format!("exec --tracking {mode} --secret pw={PASSWORD} --stdin {{{{pw}}}} ./lookups");
        Answer::of(&mut site.command(&Vec::from_iter(line.split(' ')))).expect(1);
        assert_eq!(site.bytes(&format!("{AREA} AND length(tags) < length")), 0);
        let rows: Vec<String> = site.column(
            "SELECT printf('%s %s %d %d %s', snapshot, place, address, length, hex(tags)) FROM residue ORDER BY 1",
        );
        let tags: Vec<Vec<u8>> = site.column(&format!("SELECT tags FROM residue WHERE {AREA}"));
        assert!(BTreeSet::from_iter(tags.concat()).len() > 24);
        let mut bursts = site.losses();
        bursts.retain(|it| it.contains("sampled"));
        (rows, bursts.len())
    });
    assert_eq!((bursts, none), (2, 0));
    assert_eq!(sampled.iter().zip(&reference).find(|it| it.0 != it.1), None);
    assert_eq!(sampled.len(), reference.len());
}
