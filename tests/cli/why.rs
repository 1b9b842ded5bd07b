//! `linger why`.

use serde_json::json;

use crate::support::*;

#[test]
fn why_prints_each_hop_from_the_source_on() {
    let site = TempStore::with_run(&traced("server"));
    assert_eq!(
        printed(&site, &["why", "2"]),
        "\
Row 2 of run demo-1, at snapshot after
     holds   bytes 0-7 of pw, plain
     in      server, 8 bytes at 0x2000
     route   NIC > server[7] heap

  1. NIC, 8 bytes at 0x4c00: bytes 0-7
     by      the device ne2000, where the secret entered
     time    0.001000 s; still there when the run ended

  2. server[7] heap, 8 bytes at 0x1000: bytes 0-7
     by      receive (server.c:10), in server[7]
     code    mov qword ptr [rdi], rax  at 0x401000 in /bin/server, server.c:10
     stack   receive < main
     time    0.002000 s; overwritten 2.0 ms later

  3. server[7] heap, 8 bytes at 0x2000: bytes 0-7
     by      memcpy under parse (server.c:12), in server[7]
     code    mov qword ptr [rdi], rax  at 0x401000 in /bin/server, server.c:10
     stack   memcpy < strdup < parse < main
     time    0.003000 s; still there when the run ended
"
    );

    let hops = parse(&printed(&site, &["why", "2", "--format", "json"]));
    let callers = hops.as_array().unwrap().iter().map(|hop| &hop["caller"]);
    assert!(callers.eq(&[json!("ne2000"), json!("receive"), json!("parse")]));

    let of_flow = printed(&site, &["why", "--flow", "2"]);
    assert!(of_flow.contains("receive") && !of_flow.contains("parse"));
    assert_bad_input(linger(&site, &["why", "3"]), "3");
}

#[test]
fn why_masks_secrets_unless_told_to_reveal_them() {
    let site = TempStore::with_run(&traced(SECRET));
    for format in ["table", "json", "csv"] {
        let arguments = ["why", "2", "--format", format, "--reveal"];
        assert!(!printed(&site, &arguments[..4]).contains(SECRET));
        assert!(printed(&site, &arguments).contains(SECRET));
    }
}
