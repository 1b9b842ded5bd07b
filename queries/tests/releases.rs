//! What the views say about releases, twins and relocated copies.

use linger_queries::merge;
use linger_records::{Row, TwinFinding};
use linger_scenario_format::View;
use linger_support::made_up::*;

#[test]
fn a_release_names_the_line_that_freed_and_the_code_that_wrote() {
    let site = TempStore::with_run(&released("server"));
    let columns = "run, guest_ns, kind, secret, secret_bytes, owner, region, flow_id, freed_by, freer, \
                   source_line, cleared_ns, in_program, caller";
    assert_eq!(
        site.select(&format!("SELECT {columns} FROM releases")),
        [
            "demo-1|3500000|free|pw|8|process|heap|2|free < logout < main|logout|server.c:11|4000000|1|receive"
        ]
    );
    assert_eq!(site.select("SELECT records_releases FROM runs"), ["1"]);
}

#[test]
fn a_release_sums_up_its_recoverable_rows() {
    let piece = |address, positions: &[u32]| Row {
        length: positions.len() as u64,
        positions: positions.to_vec(),
        ..copy(address, None)
    };
    let mut findings = released("server");
    findings.releases[0].rows = vec![
        piece(0, &[0, 1]),
        piece(16, &[1, 2, 3]),
        piece(16, &[1, 2, 3]),
        noise(32, 100),
        compared(copy(200, None), TwinFinding::Same),
    ];
    let sql = "SELECT address, length, secret_bytes, positions FROM releases";
    assert_eq!(
        TempStore::with_run(&findings).select(sql),
        ["16|5|4|[0,1,2,3]"]
    );
    findings.releases[0].rows.drain(..3);
    assert_eq!(TempStore::with_run(&findings).select(sql), [""; 0]);
}

#[test]
fn a_condition_on_residue_compiles_on_releases() {
    let sql = "SELECT name FROM pragma_table_info('residue')
               EXCEPT SELECT name FROM pragma_table_info('releases')";
    assert_eq!(TempStore::with_run(&traced("a")).select(sql), ["snapshot"]);
}

#[test]
fn rows_that_twins_excuse_expose_nothing() {
    let piece = Row {
        positions: vec![2, 3],
        ..copy(100, None)
    };
    let mut material = noise(200, 176);
    material.assessment.material = Some("aes-round-keys".into());
    let chance = compared(copy(0, None), TwinFinding::Chance);
    let site = TempStore::with_run(&findings(vec![], vec![piece, chance, material]));
    assert_eq!(
        site.select("SELECT readable, recoverable, twins, material FROM residue"),
        [
            "1|1|NULL|NULL",
            "1|0|chance|NULL",
            "0|1|NULL|aes-round-keys"
        ]
    );
    let sql = "SELECT secret_bytes, positions FROM exposure WHERE snapshot = 'after'";
    assert_eq!(site.select(sql), ["2|[2,3]"]);
}

#[test]
fn blame_looks_through_relocations_and_through_no_other_copy() {
    let sql =
        "SELECT flow_id, writer, caller, stack, freed_by FROM residue WHERE snapshot = 'after'";
    let mut findings = relocated("server");
    let site = TempStore::with_run(&findings);
    assert_eq!(
        site.select(sql),
        ["5|memcpy|parse|memcpy < strdup < parse < main|free < logout < main"]
    );
    assert_eq!(
        site.select("SELECT writer, relocation FROM flows WHERE id = 5"),
        ["copy_page|1"]
    );
    site.save(&new_run(&scenario(""), &traced("server")));
    let changes = "SELECT DISTINCT change FROM changes";
    assert_eq!(site.select(changes), ["unchanged"]);

    findings.flows[4].is_relocation = false;
    assert_eq!(
        TempStore::with_run(&findings).select(sql),
        ["5|copy_page|wp_page_copy|copy_page < wp_page_copy < count < main|NULL"]
    );
}

#[test]
fn later_and_merged_runs_keep_their_own_releases() {
    let mut scenario = scenario("checks = [{ at = 'after', expect = 'none' }]");
    scenario.checks[0].view = View::Releases;
    let (site, other) = (TempStore::empty(), TempStore::with_run(&relocated("moved")));
    for (store, process) in [(&site, "a"), (&other, "b"), (&other, "c")] {
        store.save(&new_run(&scenario, &released(process)));
    }
    merge(&site.store, std::slice::from_ref(&other.store)).unwrap();
    let sql = "SELECT x.process, f.process, x.freer FROM check_releases AS c
               JOIN releases AS x ON x.id = c.release_id AND x.run = c.run
               JOIN flows AS f ON f.id = x.flow_id ORDER BY 1";
    assert_eq!(site.select(sql), ["a|a|logout", "b|b|logout", "c|c|logout"]);
    let sql = "SELECT caller FROM residue WHERE process = 'moved' AND snapshot = 'after'";
    assert_eq!(site.select(sql), ["parse"]);
}
