//! The built-in scenario `apache-login`.

use crate::support::{PASSWORD, Site};

#[test]
fn the_whole_password_lies_in_the_ring_and_in_ram() {
    let site = Site::new();
    site.linger(&["run", "apache-login"]).expect(0);
    for place in ["nic", "ram"] {
        let condition = format!("snapshot = 'served' AND place = '{place}'");
        assert!(site.whole_copies(PASSWORD.as_bytes(), &condition) > 0);
    }
    assert_eq!(site.bytes("NOT tracked"), 0);
    assert!(site.bytes("snapshot = 'served'") < 16 * 1024);
}
