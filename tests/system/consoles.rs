//! The keyboard, the serial line and the screen.

use crate::guest::{Bench, whole};
use crate::support::PASSWORD;

#[test]
fn typed_tags_reach_a_program_and_the_screen() {
    let mut bench = Bench::new(&[]);
    bench.step("type = 'root<enter>', expect = '~#'");
    bench.step("type = 'echo $((6*7))z; head -n1 <gt>/run/typed<enter>', expect = '42z'");
    bench.step("type = '{{password}}<enter>', expect = '~#'");
    bench.snapshot("echoed");
    // This reads the screen's memory back.
    bench.run("grep -ao 'Zq7.\\{13\\}' /dev/vcs1 >/run/screen");
    bench.step(
        "type = 'tr -c x x <lt>/dev/zero | head -c 32768; echo $((6*7))y<enter>', expect = '42y'",
    );
    bench.snapshot("overwritten");

    bench.step("serial = \"root\\n\", expect = '~#'");
    bench.step("serial = \"echo $((6*7))z; head -n1 >/run/serial\\n\", expect = '42z'");
    bench.step("serial = \"{{password}}\\n\", expect = '~#'");
    let sources = ["typed", "screen", "serial"];
    for name in sources {
        bench.keep(name, &format!("/run/{name}"));
    }
    bench.snapshot("end");
    bench.play("");

    for name in sources {
        assert_eq!(bench.kept(name), whole(), "{name}");
    }
    let site = &bench.site;
    let cells: Vec<u8> = site.value(
        "SELECT content FROM residue WHERE snapshot = 'echoed' AND place = 'vga'
         AND encoding = 'vga' AND secret_bytes = 16 AND address BETWEEN 0xb8000 AND 0xbffff",
    );
    assert!(cells.into_iter().step_by(2).eq(PASSWORD.bytes()));
    assert_eq!(site.bytes("snapshot = 'overwritten' AND place = 'vga'"), 0);
    assert_eq!(site.losses(), [""; 0]);
}
