//! Tests of the kernel `stock`. Their short forms run on Debian's kernel.

use linger_support::Site;

use crate::layers::assert_stamps_are_counted_placed_and_plotted;

#[test]
#[ignore = "compiles `stock`"]
fn apache_and_emacs_leave_residue() {
    let site = Site::new();
    site.linger(&["check", "apache-login", "emacs-su", "--kernel", "stock"])
        .expect(0);
    let left = "SELECT count(DISTINCT run) FROM residue WHERE snapshot = 'exited' AND readable";
    assert_eq!(site.value::<i64>(left), 2);
    site.assert_readable_bytes_are_accounted_for();
    assert!(site.bytes("source_line LIKE 'drivers/tty/n_tty.c:%'") > 0);
}

#[test]
#[ignore = "compiles `stock`"]
fn stamps_are_counted_placed_and_plotted() {
    assert_stamps_are_counted_placed_and_plotted("stock");
}
