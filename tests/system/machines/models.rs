//! The CPU models.

use linger_support::Site;
use linger_support::rig::Rig;

use super::LARGEST;

fn features(site: &Site, run: &str) -> Vec<String> {
    site.column(&format!(
        "SELECT value FROM runs, json_each(cpu_features) WHERE name LIKE '{run}'"
    ))
}

#[test]
fn vaes_keeps_its_two_blocks_apart() {
    let mut rig = Rig::new(&["vaes_lanes"]);
    rig.filter("blocks", "vaes_lanes");
    rig.snapshot("end");
    rig.play(LARGEST);
    let is_tainted = Vec::from_iter(rig.kept("blocks").into_iter().map(|tag| tag != 0));
    assert_eq!(is_tainted, [[false; 16], [true; 16]].concat());
    assert!(
        ["vaes", "erms"]
            .iter()
            .all(|it| features(&rig.site, "%").contains(&it.to_string()))
    );
    assert_eq!(rig.site.losses(), [""; 0]);
}

#[test]
#[ignore = "boots another machine; the test above is its short form"]
fn check_plays_each_model_and_the_seed_reaches_a_cpu_without_rdrand() {
    let site = Site::new();
    let answer = site.linger(&["check", "sigkill", "--cpu", "default", "--cpu", "sse2"]);
    answer.expect(0).says("sigkill on debian+sse2");
    let (default, plain) = (
        features(&site, "sigkill-debian-%"),
        features(&site, "sigkill-debian+sse2-%"),
    );
    for feature in ["avx2", "aes", "pni", "cx16", "rdrand"].map(String::from) {
        assert!(
            default.contains(&feature) && !plain.contains(&feature),
            "{feature}"
        );
    }

    let scenario =
        "steps = [{ run = 'od -N8 /dev/urandom', stdin = '{{a}}' }, { snapshot = 'end' }]
                    secrets.a = 'Zq7vK2xW'\nguest.cpu = 'sse2'";
    let random = ["1", "2"].map(|seed| {
        site.play(scenario, &["--seed", seed, "--name", seed])
            .expect(0);
        site.value::<String>(&format!(
            "SELECT output FROM steps WHERE run = '{seed}' AND output != ''"
        ))
    });
    assert_ne!(random[0], random[1]);
}
