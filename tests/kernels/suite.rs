//! Tests `linger check` on several scenarios: exit statuses, JUnit reports and shards.

use std::fs;

use linger_support::{PASSWORD, Site, need_host_packages};

use crate::shell;

/// A scenario with one check, in which the secret stays in tmpfs.
fn scenario(step: &str, check: &str) -> String {
    format!(
        "steps = [{{ run = 'cat >/run/x; {step}', stdin = '{{{{pw}}}}' }}, {{ snapshot = 'a' }}]
         secrets.pw = '{PASSWORD}'
         checks = [{{ at = 'a', {check} }}]"
    )
}

fn site_with_suite() -> Site {
    let site = Site::new();
    for (name, step, check) in [
        ("passes", "", "expect = 'some'"),
        ("leaks", "", "expect = 'none'"),
        ("shows-nothing", "", "expect = 'some', forms = ['derived']"),
        (
            "vacuous",
            "",
            "expect = 'none', where = \"process = 'misspelt'\"",
        ),
        ("breaks", "false", "expect = 'none'"),
        ("elsewhere", "", "expect = 'none', kernel = 'secure'"),
    ] {
        site.write(format!("suite/{name}.toml"), scenario(step, check));
    }
    site
}

#[test]
fn only_a_check_that_was_judged_and_held_passes() {
    let site = site_with_suite();
    for (name, status, for_bisect) in [
        ("passes", 0, 0),
        ("leaks", 1, 1),
        ("shows-nothing", 1, 125),
        ("vacuous", 3, 125),
        ("elsewhere", 3, 125),
        ("absent", 2, 128),
    ] {
        let file = format!("suite/{name}.toml");
        site.linger(&["check", &file]).expect(status);
        site.linger(&["check", &file, "--bisect"])
            .expect(for_bisect);
    }
    site.linger(&["check", "suite", "--bisect", "--shard", "3/2"])
        .expect(128);
}

#[test]
fn the_recipe_spreads_a_suite_and_merges_its_stores() {
    need_host_packages(&["parallel"]);
    let site = site_with_suite();
    let page = include_str!("../../docs/checking.md");
    let recipe = page
        .split("```sh\n")
        .find(|block| block.starts_with("parallel "));
    let recipe = recipe.unwrap().split("```").next().unwrap();
    let recipe = recipe
        .replace("scenarios", "suite")
        .replace(" --kernel secure", "");
    // The report ends with status 3, since one of its runs has no verdict.
    shell(
        &site,
        &format!(
            "set +e; export HOME=$PWD LINGER_CACHE='{}' PATH=${{LINGER%/*}}:$PATH\n{recipe}[ $? = 3 ]",
            crate::cache().root().display()
        ),
    );
    let report = fs::read_to_string(site.path("report.html")).unwrap();
    assert!(report.contains("leaks-debian-1") && report.contains("passes-debian-1"));

    let verdicts =
        "SELECT scenario || ' ' || verdict FROM checks JOIN runs ON name = run ORDER BY 1";
    let expected = "breaks no-verdict,elsewhere skipped,leaks fail,passes pass,shows-nothing fail,vacuous no-verdict";
    assert_eq!(site.column::<String>(verdicts).join(","), expected);
    let id: i64 = site.value("SELECT max(residue_id) FROM check_rows WHERE run LIKE 'leaks%'");
    let why = site.linger(&["why", &id.to_string()]).expect(0).stdout;
    assert!(
        why.contains("of run leaks-debian-1") && why.contains("the device agent"),
        "{why}"
    );

    let xml =
        [1, 2].map(|shard| fs::read_to_string(site.path(format!("shard-{shard}.xml"))).unwrap());
    let xml = xml.concat();
    for (element, count) in [
        ("<testsuite ", 6),
        ("<failure ", 2),
        ("<error ", 3),
        ("<skipped", 1),
    ] {
        assert_eq!(xml.matches(element).count(), count, "{element} in {xml}");
    }
    assert!(xml.contains("written by") && !xml.contains(PASSWORD));
}
