//! Checks Debian's own programs. A search through `ptrace` confirms what linger finds in each.

use std::fs;

use linger_support::{PASSWORD, Site, compile};

/// The end of `demo:PASSWORD` in base64, since `free` overwrites the start of a block.
const IN_BASE64: &str = "SzJ4VzlwTG00UnRZ";

/// `copies` counts the whole copies that the program leaves: first plain, then in base64.
/// `in_children` counts the readable bytes that its children left.
fn leaves(name: &str, copies: [i64; 2], in_children: i64) {
    leaves_with(name, copies, in_children, &[]);
}

/// `material` lists the kinds that the program leaves, each with its place.
fn leaves_with(name: &str, copies: [i64; 2], in_children: i64, material: &[&str]) {
    let site = Site::new();
    let path = format!("{}/examples/debian/{name}.toml", env!("CARGO_MANIFEST_DIR"));
    site.linger(&["check", &path])
        .expect((copies != [0, 0] || in_children > 0 || !material.is_empty()).into());
    let kinds: Vec<String> = site.column(
        "SELECT DISTINCT concat_ws(' ', material, place) FROM residue
         WHERE in_program AND snapshot != 'after' AND material IS NOT NULL ORDER BY 1",
    );
    assert_eq!(kinds, material);
    assert_eq!(
        site.bytes("snapshot LIKE 'child-exit%' AND readable"),
        in_children
    );
    let texts = [PASSWORD, IN_BASE64];
    let found = texts.map(|text| {
        site.value::<i64>(&format!(
            "SELECT count(*) FROM residue WHERE snapshot = 'exit' AND in_program AND owner = 'process'
             AND place = 'ram' AND instr(content, CAST('{text}' AS BLOB))"
        ))
    });
    assert_eq!(found, copies);

    compile("search_at_exit", &site.path("search"));
    let searcher = format!(
        "exec = [\"./search\", \"{}\", ",
        texts
            .map(|it| String::from_iter(it.chars().rev()))
            .join(",")
    );
    let scenario = fs::read_to_string(path).unwrap();
    let lines = scenario.lines().filter(|line| !line.starts_with("expect"));
    let expect = format!(
        "expect = 'copies: {} {}.'\ncheck = false\n{searcher}",
        copies[0], copies[1]
    );
    site.write(
        "search.toml",
        Vec::from_iter(lines)
            .join("\n")
            .replace("exec = [", &expect),
    );
    site.linger(&["run", "search.toml"]).expect(0);
}

#[test]
fn curl_leaves_its_authorization_header_on_the_heap() {
    leaves("curl", [0, 2], 0);
}

#[test]
fn openssl_leaves_only_a_register() {
    leaves_with("openssl", [0, 0], 0, &["hmac-state register"]);
}

#[test]
#[ignore = "slow; `openssl_leaves_only_a_register` is its short form"]
fn gpg_leaves_nothing() {
    leaves("gpg", [0, 0], 0);
}

#[test]
#[ignore = "slow; `openssl_leaves_only_a_register` is its short form"]
fn ssh_add_leaves_nothing() {
    leaves("ssh-add", [0, 0], 0);
}

#[test]
#[ignore = "slow; `openssl_leaves_only_a_register` is its short form"]
fn sudos_helper_leaves_one_character() {
    leaves("sudo", [0, 0], 1);
}
