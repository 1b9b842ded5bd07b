//! Which findings an entry accepts, and which stay new or count as grown.

use super::*;

#[test]
fn addresses_lines_pids_and_copy_routines_do_not_matter() {
    let moved = changed(leaks(&["duplicate open_session main"]), |it| {
        (first_row(it).address, it.flows[1].address) = (0x9000, 0x9000);
        first_row(it).holder.pid = Some(99);
    });
    assert_eq!(
        judged(&scenario(CHECK), &leaks(&[SESSION]), &moved),
        "pass accepted"
    );
}

#[test]
fn no_other_leak_hides_behind_an_entry() {
    let one = || leaks(&[SESSION]);
    let with = |change: fn(&mut Row)| changed(one(), |it| change(first_row(it)));
    for (now, expected) in [
        (leaks(&[SESSION, AUDIT]), "fail accepted new"),
        (leaks(&[AUDIT]), "fail new"),
        (
            leaks(&["memcpy_key duplicate open_session main"]),
            "fail new",
        ),
        (leaks(&[SESSION, SESSION]), "fail grown"),
        (
            with(|it| it.holder.region = Some("stack".into())),
            "fail new",
        ),
        (
            with(|it| it.holder.process = Some("child".into())),
            "fail new",
        ),
        (with(|it| it.holder.state = Some(State::Freed)), "fail new"),
        (with(|it| it.encoding = Some("hex".into())), "fail new"),
        (with(|it| it.flows.clear()), "fail new"),
        // Two copies that touch are one row, and so are a copy and a part of another.
        (
            with(|it| (it.content, it.tags) = (it.content.repeat(2), it.tags.repeat(2))),
            "fail grown",
        ),
        (
            with(|it| (it.content, it.tags) = ([&it.content[..], b"Zq"].concat(), vec![15; 10])),
            "fail grown",
        ),
    ] {
        assert_eq!(
            judged(&scenario(CHECK), &one(), &now),
            expected,
            "{:?}",
            now.snapshots[1].rows
        );
    }
}

#[test]
fn other_bytes_of_the_secret_are_growth() {
    let half = |first: u32| {
        changed(leaks(&[SESSION]), |it| {
            let row = first_row(it);
            (row.positions, row.length) = ((first..first + 4).collect(), 4);
            row.content.truncate(4);
        })
    };
    assert_eq!(
        judged(&scenario(CHECK), &half(0), &half(0)),
        "pass accepted"
    );
    assert_eq!(judged(&scenario(CHECK), &half(0), &half(4)), "fail grown");
}

#[test]
fn a_row_is_divided_among_its_writers() {
    let joined = changed(leaks(&[AUDIT, SESSION]), |it| {
        it.snapshots[1].rows.pop();
        it.flows[2].address = 0x1008;
        let row = first_row(it);
        (row.content, row.tags) = (row.content.repeat(2), row.tags.repeat(2));
        (row.length, row.flows) = (16, vec![2, 1]);
    });
    let check = scenario(CHECK);
    assert_eq!(
        judged(&check, &leaks(&[SESSION, SESSION]), &joined),
        "fail accepted new"
    );
    assert_eq!(
        judged(&check, &leaks(&[SESSION, AUDIT]), &joined),
        "pass accepted"
    );
}

#[test]
fn another_caller_of_free_is_new() {
    let other = changed(released("server"), |it| {
        it.stacks[2] = stack("free give_up main")
    });
    let twice = changed(released("server"), |it| {
        it.releases.push(it.releases[0].clone())
    });
    let check = scenario(RELEASES);
    assert_eq!(
        judged(&check, &released("server"), &released("server")),
        "pass accepted"
    );
    assert_eq!(judged(&check, &released("server"), &other), "fail new");
    assert_eq!(judged(&check, &released("server"), &twice), "fail grown");

    let freed_by = |functions: &str, state| {
        changed(leaks(&[SESSION]), |it| {
            it.stacks.push(stack(functions));
            (it.flows[1].freed_by, first_row(it).holder.state) = (Some(1), Some(state));
        })
    };
    let (check, accepted) = (scenario(CHECK), freed_by("free logout main", State::Freed));
    assert_eq!(
        judged(
            &check,
            &accepted,
            &freed_by("free logout main", State::Reused)
        ),
        "pass accepted"
    );
    assert_eq!(
        judged(
            &check,
            &accepted,
            &freed_by("free give_up main", State::Freed)
        ),
        "fail new"
    );
}

#[test]
fn a_strict_check_sees_what_lies_beside_an_accepted_copy_in_a_release() {
    let more = changed(released("server"), |it| {
        let row = in_program(compared(noise(0x1020, 4), TwinFinding::Differs));
        it.releases[0].rows.push(row);
    });
    let mut check = scenario(RELEASES);
    assert_eq!(judged(&check, &released("server"), &more), "pass accepted");
    check.checks[0].is_strict = true;
    assert_eq!(
        judged(&check, &released("server"), &more),
        "fail accepted new"
    );
}

