//! What goes into a store comes out of its views, and nothing harms the file.

use std::os::unix::fs::PermissionsExt;
use std::{fs, thread};

use linger_queries::{Error, Masks, NewRun, RunName, Store, Value, check_can_save, save};
use linger_records::{Direction, Loss, Owner, Packet, State};
use linger_support::made_up::*;
use pcap_file::pcap::PcapReader;
use rusqlite::Connection;

fn mode(path: impl AsRef<std::path::Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn the_views_show_what_was_saved() {
    let mut row = copy(5 << 32, Some("perl"));
    row.holder.owner = Some(Owner::Process);
    row.holder.state = Some(State::DeadStack);
    row.holder.vaddr = Some(0xffff_8880_0000_0010);
    row.positions = vec![1, 2, 5];
    let mut findings = findings(vec![row], vec![noise(0, 4096)]);
    let loss = |count| Loss {
        kind: "helper".into(),
        count,
    };
    findings.losses = vec![loss(2), loss(3)];
    let site = TempStore::with_run(&findings);

    let columns = "run, snapshot, address, readable, secret_bytes, positions, owner, state, vaddr";
    assert_eq!(
        site.select(&format!(
            "SELECT {columns}, writer FROM residue ORDER BY id"
        )),
        [
            "demo-1|before|21474836480|1|3|[1,2,5]|process|dead-stack|ffff888000000010|NULL",
            "demo-1|after|0|0|0|[]|NULL|NULL|NULL|NULL",
        ]
    );
    assert_eq!(
        site.select("SELECT * FROM exposure ORDER BY snapshot"),
        ["demo-1|after|pw|0|8|[]|1", "demo-1|before|pw|3|8|[1,2,5]|1"]
    );
    assert_eq!(site.select("SELECT * FROM losses"), ["demo-1|helper|5"]);
    assert_eq!(site.select("SELECT status, kernel FROM runs"), ["0|debian"]);
    assert_eq!(
        site.select("SELECT name FROM snapshots WHERE seq = 2"),
        ["after"]
    );
    assert_eq!(
        site.select("SELECT sum(value) FROM residue, json_each(positions)"),
        ["8"]
    );
    assert_eq!(
        site.select("SELECT count(*) FROM pragma_table_info('losses')"),
        ["3"]
    );
}

#[test]
fn a_state_that_linger_does_not_know_is_an_error_and_not_a_guess() {
    let site = TempStore::with_run(&findings(vec![], vec![copy(0, None)]));
    let summaries_with = |state: &str| {
        let writer = Connection::open(&site.store).unwrap();
        writer
            .execute("UPDATE _residue SET state = ?1", [state])
            .unwrap();
        let store = Store::open(&site.store).unwrap();
        store.summaries(
            &store.run(None).unwrap(),
            Some("after"),
            None,
            &Masks::default(),
        )
    };
    let summaries = summaries_with("dead-stack").unwrap();
    assert_eq!(summaries[0].groups[0].key.state, Some(State::DeadStack));
    let error = summaries_with("undead").unwrap_err().to_string();
    assert!(error.contains("`undead` is not a known state"), "{error}");
}

#[test]
fn packets_come_back_as_pcap() {
    let mut findings = findings(vec![], vec![]);
    findings.packets = vec![Packet {
        guest_ns: 1_000_000_007,
        direction: Direction::Out,
        content: vec![1, 2, 3],
        tainted: vec![false, true, true],
    }];
    let site = TempStore::with_run(&findings);
    let sql = "SELECT direction, length, tainted_bytes, hex(tainted) FROM packets";
    assert_eq!(site.select(sql), ["out|3|2|000101"]);

    let store = Store::open(&site.store).unwrap();
    let file = store.pcap(&store.run(None).unwrap()).unwrap();
    let mut reader = PcapReader::new(&file[..]).unwrap();
    let packet = reader.next_packet().unwrap().unwrap();
    assert_eq!(packet.timestamp().as_nanos(), 1_000_000_007);
    assert_eq!(packet.data(), [1, 2, 3]);
}

#[test]
fn the_file_is_private_and_holds_no_secret_of_its_own() {
    let site = TempStore::with_run(&findings(vec![], vec![]));
    assert_eq!(mode(&site.store), 0o600);
    let bytes = fs::read(&site.store).unwrap();
    assert!(
        !bytes
            .windows(SECRET.len())
            .any(|part| part == SECRET.as_bytes())
    );

    let touched = TempStore::empty();
    fs::write(&touched.store, "").unwrap();
    touched.save(&new_run(&scenario(""), &findings(vec![], vec![])));
    assert_eq!(mode(&touched.store), 0o600);
}

#[test]
fn looking_creates_nothing() {
    let site = TempStore::empty();
    check_can_save(&site.store, Some("a")).unwrap();
    assert!(matches!(Store::open(&site.store), Err(Error::NoStore(_))));
    assert!(check_can_save(&site.folder.path().join("no/such.db"), None).is_err());
    assert!(check_can_save(site.folder.path(), None).is_err());
    assert_eq!(site.file_count(), 0);
}

#[test]
fn other_files_are_refused_and_left_untouched() {
    let findings = findings(vec![], vec![]);
    let (text, foreign, newer) = (
        TempStore::empty(),
        TempStore::empty(),
        TempStore::with_run(&findings),
    );
    fs::write(&text.store, "notes").unwrap();
    let execute = |site: &TempStore, sql| Connection::open(&site.store).unwrap().execute_batch(sql);
    execute(&foreign, "PRAGMA journal_mode = wal; CREATE TABLE t (a)").unwrap();
    execute(&newer, "PRAGMA user_version = 99").unwrap();

    for (site, words) in [
        (text, "not a linger"),
        (foreign, "not a linger"),
        (newer, "format 99"),
    ] {
        let before = (fs::read(&site.store).unwrap(), mode(&site.store));
        for error in [
            Store::open(&site.store).err().unwrap(),
            check_can_save(&site.store, None).unwrap_err(),
            save(&site.store, &new_run(&scenario(""), &findings)).unwrap_err(),
        ] {
            assert!(
                error.is_bad_input() && error.to_string().contains(words),
                "{error}"
            );
        }
        assert_eq!((fs::read(&site.store).unwrap(), mode(&site.store)), before);
        assert_eq!(site.file_count(), 1);
    }
}

#[test]
fn a_run_that_cannot_be_stored_leaves_no_part_of_itself() {
    let site = TempStore::with_run(&findings(vec![copy(0, None)], vec![]));
    let unstorable = findings(vec![copy(0, None)], vec![copy(u64::MAX, None)]);
    assert!(save(&site.store, &new_run(&scenario(""), &unstorable)).is_err());
    assert_eq!(site.select("SELECT count(*) FROM runs"), ["1"]);
    assert_eq!(site.select("SELECT count(*) FROM residue"), ["1"]);
}

#[test]
fn a_reader_recovers_a_store_whose_writer_was_killed() {
    let site = TempStore::with_run(&findings(vec![copy(0, None); 2000], vec![]));
    let writer = Connection::open(&site.store).unwrap();
    let spill = "PRAGMA cache_size = 1; BEGIN; UPDATE _residue SET length = 0";
    writer.execute_batch(spill).unwrap();
    assert_eq!(mode(site.store.with_extension("db-journal")), 0o600);

    // Copies of both files, taken halfway, are what a kill would leave.
    let wreck = TempStore::empty();
    for extension in ["db", "db-journal"] {
        let of = |site: &TempStore| site.store.with_extension(extension);
        fs::copy(of(&site), of(&wreck)).unwrap();
    }
    assert_eq!(wreck.select("SELECT sum(length) FROM residue"), ["16000"]);
}

#[test]
fn runs_at_once_all_get_in_under_names_of_their_own() {
    let site = TempStore::empty();
    let (scenario, findings) = (scenario(""), findings(vec![copy(0, None); 100], vec![]));
    thread::scope(|scope| {
        for name in [None, None, Some("same"), Some("same")] {
            let run = NewRun {
                name: name.map_or(RunName::Numbered("demo"), RunName::Exactly),
                ..new_run(&scenario, &findings)
            };
            let site = &site;
            scope.spawn(move || site.save(&run));
        }
    });
    assert_eq!(
        site.select("SELECT run, count(*) FROM residue GROUP BY run ORDER BY run"),
        ["demo-1|100", "demo-2|100", "same|100", "same-2|100"]
    );
    assert!(matches!(
        check_can_save(&site.store, Some("same")),
        Err(Error::NameTaken(_))
    ));
}

#[test]
fn a_query_cannot_write() {
    let site = TempStore::with_run(&findings(vec![copy(0, None)], vec![]));
    let before = fs::read(&site.store).unwrap();
    let other = site.folder.path().join("other.db");
    for sql in [
        "DELETE FROM _residue",
        "DELETE FROM _residue RETURNING id",
        "DROP VIEW residue",
        "CREATE TEMP TABLE t (a)",
        "PRAGMA user_version = 7",
        "PRAGMA journal_mode = wal",
        "PRAGMA query_only = 0",
        "BEGIN EXCLUSIVE",
        "VACUUM",
        &format!("VACUUM INTO '{}'", other.display()),
        &format!("ATTACH '{}' AS other", other.display()),
        "SELECT 1; SELECT 2",
        "SELECT ?",
        r#"SELECT "lenght" FROM residue"#,
        "-- nothing",
    ] {
        for only_run in [None, Some("demo-1")] {
            let error = Store::open(&site.store).unwrap().query(sql, only_run);
            assert!(matches!(error, Err(Error::BadSql(_))), "{sql}: {error:?}");
        }
    }
    assert_eq!(fs::read(&site.store).unwrap(), before);
    assert_eq!(site.file_count(), 1);
}

#[test]
fn a_query_can_be_narrowed_to_one_run() {
    let site = TempStore::empty();
    let (scenario, findings) = (scenario(""), findings(vec![copy(0, None)], vec![]));
    for name in [Some("it's {view}"), None] {
        site.save(&NewRun {
            name: name.map_or(RunName::Numbered("demo"), RunName::Exactly),
            ..new_run(&scenario, &findings)
        });
    }
    let sql = "SELECT count(*), :run FROM residue, runs";
    assert_eq!(site.select(sql), ["4|demo-1"]);
    let narrowed = Store::open(&site.store)
        .unwrap()
        .query(sql, Some("it's {view}"));
    let expected = [[Value::Integer(1), Value::Text("it's {view}".into())]];
    assert_eq!(narrowed.unwrap().rows, expected);
}

#[test]
fn one_snapshot_needs_no_scan() {
    let site = TempStore::with_run(&findings(vec![], vec![]));
    for condition in [
        "run = 'a' AND snapshot = 'b'",
        "run = 'a' AND snapshot = 'b' AND secret = 'c' ORDER BY id",
        "run = 'a' AND tracked = 0 ORDER BY id",
        "snapshot = 'b'",
    ] {
        let sql = format!("EXPLAIN QUERY PLAN SELECT * FROM residue WHERE {condition}");
        let plan = site.select(&sql).join("\n");
        assert!(
            plan.contains("SEARCH x") && !plan.contains("SCAN"),
            "{plan}"
        );
    }
}

#[test]
fn the_documentation_names_every_column() {
    let documentation = include_str!("../../docs/sql.md");
    let site = TempStore::with_run(&findings(vec![], vec![]));
    for view in site.select("SELECT name FROM sqlite_schema WHERE type = 'view'") {
        let described_as = view.trim_start_matches("strict_");
        assert!(documentation.contains(&format!("## `{view}`")), "{view}");
        let section = documentation
            .split(&format!("## `{described_as}`"))
            .nth(1)
            .unwrap();
        let section = section.split("\n## ").next().unwrap();
        for column in site.select(&format!("SELECT name FROM pragma_table_info('{view}')")) {
            assert!(section.contains(&format!("`{column}`")), "{view}.{column}");
        }
    }
}
