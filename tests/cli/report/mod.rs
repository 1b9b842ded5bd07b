//! `linger report`.

mod browser;
mod in_browser;
mod runs;
mod verdicts;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn the_report_is_private_and_masked_unless_told_to_reveal() {
    let site = TempStore::with_run(&traced(SECRET));
    let path = site.folder.path().join("a.html");
    for (arguments, is_shown) in [(&[][..], false), (&["--reveal"], true)] {
        printed(&site, &[&["report", "-o", "a.html"], arguments].concat());
        let page = fs::read_to_string(&path).unwrap();
        assert_eq!(page.contains(SECRET), is_shown);
        assert_eq!(page.contains("5a 71 37 76"), is_shown);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}
