//! Tags cross the keyboard, the serial line and the screen.

use linger_support::PASSWORD;
use linger_support::rig::{Rig, whole};

#[test]
fn typed_tags_reach_a_program_and_the_screen() {
    let mut rig = Rig::new(&[]);
    rig.step("type = 'root<enter>', expect = '~#'");
    rig.step("type = 'echo $((6*7))z; head -n1 <gt>/run/typed<enter>', expect = '42z'");
    rig.step("type = '{{password}}<enter>', expect = '~#'");
    rig.snapshot("echoed");
    // This reads the screen's memory back.
    rig.run("grep -ao 'Zq7.\\{13\\}' /dev/vcs1 >/run/screen");
    rig.step(
        "type = 'tr -c x x <lt>/dev/zero | head -c 32768; echo $((6*7))y<enter>', expect = '42y'",
    );
    rig.snapshot("overwritten");

    rig.step("serial = \"root\\n\", expect = '~#'");
    rig.step("serial = \"echo $((6*7))z; head -n1 >/run/serial\\n\", expect = '42z'");
    rig.step("serial = \"{{password}}\\n\", expect = '~#'");
    let sources = ["typed", "screen", "serial"];
    for name in sources {
        rig.keep(name, &format!("/run/{name}"));
    }
    rig.snapshot("end");
    rig.play("");

    for name in sources {
        assert_eq!(rig.kept(name), whole(), "{name}");
    }
    let site = &rig.site;
    let cells: Vec<u8> = site.value(
        "SELECT content FROM residue WHERE snapshot = 'echoed' AND place = 'vga'
         AND encoding = 'vga' AND secret_bytes = 16 AND address BETWEEN 0xb8000 AND 0xbffff",
    );
    assert!(cells.into_iter().step_by(2).eq(PASSWORD.bytes()));
    assert_eq!(site.bytes("snapshot = 'overwritten' AND place = 'vga'"), 0);
    assert_eq!(site.losses(), [""; 0]);
}
