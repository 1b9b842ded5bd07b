//! How a kernel that linger cannot read, and the agent's pipe, bear on a check's verdict.

use linger_queries::compile_checks;
use linger_records::{Findings, KernelPart, Medium, Owner, Region, Row, State};
use linger_support::made_up::*;

/// The verdict and message of a check at `after` that has `keys`.
fn judge(keys: &str, is_of_program: bool, findings: &Findings) -> String {
    let expect = if keys.contains("expect") {
        ""
    } else {
        "expect = 'none'"
    };
    let mut scenario = scenario(&format!("[[checks]]\nat = 'after'\n{expect}\n{keys}"));
    scenario.checks[0].is_of_program = is_of_program;
    compile_checks(&scenario).unwrap();
    let site = TempStore::empty();
    site.save(&new_run(&scenario, findings));
    site.select("SELECT verdict, message FROM checks").remove(0)
}

fn with_unreadable(part: KernelPart) -> Findings {
    let mut findings = traced("server");
    findings.losses.push(part.loss("it was misread"));
    findings
}

const WITHHELD: &str = "no-verdict|the check depends on what linger cannot read in this kernel: ";

#[test]
fn a_check_has_no_verdict_only_if_it_reads_a_column_that_may_be_wrong() {
    use KernelPart::*;
    for (condition, needed, unneeded) in [
        ("owner = 'kernel'", Pipes, CallStacks),
        ("STATE IS 'freed'", SlabObjects, Interrupts),
        ("residue.[process] = 'sshd'", Tasks, Releases),
        ("stack LIKE '%tty%'", CallStacks, Pipes),
        ("caller = 'keep'", Modules, Swap),
        ("in_program", Programs, Terminals),
        (
            "flow_id IN (SELECT id FROM flows WHERE in_interrupt)",
            Interrupts,
            Files,
        ),
        (
            "flow_id IN (SELECT flow_id FROM frames WHERE depth > 9)",
            CallStacks,
            Files,
        ),
        ("(SELECT count(*) FROM releases) > 0", Releases, Programs),
        (
            "id IN (WITH a AS (SELECT id FROM residue WHERE pid = 1) SELECT id FROM a)",
            Tasks,
            Releases,
        ),
        ("secret = 'owner' -- region", Swap, Swap),
    ] {
        let keys = format!("where = \"{condition}\"\nmay_be_empty = true");
        let verdict = judge(&keys, false, &with_unreadable(unneeded));
        assert!(verdict.starts_with("pass"), "{condition}: {verdict}");
        if needed != unneeded {
            let verdict = judge(&keys, false, &with_unreadable(needed));
            assert_eq!(verdict, WITHHELD.to_owned() + needed.name(), "{condition}");
        }
    }
}

#[test]
fn a_leak_still_fails_and_no_other_verdict_rests_on_a_misread_column() {
    let mut findings = with_unreadable(KernelPart::ProcessMemory);
    let verdict = |keys: &str, findings: &Findings| judge(keys, false, findings);
    assert_eq!(
        verdict("where = \"process = 'server'\"", &findings),
        "fail|found 8 bytes"
    );
    for keys in [
        "where = \"owner = 'kernel'\"",
        "expect = 'some'\nwhere = \"process = 'server'\"",
        "expect = 'some'\nwhere = \"process = 'other'\"",
        "allow = [{ where = \"process = 'server'\", reason = 'its own' }]",
        "view = 'releases'",
        "view = 'faults'\nwhere = \"secret IN (SELECT secret FROM residue WHERE pid)\"",
    ] {
        assert_eq!(
            verdict(keys, &findings),
            WITHHELD.to_owned() + "memory maps",
            "{keys}"
        );
    }
    findings.snapshots[1].rows.clear();
    assert!(judge("", true, &findings).starts_with(WITHHELD));
    for keys in ["", "allow = [{ where = 'pid = 1', reason = 'unused' }]"] {
        assert!(verdict(keys, &findings).starts_with("pass"), "{keys}");
    }
}

/// The agent has read the secret from its device and written it to a pipe, which has been closed.
fn delivered() -> Findings {
    let mut findings = traced("agent");
    findings.flows[0].medium = Medium::Agent;
    findings.flows[2].holder.region = Some(Region::Pipe);
    let holder = &mut left(&mut findings).holder;
    (holder.owner, holder.region) = (Some(Owner::Free), Some(Region::Pipe));
    holder.state = Some(State::Freed);
    findings
}

fn left(findings: &mut Findings) -> &mut Row {
    &mut findings.snapshots[1].rows[0]
}

#[test]
fn the_agents_pipe_counts_only_for_a_check_that_asks_about_it() {
    for keys in [
        "",
        "where = \"owner IN ('kernel', 'free')\"",
        "where = 'readable'",
    ] {
        let verdict = judge(keys, false, &delivered());
        assert!(
            verdict.starts_with("pass") && verdict.contains("left out 8 bytes in the pipe"),
            "{verdict}"
        );
    }
    for keys in [
        "where = \"region = 'pipe'\"",
        "where = \"owner = 'free'\"",
        "where = \"state != 'live'\"",
        "where = 'agent_pipe'",
        "where = \"caller = 'parse'\"",
        "kernel = 'debian'",
    ] {
        assert_eq!(
            judge(keys, false, &delivered()),
            "fail|found 8 bytes",
            "{keys}"
        );
    }
    assert_eq!(
        judge("expect = 'some'", false, &delivered()),
        "pass|found 8 bytes"
    );
}

#[test]
fn a_copy_that_anyone_else_has_made_or_holds_is_not_marked() {
    let changes: [fn(&mut Findings); 5] = [
        |it| it.flows[0].medium = Medium::Nic,
        |it| it.flows[2].holder.region = Some(Region::Socket),
        |it| left(it).flows.push(1),
        |it| left(it).holder.state = Some(State::Reused),
        |it| left(it).holder.region = Some(Region::Pages),
    ];
    for (index, change) in changes.iter().enumerate() {
        let mut findings = delivered();
        change(&mut findings);
        assert_eq!(judge("", false, &findings), "fail|found 8 bytes", "{index}");
    }
}

#[test]
fn the_callers_line_is_beside_that_of_the_copy_routine() {
    let site = TempStore::with_run(&traced("server"));
    let lines =
        site.select("SELECT source_line, caller_line FROM residue WHERE snapshot = 'after'");
    assert_eq!(lines, ["server.c:10|server.c:12"]);
}
