//! Call stacks that are hard to take.

use linger_support::{PASSWORD, Site, compile};

#[test]
fn a_stack_that_a_bad_return_address_has_cut_short_does_not_stand_for_later_ones() {
    let site = Site::new();
    compile("bad_return_address", &site.path("program"));
    let secret = format!("pw={}", PASSWORD);
    let exec = [
        "exec",
        "--secret",
        &secret,
        "--stdin",
        "{{pw}}",
        "./program",
    ];
    site.linger(&exec).expect(1);
    let stacks: Vec<String> = site.column(
        "SELECT stack FROM residue WHERE snapshot = 'exit' AND writer = 'copy' AND place = 'ram' ORDER BY vaddr",
    );
    assert_eq!(stacks[0], "copy");
    assert!(stacks[1].starts_with("copy < main"), "{stacks:?}");
}
