//! Whatever QEMU can put in a block has an entry in the engine's tables.

use std::sync::Arc;

use linger_build_cache::Cache;
use linger_emulator::Vocabulary;
use linger_support::need_host_packages;
use linger_taint_engine::{helpers, opcodes};

#[test]
fn every_op_and_helper_has_an_entry() {
    need_host_packages(&[]);
    let cache = Cache::open(Arc::new(|_| {})).unwrap();
    let mut all = Vocabulary::of(&linger_qemu::library(&cache).unwrap()).unwrap();
    assert!(all.opcodes.len() > 150 && all.helpers.len() > 500);

    // These stand for what a new QEMU may bring.
    all.opcodes.push("shuffle_i64".to_owned());
    all.helpers.push("gf2p8mulb_xmm".to_owned());
    all.opcodes.retain(|name| opcodes::entry(name).is_none());
    all.helpers.retain(|name| helpers::entry(name).is_none());
    assert_eq!(all.opcodes, ["shuffle_i64"]);
    assert_eq!(all.helpers, ["gf2p8mulb_xmm"]);
}
