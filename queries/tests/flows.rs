//! Flows and their stacks come out of the views as they went in.

use linger_queries::save;
use linger_records::Flow;
use linger_support::made_up::*;

#[test]
fn a_row_has_the_writer_of_its_latest_flow() {
    let site = TempStore::with_run(&traced("sh"));
    let columns = "writer, caller, source_line, stack, instruction, written_ns, overwritten_ns";
    assert_eq!(
        site.select(&format!("SELECT {columns} FROM residue ORDER BY id")),
        [
            "receive|receive|server.c:10|receive < main|mov qword ptr [rdi], rax|2000000|4000000",
            "memcpy|parse|server.c:10|memcpy < strdup < parse < main|mov qword ptr [rdi], rax|3000000|NULL",
        ]
    );
    assert_eq!(
        site.select("SELECT lifetime_ns, readable FROM flow_lifetimes ORDER BY flow_id"),
        ["8000000|NULL", "2000000|1", "6000000|1"]
    );
}

#[test]
fn the_positions_of_a_long_secret_come_out_one_by_one() {
    let mut findings = traced("sh");
    findings.flows[1].positions = vec![100..200, 5000..5002];
    findings.flows[2].positions.clear();
    findings.flows[2].has_unknown_positions = true;
    let site = TempStore::with_run(&findings);
    let long = format!("{:?}", Vec::from_iter((100..200).chain(5000..5002))).replace(' ', "");
    assert_eq!(
        site.select("SELECT positions, secret_bytes, unknown_positions FROM flows ORDER BY id"),
        ["[0,1,2,3,4,5,6,7]|8|0", &format!("{long}|102|0"), "[]|0|1"]
    );
    let stored = site.select("SELECT length(positions) < 60 FROM _flows WHERE id = 2");
    assert_eq!(stored, ["1"]);
}

#[test]
fn a_row_is_overwritten_when_all_of_its_flows_are() {
    let mut findings = traced("sh");
    findings.flows.push(Flow {
        overwritten_ns: Some(3_500_000),
        ..store_by("sh", 0, 0, 0x1004)
    });
    findings.snapshots[0].rows[0].flows = vec![3, 1];
    findings.snapshots[1].rows[0].flows = vec![3, 2];
    let site = TempStore::with_run(&findings);
    assert_eq!(
        site.select("SELECT flow_id, overwritten_ns FROM residue ORDER BY id"),
        ["4|4000000", "4|NULL"]
    );
    assert_eq!(
        site.select("SELECT residue_id, flow_id FROM residue_flows ORDER BY 1, 2"),
        ["1|2", "1|4", "2|3", "2|4"]
    );
}

#[test]
fn a_second_run_keeps_its_own_parents_and_stacks() {
    let site = TempStore::with_run(&traced("sh"));
    let mut second = traced("perl");
    second.stacks[0] = stack("read_line main");
    site.save(&new_run(&scenario(""), &second));
    assert_eq!(
        site.select("SELECT id, parent, medium, caller, task, pc FROM flows WHERE run = :run"),
        [
            "4|NULL|nic|ne2000|NULL|NULL",
            "5|4|ram|read_line|perl|0000000000401000",
            "6|5|ram|parse|perl|0000000000401000"
        ]
    );
    let sql = "SELECT depth, function, file, line FROM frames JOIN residue USING (run, flow_id)
               WHERE run = :run AND snapshot = 'before' ORDER BY depth";
    assert_eq!(
        site.select(sql),
        ["0|read_line|server.c|10", "1|main|server.c|11"]
    );
}

#[test]
fn flows_that_do_not_fit_together_are_refused() {
    let (mut looped, mut no_stack, mut no_flow) = (traced("sh"), traced("sh"), traced("sh"));
    looped.flows[1].parent = Some(2);
    no_stack.stacks.pop();
    no_flow.flows.pop();
    for findings in [looped, no_stack, no_flow] {
        let saved = save(
            &TempStore::empty().store,
            &new_run(&scenario(""), &findings),
        );
        assert!(saved.unwrap_err().to_string().contains("constraint"));
    }
}
