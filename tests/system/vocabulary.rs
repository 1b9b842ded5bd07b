//! Every TCG op and helper of QEMU has an entry in the taint engine's tables.

use linger_emulator::Vocabulary;
use linger_support::cache;
use linger_taint_engine::{helpers, opcodes};

#[test]
fn every_op_and_helper_has_an_entry() {
    let cache = cache(&[]);
    let mut all = Vocabulary::of(&linger_qemu::library(&cache).unwrap()).unwrap();
    assert!(all.opcodes.len() > 150 && all.helpers.len() > 500);

    // These made-up names show that the test would notice an op or a helper of a newer QEMU.
    all.opcodes.push("shuffle_i64".to_owned());
    all.helpers.push("gf2p8mulb_xmm".to_owned());
    all.opcodes.retain(|name| opcodes::entry(name).is_none());
    all.helpers.retain(|name| helpers::entry(name).is_none());
    assert_eq!(all.opcodes, ["shuffle_i64"]);
    assert_eq!(all.helpers, ["gf2p8mulb_xmm"]);
}
