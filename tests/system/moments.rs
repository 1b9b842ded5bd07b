//! Snapshots that wait for an instruction, and the registers that they catch.

use linger_support::rig::{Rig, clean, own, tags, whole};
use linger_support::{PASSWORD, Site};

#[test]
fn snapshots_are_taken_at_their_instruction() {
    let mut rig = Rig::new(&["fill_registers"]);
    // The call copies the name into the kernel, and then wakes the tasks that poll `hostname_poll`.
    rig.step("snapshot = 'return', on_return = '__x64_sys_sethostname'");
    rig.step("snapshot = 'access', on_access = 'hostname_poll'");
    rig.step("snapshot = 'call', on_call = '__x64_sys_sethostname'");
    rig.run("hostname {{password}}");
    rig.step("snapshot = 'trap', on_call = 'asm_exc_int3'");
    rig.filter("nothing", "fill_registers");
    rig.play("");

    let site = &rig.site;
    let order: Vec<String> =
        site.column("SELECT min(name) FROM snapshots GROUP BY instructions ORDER BY instructions");
    assert_eq!(order, ["call", "access", "return", "trap"]);
    let copies = |name| {
        site.whole_copies(
            PASSWORD.as_bytes(),
            &format!("snapshot = '{name}' AND place = 'ram'"),
        )
    };
    assert!(0 < copies("call") && copies("call") < copies("access"));

    for (register, expected) in [
        ("r12", own(0..8)),
        ("r13", own(8..16)),
        ("mm2", own(4..12)),
        ("mm7", own(3..13)),
        ("ymm5", whole()),
        ("ymm14", [clean(16), whole()].concat()),
        ("ymm6", clean(0)),
    ] {
        let rows = format!("snapshot = 'trap' AND place = 'register' AND region = '{register}'");
        assert_eq!(
            tags(site, &format!("{rows} AND form = 'plain'"), 0),
            expected,
            "{register}"
        );
    }
}

#[test]
fn a_symbol_that_cannot_be_awaited_is_named() {
    for (key, complaint) in [
        ("on_call = 'no_such_function'", "no symbol no_such_function"),
        ("on_access = 'runqueues'", "runqueues is a per-CPU variable"),
    ] {
        let scenario = format!(
            "steps = [{{ snapshot = 'a', {key} }}, {{ run = 'cat', stdin = '{{{{s}}}}' }}]\nsecrets.s = '{PASSWORD}'"
        );
        let answer = Site::new().play(&scenario, &[]).expect(2);
        assert!(answer.stderr.contains(complaint), "{}", answer.stderr);
    }
}
