//! How twins, releases and unknown owners bear on a check's verdict.

use linger_queries::compile_checks;
use linger_records::TwinFinding::{Chance, Differs, Public, Same};
use linger_records::{Findings, Form, Loss, Owner, Region, Row, State};
use linger_scenario_format::{Check, Options, Scenario, View};
use linger_support::made_up::*;

/// The verdict and message of a check at `after` that expects none, has `keys`, and is then adjusted.
fn judge(keys: &str, adjust: impl FnOnce(&mut Check), findings: &Findings) -> String {
    let mut scenario = scenario(&format!(
        "[[checks]]\nat = 'after'\nexpect = 'none'\n{keys}"
    ));
    adjust(&mut scenario.checks[0]);
    compile_checks(&scenario).unwrap();
    let site = TempStore::empty();
    site.save(&new_run(&scenario, findings));
    site.select("SELECT verdict, message FROM checks").remove(0)
}

fn plain(_: &mut Check) {}

fn strict(check: &mut Check) {
    check.is_strict = true;
}

fn of_program(check: &mut Check) {
    check.is_of_program = true;
}

fn of_releases(check: &mut Check) {
    check.view = View::Releases;
}

fn of_own_releases(check: &mut Check) {
    (check.view, check.is_of_program) = (View::Releases, true);
}

fn left(row: Row) -> Findings {
    findings(vec![], vec![row])
}

fn with_loss(mut findings: Findings, kind: &str) -> Findings {
    let kind = kind.to_owned();
    findings.losses.push(Loss { kind, count: 1 });
    findings
}

#[track_caller]
fn assert_starts(verdict: String, start: &str) {
    assert!(verdict.starts_with(start), "{verdict}");
}

#[test]
fn twins_excuse_a_row_unless_the_check_names_forms_or_is_strict() {
    for (finding, by_default, if_strict) in [
        (Same, "pass", "pass"),
        (Public, "pass", "pass"),
        (Chance, "pass", "fail"),
        (Differs, "fail", "fail"),
    ] {
        let findings = left(compared(copy(0, None), finding));
        assert_starts(judge("", plain, &findings), by_default);
        assert_starts(judge("", strict, &findings), if_strict);
        assert_starts(judge("forms = ['plain']", plain, &findings), "fail");
    }
}

#[test]
fn material_counts_although_it_is_not_readable() {
    let mut row = noise(0, 176);
    row.assessment.material = Some("aes-round-keys".into());
    let findings = left(row);
    assert_eq!(judge("", plain, &findings), "fail|found 176 bytes");
    assert_starts(judge("forms = ['plain']", plain, &findings), "pass");
}

#[test]
fn a_strict_check_needs_a_twins_word_on_every_tainted_byte() {
    let differs = left(compared(noise(0, 32), Differs));
    assert_starts(judge("", plain, &differs), "pass");
    assert_eq!(judge("", strict, &differs), "fail|found 32 bytes");
    let uncompared = left(noise(0, 32));
    assert_starts(
        judge("", strict, &uncompared),
        "no-verdict|no twin could be compared with 32",
    );
    let allowed = "allow = [{ where = 'address = 0', reason = 'a hash' }]";
    assert_starts(judge(allowed, strict, &uncompared), "pass");
}

#[test]
fn a_value_that_was_never_seen_gives_a_strict_check_no_verdict() {
    let kind = "key was in no snapshot, as a wrong value would not be";
    let unseen = with_loss(findings(vec![], vec![]), kind);
    assert_starts(judge("", plain, &unseen), "pass");
    assert_starts(
        judge("", strict, &unseen),
        "no-verdict|the watched value key was never seen",
    );
    assert_starts(
        judge("", strict, &with_loss(left(copy(0, None)), kind)),
        "fail",
    );
}

#[test]
fn a_check_sees_the_recoverable_releases_up_to_its_snapshot() {
    let mut findings = released("server");
    assert_starts(judge("", plain, &findings), "pass");
    assert_eq!(
        judge("", of_releases, &findings),
        "fail|found 1 release with 8 bytes"
    );
    let earlier = |check: &mut Check| (check.view, check.at) = (View::Releases, "before".into());
    assert_eq!(judge("", earlier, &findings), "pass|found no release");

    findings.releases.push(findings.releases[0].clone());
    assert_starts(
        judge("", of_releases, &findings),
        "fail|found 2 releases with 16",
    );
    findings.releases[0].rows[0].assessment.twins = Some(Chance);
    findings.releases[1].rows[0].form = Form::Derived;
    assert_eq!(judge("", of_releases, &findings), "pass|found no release");
}

