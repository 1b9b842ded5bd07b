//! Files, in the page cache and on the root disk.

use linger_introspection::SavedMachine;

use super::{describe, first_holders, marked};
use crate::machines::{IN_PROGRAM, IN_SYSTEM_CALL, fact};

fn on_disk(machine: &SavedMachine, name: &str) -> String {
    let offset = fact(&format!("{name} on disk"));
    describe(&first_holders(machine.survey().root_disk_holders(offset..offset + 1))[0])
}

#[test]
fn a_cached_page_has_its_path_and_offset() {
    marked(
        "tmpfs",
        &["file page-cache live /dev/shm/kept offset 5000; tmpfs"],
    );
    marked("kept", &["file page-cache live /root/kept offset 5000"]);
    marked(
        "unlinked",
        &["file page-cache live /root/unlinked offset 5000; deleted"],
    );
}

#[test]
fn a_disk_block_belongs_to_the_file_that_fibmap_names() {
    for (name, expected) in [
        ("kept", "file file live /root/kept offset 5000"),
        ("unlinked", "file file live offset 5000; deleted"),
        (
            "truncated",
            "file file freed /root/truncated offset 5000; past the end of the file",
        ),
    ] {
        assert_eq!(on_disk(&IN_PROGRAM, name), expected);
    }
}

#[test]
fn a_removal_counts_before_the_kernel_has_written_it_to_disk() {
    let before = on_disk(&IN_SYSTEM_CALL, "removed");
    assert_eq!(before, "file file live /root/removed offset 5000");
    assert_eq!(on_disk(&IN_PROGRAM, "removed"), "free free freed");
    assert!(IN_SYSTEM_CALL.survey().has_file("/root/removed"));
    assert!(!IN_PROGRAM.survey().has_file("/root/removed"));
}

#[test]
fn a_file_is_read_with_its_holes_unless_it_is_too_large() {
    let survey = IN_PROGRAM.survey();
    let contents = [&[0; 5000][..], b"<<kept>>"].concat();
    assert_eq!(survey.read_file("/root/kept", 5008), Some(contents));
    assert_eq!(survey.read_file("/root/kept", 5007), None);
    assert_eq!(survey.read_file("/root", 1 << 20), None);
}

#[test]
fn a_file_that_the_guest_never_opened_is_read_from_the_image() {
    let program = IN_PROGRAM
        .survey()
        .read_file("/usr/bin/tac", 1 << 20)
        .unwrap();
    assert!(object::File::parse(&program[..]).is_ok());
}
