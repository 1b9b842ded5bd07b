//! Checks docs/findings.md against the scenarios in `audit/`, and against what they find.

mod search;
mod suite;
mod table;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use linger_guest_images::Linux;
use linger_support::{ROOT, Site};

use suite::{KERNEL, PROGRAMS, Played};
use table::Row;

const KERNEL_CONFIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/audit/kernel.config");
const NEWEST_CONFIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/audit/kernel-newest.config");

#[test]
fn each_row_names_the_scenario_that_has_its_check() {
    let mut in_table = Vec::from_iter(table::rows().into_iter().map(|it| (it.id, it.scenario)));
    let mut in_scenarios = [KERNEL, PROGRAMS].map(suite::declared_findings).concat();
    in_table.sort();
    in_scenarios.sort();
    assert_eq!(in_table, in_scenarios);
    let ids = BTreeSet::from_iter(in_table.iter().map(|it| &it.0));
    assert_eq!(ids.len(), in_table.len(), "two findings share an id");
}

#[test]
fn each_patch_has_a_row_with_its_number() {
    let packages = fs::read_dir(Path::new(ROOT).join("audit/patches")).unwrap();
    let folders = packages.map(|it| format!("audit/patches/{}", it.unwrap().file_name().display()));
    let folders = folders.chain(["defences/key-wipes".to_owned()]);
    let on_disk = BTreeSet::from_iter(folders.flat_map(|it| suite::files_in(&it, "patch")));

    let mut linked = BTreeSet::new();
    for row in table::rows() {
        let Some(patch) = row.patch else { continue };
        let (_, number) = row.id.rsplit_once('-').unwrap();
        assert!(patch.contains(&format!("/00{number}-")), "{}", row.id);
        linked.insert(patch);
    }
    assert_eq!(linked, on_disk);
}

#[test]
fn the_totals_in_the_docs_are_those_of_the_table() {
    let rows = table::rows();
    let patches = rows.iter().filter(|it| it.patch.is_some()).count();
    let totals = format!("{} missing wipes, {patches} of them", rows.len());
    for page in ["README.md", "docs/findings.md"] {
        let text = fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
        assert!(
            text.replace('\n', " ").contains(&totals),
            "{page}: {totals}"
        );
    }
}

#[test]
fn the_findings_of_one_scenario_are_there_and_a_search_confirms_them() {
    let site = Site::new();
    let scenario = format!("{ROOT}/{KERNEL}/tcp-md5.toml");
    site.linger(&["check", &scenario]).expect(1);
    let played = Played(site);
    played.assert_finds(|_| true);
    search::confirm(&played.0, |_| true);
    search::assert_a_clean_moment_is_not_confirmed(&played.0);
}

#[test]
#[ignore = "plays every scenario; the test of one scenario is its short form"]
fn audit_findings_in_linux_are_confirmed_and_none_is_new() {
    confirm_suite(KERNEL);
}

#[test]
#[ignore = "plays every scenario; the test of one scenario is its short form"]
fn audit_findings_in_programs_are_confirmed_and_none_is_new() {
    confirm_suite(PROGRAMS);
}

fn confirm_suite(folder: &str) {
    let (played, answer) = Played::against_baseline(folder, &[]);
    search::confirm(&played.0, |_| true);
    played.assert_finds(Row::needs_no_options);
    answer.expect(0);
}

#[test]
#[ignore = "plays every scenario; the test of one scenario is its short form"]
fn audit_findings_on_newest_are_those_that_the_table_gives() {
    let (played, answer) = Played::against_baseline(KERNEL, &["--kernel=newest"]);
    played.assert_finds(|row| row.is_in_newest);
    answer.expect(0);
}

#[test]
#[ignore = "compiles two kernels"]
fn audit_patches_each_remove_their_finding() {
    let mut options = vec!["--kernel", "stock", "--kernel-config", KERNEL_CONFIG];
    let unpatched = Played::with(KERNEL, &options);
    let before = unpatched.found();
    let is_only_here = |id: &str| {
        unpatched
            .rows()
            .any(|it| it.id == id && !it.needs_no_options())
    };
    search::confirm(&unpatched.0, is_only_here);
    let patches = Linux::Stable.patches_of("key-wipes").into_iter();
    let patches = Vec::from_iter(patches.map(|it| format!("--patch={ROOT}/{}", it.name)));
    options.extend(patches.iter().map(String::as_str));
    let patched = Played::with(KERNEL, &options);
    let after = patched.found();
    for row in patched.rows().filter(|it| it.patch.is_some()) {
        assert!(before.contains(&row.id), "{} is not on stock", row.id);
        assert!(!after.contains(&row.id), "{} outlives its patch", row.id);
    }
}

#[test]
#[ignore = "compiles a kernel"]
fn audit_patches_let_secure_leave_no_key() {
    assert_no_key_is_left(&["--kernel=secure", "--kernel-config", KERNEL_CONFIG]);
}

#[test]
#[ignore = "compiles a kernel"]
fn audit_patches_let_secure_newest_leave_no_key() {
    let configs = [
        "--kernel-config",
        KERNEL_CONFIG,
        "--kernel-config",
        NEWEST_CONFIG,
    ];
    assert_no_key_is_left(&[&["--kernel=secure-newest"], &configs[..]].concat());
}

fn assert_no_key_is_left(options: &[&str]) {
    let Played(site) = Played::with(KERNEL, options);
    let verdicts: Vec<String> = site.column(
        "SELECT runs.name || ': ' || coalesce(verdict, 'no check') FROM runs
         LEFT JOIN checks ON run = runs.name AND check_name LIKE '%secure%' WHERE verdict IS NOT 'pass'",
    );
    assert_eq!(verdicts, [""; 0]);
}