#[test]
fn a_check_on_releases_takes_conditions_and_allowances() {
    let findings = released("server");
    let allow =
        |limit| format!("allow = [{{ where = 'pid = 7', reason = 'r', max_bytes = {limit} }}]");
    for (keys, verdict) in [
        ("where = \"caller = 'receive'\"", "fail"),
        ("where = 'pid = 8'", "no-verdict"),
        ("where = 'pid = 8'\nmay_be_empty = true", "pass"),
        ("forms = ['plain']", "fail"),
        ("forms = ['encoded']", "pass"),
        (&allow(8), "pass|found only 8 released bytes"),
        (&allow(7), "fail"),
    ] {
        assert_starts(judge(keys, of_releases, &findings), verdict);
    }
}

#[test]
fn a_programs_check_names_the_releases_that_are_not_its_own() {
    let mut findings = released("server");
    assert_starts(judge("", of_own_releases, &findings), "fail");
    findings.releases[0].rows[0].holder.in_program = false;
    assert_eq!(
        judge("", of_own_releases, &findings),
        "pass|found no release; 8 bytes outside the program were not checked, in heap"
    );
}

#[test]
fn a_programs_residue_vouches_for_a_where_that_no_release_matches() {
    let wiped = findings(vec![in_program(copy(0, None))], vec![]);
    assert_starts(judge("where = 'pid = 7'", of_own_releases, &wiped), "pass");
    assert_starts(
        judge("where = 'pid = 8'", of_own_releases, &wiped),
        "no-verdict",
    );
}

#[test]
fn a_programs_pass_names_the_largest_stretches_that_it_did_not_count() {
    let mut findings = traced("vault");
    let written = |flow, row| {
        in_program(Row {
            flows: vec![flow],
            ..row
        })
    };
    findings.snapshots[1].rows = vec![
        written(1, noise(0, 20)),
        written(2, noise(100, 300)),
        written(2, noise(500, 40)),
        in_program(compared(noise(1000, 900), Same)),
    ];
    assert_eq!(
        judge("", of_program, &findings),
        "pass|let by 1260 bytes of other forms; largest stretches not counted: 300 derived bytes in \
         heap written by memcpy under parse, 20 derived bytes in heap written by receive, 900 \
         derived bytes in heap (the same in a twin)"
    );
}

/// A run in which perl has a copy at `before`, and the copy at `after` has this owner.
fn left_with(owner: Owner) -> Findings {
    let mut row = copy(0, None);
    (row.holder.owner, row.holder.state) = (Some(owner), Some(State::Unknown));
    let mut known = in_program(copy(0, Some("perl")));
    known.holder.state = Some(State::Freed);
    findings(vec![known], vec![row])
}

#[test]
fn a_row_with_an_unknown_owner_escapes_no_where() {
    for sql in [
        "process = 'perl'",
        "process IS 'perl'",
        "coalesce(region, '') = 'heap'",
        "owner = 'process'",
        "owner NOT IN ('kernel', 'unknown')",
        "residue.state = 'freed' AND place = 'ram' -- a comment",
        "pid = 7",
    ] {
        let keys = format!("where = \"{sql}\"\nmay_be_empty = true");
        let verdict = judge(&keys, plain, &left_with(Owner::Unknown));
        assert_starts(
            verdict,
            "no-verdict|the check might count 8 bytes whose owner is unknown",
        );
        let mut known = left_with(Owner::Kernel);
        known.snapshots[1].rows[0].holder.state = Some(State::Live);
        assert_starts(judge(&keys, plain, &known), "pass");
    }
}

#[test]
fn a_compressed_copy_that_cannot_be_followed_leaves_no_verdict() {
    let found = findings(vec![copy(0, None)], vec![]);
    assert_starts(judge("", plain, &found), "pass");
    let found = with_loss(found, &format!("{}was lost", Loss::COMPRESSED_COPY));
    assert_starts(judge("", plain, &found), "no-verdict|linger cannot follow");

    let mut stored = copy(0, None);
    stored.holder.owner = Some(Owner::Kernel);
    let own = "where = 'in_program'\nmay_be_empty = true";
    assert_starts(judge(own, of_program, &left(stored.clone())), "pass");
    stored.holder.region = Some(Region::Zram);
    assert_starts(judge(own, of_program, &left(stored)), "no-verdict|zram");
}

