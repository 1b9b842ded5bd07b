//! The store's file: its locks, its migration, and damage to it.

use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::{fs, thread};

use linger_queries::{Error, Masks, Store, check_can_save, merge, save};
use linger_support::made_up::*;
use rusqlite::Connection;
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

const FORMAT_6: &[u8] = include_bytes!("../../tests/cli/released/format-6.db");

fn old_store() -> TempStore {
    let site = TempStore::empty();
    fs::write(&site.store, FORMAT_6).unwrap();
    site
}

fn is_untouched(site: &TempStore) -> bool {
    fs::read(&site.store).unwrap() == FORMAT_6 && site.file_count() == 1
}

fn format_of_file(site: &TempStore) -> i32 {
    let connection = Connection::open(&site.store).unwrap();
    (connection.pragma_query_value(None, "user_version", |row| row.get(0))).unwrap()
}

/// Whether the kernel lists a write lock on the store.
fn is_locked(site: &TempStore) -> bool {
    let inode = format!(":{} ", site.store.metadata().unwrap().ino());
    // Each open file lists its own locks. Lines of /proc/locks can go missing while others change.
    let files = fs::read_dir("/proc/self/fdinfo").unwrap().flatten();
    let text = String::from_iter(files.filter_map(|it| fs::read_to_string(it.path()).ok()));
    (text.lines()).any(|it| it.starts_with("lock:") && it.contains("WRITE") && it.contains(&inode))
}

#[test]
fn looking_at_a_store_keeps_the_lock_of_a_transaction_in_the_same_process() {
    let site = TempStore::with_run(&traced("server"));
    let writer = Connection::open(&site.store).unwrap();
    assert!(!is_locked(&site));
    (writer.execute_batch("BEGIN IMMEDIATE; UPDATE _residue SET length = 0")).unwrap();
    assert!(is_locked(&site));
    drop(Store::open(&site.store).unwrap());
    assert!(is_locked(&site), "reading dropped the lock");
    check_can_save(&site.store, Some("new")).unwrap();
    assert!(is_locked(&site), "checking dropped the lock");
    merge(&TempStore::empty().store, std::slice::from_ref(&site.store)).unwrap();
    assert!(is_locked(&site), "merging dropped the lock");
}

#[test]
fn reading_or_merging_an_old_store_does_not_change_it() {
    let (old, new) = (old_store(), TempStore::with_run(&released("server")));
    let sql =
        "SELECT count(*), sum(recoverable = readable), count(material), count(twins) FROM residue";
    let rows = old.select("SELECT count(*) FROM residue").remove(0);
    assert_eq!(old.select(sql), [format!("{rows}|{rows}|0|0")]);
    check_can_save(&old.store, Some("new")).unwrap();
    let merged = merge(&new.store, std::slice::from_ref(&old.store)).unwrap();
    assert!(is_untouched(&old));
    assert_eq!(
        new.select("SELECT records_releases, count(*) FROM runs GROUP BY 1"),
        [format!("0|{}", merged.len()), "1|1".into()]
    );
    assert_eq!(
        new.select(&format!("{sql} WHERE run != 'demo-1'")),
        old.select(sql)
    );
}

#[test]
fn an_old_store_opens_without_the_right_to_write() {
    for (file_mode, folder_mode) in [(0o400, 0o700), (0o600, 0o500), (0o400, 0o500)] {
        let site = old_store();
        let set_mode = |path: &std::path::Path, mode| {
            fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        };
        set_mode(&site.store, file_mode);
        set_mode(site.folder.path(), folder_mode);
        let read = || {
            // Root may write anywhere, so this thread gives up that right.
            let mut own = capabilities(None).unwrap();
            own.effective.remove(CapabilitySet::DAC_OVERRIDE);
            set_capabilities(None, own).unwrap();
            assert!(check_can_save(&site.store, None).is_err());
            site.select("SELECT count(*) FROM releases")
        };
        assert_eq!(
            thread::scope(|scope| scope.spawn(read).join()).unwrap(),
            ["0"]
        );
        set_mode(site.folder.path(), 0o700);
        assert!(is_untouched(&site));
    }
}

#[test]
fn runs_at_once_migrate_an_old_store_once_while_others_read_it() {
    let site = old_store();
    let sql = "SELECT count(*), sum(length) FROM residue WHERE run NOT LIKE 'demo-%'";
    let (before, scenario, findings) = (site.select(sql), scenario(""), released("server"));
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| site.save(&new_run(&scenario, &findings)));
            scope.spawn(|| assert_eq!(site.select(sql), before));
        }
    });
    assert_eq!((format_of_file(&site), site.select(sql)), (7, before));
    assert_eq!(site.select("SELECT count(*) FROM releases"), ["3"]);
    let schema = "SELECT sql FROM sqlite_schema WHERE type = 'view' ORDER BY name";
    assert_eq!(
        site.select(schema),
        TempStore::with_run(&findings).select(schema)
    );
}

#[test]
fn a_migration_that_fails_changes_nothing() {
    let site = old_store();
    let obstacle = "CREATE TABLE _check_releases (a)";
    Connection::open(&site.store)
        .unwrap()
        .execute_batch(obstacle)
        .unwrap();
    let before = fs::read(&site.store).unwrap();
    assert!(save(&site.store, &new_run(&scenario(""), &traced("a"))).is_err());
    assert!(fs::read(&site.store).unwrap() == before);
}

#[test]
fn a_damaged_store_is_named() {
    let named = |site: &TempStore, error: Error| {
        let start = format!("the store {} is damaged: ", site.store.display());
        assert!(error.to_string().starts_with(&start), "{error}");
    };
    let findings = traced("server");
    for site in [TempStore::with_run(&findings), old_store()] {
        let file = fs::File::options().write(true).open(&site.store).unwrap();
        file.set_len(5000).unwrap();
        named(
            &site,
            Store::open(&site.store)
                .and_then(|it| it.run(None))
                .unwrap_err(),
        );
        named(&site, check_can_save(&site.store, None).unwrap_err());
        named(
            &site,
            save(&site.store, &new_run(&scenario(""), &findings)).unwrap_err(),
        );
    }

    // Damage to one table shows only when that table is read.
    let site = TempStore::with_run(&findings);
    let sql = "SELECT (rootpage - 1) * 4096 FROM sqlite_schema WHERE name = '_residue'";
    let offset = site.select(sql)[0].parse().unwrap();
    let file = fs::File::options().write(true).open(&site.store).unwrap();
    file.write_all_at(&[0xff; 4096], offset).unwrap();
    let store = Store::open(&site.store).unwrap();
    let (run, masks) = (store.run(None).unwrap(), Masks::default());
    named(
        &site,
        store
            .summaries(&run, Some("after"), None, &masks)
            .unwrap_err(),
    );
    let report = linger_queries::Report {
        runs: &[run],
        missing: &[],
        compares: false,
        reveal: false,
        cure: |_, _, _| None,
    };
    named(&site, store.report(&report).unwrap_err());
    named(
        &site,
        store.query("SELECT * FROM residue", None).unwrap_err(),
    );
    let other = TempStore::empty();
    named(
        &site,
        merge(&other.store, std::slice::from_ref(&site.store))
            .err()
            .unwrap(),
    );
}