#[test]
fn children_add_up_and_a_copy_that_two_snapshots_see_counts_once() {
    let mut check = scenario(CHECK);
    check.checks.push(check.checks[0].clone());
    check.checks[1].at = "after#2".into();
    let again = |mut findings: Findings, row: usize| {
        let mut second = findings.snapshots[1].clone();
        (second.name, second.rows) = ("after#2".into(), vec![second.rows[row].clone()]);
        findings.snapshots[1].rows.truncate(1);
        findings.snapshots.push(second);
        findings
    };
    let [same, other] = [0, 1].map(|row| again(leaks(&[SESSION, SESSION]), row));
    let baseline = update("", &scenario(CHECK), &leaks(&[SESSION])).text;
    for (findings, verdict) in [(same, "pass"), (other, "fail")] {
        let site = play(&baseline, new_run(&check, &findings), false).site;
        assert_eq!(site.select("SELECT verdict FROM checks"), [verdict; 2]);
    }
}

#[test]
fn a_page_that_a_child_has_left_needs_no_entry_of_its_own() {
    let mut check = scenario(CHECK);
    check.checks[0].is_of_program = true;
    check.checks.push(check.checks[0].clone());
    check.checks[1].at = "child-exit".into();
    // The child has the first copy. At the end, the pages of the copies in `left` are free but intact.
    let run = |left: &[usize]| {
        changed(leaks(&[SESSION, SESSION]), |it| {
            let rows = it.snapshots[1].rows.clone();
            (it.snapshots[0].name, it.snapshots[0].rows) =
                ("child-exit".into(), rows[..1].to_vec());
            it.snapshots[1].rows = left.iter().map(|&at| rows[at].clone()).collect();
            (it.snapshots[1].rows.iter_mut()).for_each(|row| row.holder.owner = Some(Owner::Free));
        })
    };
    assert_eq!(update("", &check, &run(&[0])).entries, 1);
    assert_eq!(judged(&check, &run(&[]), &run(&[0])), "pass pass accepted");
    assert_eq!(
        judged(&check, &run(&[0]), &run(&[1])),
        "fail pass accepted new"
    );
}

#[test]
fn an_entry_is_for_one_scenario_kernel_and_snapshot() {
    let (check, findings) = (scenario(CHECK), leaks(&[SESSION]));
    let text = update("", &check, &findings).text;
    for (own, other) in [
        ("\"demo\"", "\"demo2\""),
        ("\"debian\"", "\"stock\""),
        ("\"after\"", "\"before\""),
    ] {
        let site = play(&text.replace(own, other), new_run(&check, &findings), false).site;
        assert_eq!(site.select("SELECT verdict FROM checks"), ["fail"], "{own}");
    }
    let mut of_cargo = check.clone();
    of_cargo.name = "demo-0123456789abcdef".into();
    assert_eq!(Scope::of(&of_cargo), Scope::of(&check));
}

#[test]
fn accepting_every_finding_does_not_lift_a_doubt() {
    let (check, of_releases) = (scenario(CHECK), scenario(RELEASES));
    let selective = scenario("checks = [{ at = 'after', expect = 'none', where = 'pid = 7' }]");
    let with_loss = |findings: Findings, kind: String| {
        changed(findings, |it| it.losses.push(Loss { kind, count: 1 }))
    };
    let ownerless = changed(leaks(&[SESSION]), |it| {
        let mut row = copy(0x7000, None);
        row.holder.owner = Some(Owner::Unknown);
        it.snapshots[1].rows.push(row);
    });
    let misread = format!(
        "cannot read the kernel's {}: wrong",
        linger_records::KernelPart::CallStacks.name()
    );
    for (scenario, findings, failure) in [
        (&check, leaks(&[SESSION]), Some("the guest hung".to_owned())),
        (
            &check,
            changed(leaks(&[SESSION]), |it| {
                it.snapshots[1].rows.push(untracked(0x7000))
            }),
            None,
        ),
        (&check, with_loss(leaks(&[SESSION]), misread), None),
        (&selective, ownerless, None),
        (
            &of_releases,
            with_loss(released("server"), ReleaseKind::Free.loss("came late")),
            None,
        ),
    ] {
        let run = NewRun {
            failure,
            ..new_run(scenario, &findings)
        };
        let played = play("", run, true);
        assert_eq!(
            played.site.select("SELECT verdict FROM checks"),
            ["no-verdict"]
        );
        assert!(played.review.is_none());
    }
}

#[test]
fn a_check_that_expects_some_is_left_alone() {
    let both =
        scenario("checks = [{ at = 'after', expect = 'some' }, { at = 'after', expect = 'none' }]");
    assert_eq!(
        judged(&both, &leaks(&[SESSION]), &leaks(&[SESSION])),
        "pass pass accepted"
    );
    assert!(
        !play("", new_run(&both, &leaks(&[])), true)
            .review
            .unwrap()
            .has_passed
    );
}