#[test]
fn a_pass_remarks_on_what_is_unknown_about_the_rows_that_it_left_out() {
    let pass = "pass|let by 0 bytes of other forms";
    let owner = "left out 8 bytes whose owner is unknown";
    let allowed = "allow = [{ where = \"owner != 'process'\", reason = 'r' }]";
    let perl = "where = \"process = 'perl'\"";
    let on_disk = "where = \"place = 'disk' AND pid = 7\"\nmay_be_empty = true";
    for (keys, holder, expected) in [
        (on_disk, Owner::Unknown, format!("{pass}; {owner}")),
        (
            allowed,
            Owner::Unknown,
            format!("{pass} and 8 allowed bytes; {owner}"),
        ),
        (
            &format!("{perl}\n{allowed}"),
            Owner::Unknown,
            format!("{pass} and 8 allowed bytes; {owner}"),
        ),
        (perl, Owner::Process, format!("{pass}; {owner}")),
        (
            "where = \"state = 'dead-stack'\"\nmay_be_empty = true",
            Owner::Kernel,
            "no-verdict|the check might count 8 bytes whose state is unknown; to accept that, allow `state = 'unknown'`".into(),
        ),
        (
            "where = \"state = 'freed' AND owner = 'process'\"",
            Owner::Kernel,
            pass.into(),
        ),
    ] {
        assert_eq!(judge(keys, plain, &left_with(holder)), expected, "{keys}");
    }
}

#[test]
fn a_row_with_an_unknown_owner_may_be_the_programs() {
    assert_starts(
        judge("", of_program, &left_with(Owner::Unknown)),
        "no-verdict",
    );
    assert_starts(judge("", of_program, &left_with(Owner::Kernel)), "pass");
    let mut findings = released("server");
    findings.releases[0].rows = left_with(Owner::Unknown).snapshots.remove(1).rows;
    assert_starts(judge("", of_own_releases, &findings), "no-verdict");
    let keys = "where = 'pid = 7'\nmay_be_empty = true";
    assert_starts(judge(keys, of_releases, &findings), "no-verdict");
}

#[test]
fn only_a_strict_check_counts_a_release_that_merely_differs_between_twins() {
    let mut findings = released("server");
    findings.releases[0].rows = vec![compared(noise(0, 32), Differs)];
    let strictly = |check: &mut Check| (check.view, check.is_strict) = (View::Releases, true);
    assert_starts(judge("", of_releases, &findings), "pass");
    assert_eq!(
        judge("where = 'releases.length = 32'", strictly, &findings),
        "fail|found 1 release with 32 bytes"
    );
    findings.releases[0].rows[0].assessment.twins = Some(Public);
    assert_starts(judge("", strictly, &findings), "pass");
}

#[test]
fn a_release_that_was_missed_gives_a_check_on_releases_no_verdict() {
    for (kind, for_program) in [
        ("release that was not recorded", "no-verdict"),
        ("kernel release that was not recorded", "pass"),
    ] {
        let findings = with_loss(findings(vec![], vec![]), kind);
        assert_starts(
            judge("", of_releases, &findings),
            "no-verdict|some releases may be missing",
        );
        assert_starts(judge("", of_own_releases, &findings), for_program);
        assert_starts(judge("", plain, &findings), "pass");
    }
}

#[test]
fn a_later_program_is_not_blamed_for_an_earlier_ones_releases() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("two.toml");
    let steps = "steps = [{ exec = ['true'], check = 'releases' }, \
                 { exec = ['true'], check = 'releases', prefix = 'next-' }]";
    std::fs::write(&path, format!("{steps}\nsecrets.pw = '{SECRET}'")).unwrap();
    let scenario = Scenario::load(&path, &Options::default()).unwrap();
    let mut findings = released("server");
    findings.snapshots[0].name = "after".into();
    findings.snapshots[1].name = "next-after".into();
    for (guest_ns, verdicts) in [(2_000_000, ["fail", "pass"]), (3_000_000, ["pass", "fail"])] {
        findings.releases[0].guest_ns = guest_ns;
        let site = TempStore::empty();
        site.save(&new_run(&scenario, &findings));
        let sql = "SELECT verdict FROM checks WHERE view = 'releases' ORDER BY seq";
        assert_eq!(site.select(sql), verdicts);
    }
}
