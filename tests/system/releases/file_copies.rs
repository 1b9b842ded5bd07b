//! The releases of the private copies of files' pages, which `exec` checks by default.

use linger_support::{Answer, PASSWORD, Site, compile};

use super::releases;

const WAYS: &str =
    "unmapped mapped_over not_needed shrunk with_neighbour of_dev_zero left_to_parent";

fn exec(options: &[&str], mode: &str) -> (Site, Answer) {
    let (site, secret) = (Site::new(), format!("pw={PASSWORD}"));
    compile("give_back_file_copy", &site.path("program"));
    let start = ["exec", "--secret", &secret, "--file", "/etc/key={{pw}}"];
    let answer = site.linger(&[&start, options, &["./program", mode]].concat());
    (site, answer)
}

fn failed(site: &Site) -> Vec<String> {
    releases(site, WAYS, "id IN (SELECT release_id FROM check_releases)")
}

#[test]
fn giving_back_a_files_copy_fails_by_default_and_other_releases_do_not() {
    let (site, answer) = exec(&[], "leak");
    answer.expect(1).says("made 3 releases");
    assert_eq!(
        failed(&site),
        [
            "unmapped: munmap data 16",
            "mapped_over: munmap data 16",
            "not_needed: madvise data 16",
            "shrunk: munmap data 16",
            "with_neighbour: munmap data 16",
        ]
    );

    let (site, answer) = exec(&[], "wipe");
    answer.expect(0).says("made 3 releases");
    assert_eq!(
        site.column::<String>("SELECT view FROM checks"),
        ["residue"]
    );
}

#[test]
#[ignore = "the test above is its short form"]
fn the_options_of_the_check_apply_to_a_files_copy() {
    let (site, answer) = exec(&["--allow", "path = '/etc/key'"], "leak");
    answer.expect(1);
    assert_eq!(failed(&site), ["shrunk: munmap data 16"]);
    let elsewhere = ["--where", "region = 'heap'", "--may-be-empty"];
    exec(&elsewhere, "leak").1.expect(0);
    exec(&["--forms", "encoded"], "leak").1.expect(0);
}
