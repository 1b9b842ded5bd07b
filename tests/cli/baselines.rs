//! What `check` and `exec` do with a baseline and with their reports before a guest starts.

use std::fs;

use crate::support::*;

fn site_with_scenarios() -> TempStore {
    let site = TempStore::empty();
    let steps = "steps = [{ run = 'cat', stdin = '{{pw}}' }, { snapshot = 'end' }]";
    let text =
        format!("{steps}\nsecrets.pw = '{SECRET}'\nchecks = [{{ at = 'end', expect = 'none' }}]");
    fs::create_dir(site.folder.path().join("other")).unwrap();
    for (name, text) in [("a.toml", &*text), ("other/a.toml", &text), ("empty", "")] {
        fs::write(site.folder.path().join(name), text).unwrap();
    }
    site
}

#[test]
fn a_bad_baseline_is_refused_and_nothing_is_written() {
    let site = site_with_scenarios();
    for command in ["check a.toml OPTIONS", "exec OPTIONS -- /bin/true"] {
        for (options, words) in [
            ("--baseline absent", "add --update-baseline to make one"),
            ("--update-baseline", "--baseline <FILE>"),
            (
                "--baseline a.toml --update-baseline",
                "the baseline a.toml:1: this key is not one of",
            ),
            ("--baseline other", "cannot read the baseline other"),
            (
                "--baseline absent/b --update-baseline",
                "cannot write the baseline absent/b",
            ),
            (
                "--baseline empty --sarif other/../empty",
                "name the same file",
            ),
            (
                "--baseline linger.db --update-baseline",
                "linger.db is the store",
            ),
        ] {
            let line = command.replace("OPTIONS", options);
            assert_bad_input(linger(&site, &Vec::from_iter(line.split(' '))), words);
        }
    }
    let twice = [
        "check",
        "a.toml",
        "other",
        "--shard=1/2",
        "--baseline=empty",
    ];
    assert_bad_input(linger(&site, &twice), "cannot tell apart");
    assert_eq!(site.file_count(), 3);
}

#[test]
fn a_baseline_in_a_folder_is_no_scenario_but_an_empty_file_is() {
    let site = site_with_scenarios();
    let entry = "scenario = 'a'\nkernel = 'debian'\nat = 'end'\nidentity = '6b4988a7206de877'
                 secret = 'pw'\nform = 'plain'\nholder = 'heap'\nbytes = 16\noffsets = '0-15'";
    let other = site.folder.path().join("other");
    fs::write(
        other.join("b.toml"),
        format!("format = 1\n[[accepted]]\n{entry}"),
    )
    .unwrap();
    let second_shard = ["check", "other", "--shard=2/2"];
    let said = linger(&site, &second_shard).stderr;
    assert!(said.contains("the suite has only 1 run"), "{said}");
    fs::write(other.join("b.toml"), "").unwrap();
    assert_bad_input(linger(&site, &second_shard), "b.toml");
}

#[test]
fn a_command_that_cannot_play_leaves_reports_that_say_so_and_no_baseline() {
    let site = site_with_scenarios();
    let options = "--baseline new --update-baseline --junit out.xml --sarif out.sarif";
    for line in [
        format!("check a.toml {options}"),
        format!("exec --secret pw={SECRET} {options} -- /bin/true"),
        format!("check absent.toml {options}"),
        format!("exec --secret pw={SECRET} {options} -- ./absent"),
        format!("check a.toml {}", options.replace(" --update-baseline", "")),
    ] {
        assert_ne!(linger(&site, &Vec::from_iter(line.split(' '))).status, 0);
        let take = |name| {
            let path = site.folder.path().join(name);
            fs::read_to_string(&path).and_then(|it| fs::remove_file(path).map(|()| it))
        };
        assert!(take("out.xml").unwrap().contains("<error "));
        let run = &parse(&take("out.sarif").unwrap())["runs"][0];
        assert_eq!(run["invocations"][0]["executionSuccessful"], false);
        assert!(take("new").is_err());
    }
}
