//! Follows taint through a JVM in a guest, and checks the names of the regions that it reaches.

use linger_support::{Answer, PASSWORD, Site, compile};

use crate::native::HOST;

/// An `exec` command for the same guest as `jvm-tls`, so that the two share a root disk and a boot.
fn exec_line(rest: &str) -> String {
    format!(
        "exec --package openjdk-21-jre-headless --package openssl --memory-mib 640 \
         --secret pw={PASSWORD} --stdin {{{{pw}}}} {rest}"
    )
}

fn spaces_line(site: &Site, collector: &str, options: &str) -> String {
    std::fs::copy(HOST.classes.join("Spaces.class"), site.path("class")).unwrap();
    // Only C2 compiles, and the program waits for it.
    exec_line(&format!(
        "--copy class:/root/Spaces.class {options} -- java -XX:+Use{collector}GC -Xms32m -Xmx32m \
         -Xmn4m -XX:TLABSize=512k -XX:-ResizeTLAB -Xbatch -XX:-TieredCompilation -XX:+PrintCompilation -cp /root Spaces"
    ))
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// Each kind of whole copy that the program ends with, as "region state encoding".
fn kinds(site: &Site) -> Vec<String> {
    site.column(
        "SELECT DISTINCT concat_ws(' ', region, state, encoding) FROM residue
         WHERE snapshot = 'exit' AND in_program AND readable AND secret_bytes = 16 ORDER BY 1",
    )
}

#[track_caller]
fn assert_kinds(site: &Site, expected: &[&str]) {
    let kinds = kinds(site);
    let has = |kind: &&str| kinds.iter().any(|it| it == kind);
    assert!(expected.iter().all(has), "{kinds:#?}");
    assert_eq!(site.losses(), [""; 0]);
}

#[test]
fn taint_survives_the_jit_compact_strings_and_the_serial_collector() {
    let site = Site::in_both_modes();
    let answer = site.linger(&words(&spaces_line(&site, "Serial", "")));
    answer.expect(1).says("b Spaces::flip (");
    assert_kinds(
        &site,
        &[
            "eden live",
            "eden freed",
            "eden reused",
            "survivor live utf-16",
            "old live",
            "native live",
            "native freed",
        ],
    );
    let tenured = "snapshot = 'exit' AND region = 'old' AND state = 'live'";
    assert_eq!(site.whole_copies(PASSWORD.as_bytes(), tenured), 1);
    site.assert_chain(
        tenured,
        &["agent", "Spaces.flip", "ContiguousSpace::compact"],
    );
    // The interpreter and its stubs would not have stored `flip`'s result so.
    let compiled: Vec<String> = site.column(
        "SELECT instruction FROM flows WHERE stack LIKE 'Spaces.flip < Spaces.main < %' AND region != 'stack' ORDER BY id",
    );
    assert!(compiled[0].starts_with("vmovdqu"), "{compiled:?}");
    let interpreted = "SELECT count(*) FROM flows WHERE stack LIKE '%< java.io.FileInputStream.read < Spaces.main <%'";
    assert_ne!(site.value::<i64>(interpreted), 0);
}

#[test]
fn g1s_regions_are_named_and_the_layers_leave_only_what_lives() {
    let live = [
        "g1:eden live",
        "g1:humongous live",
        "g1:old live",
        "g1:survivor live utf-16",
        "native live",
    ];
    let play = |options| {
        let site = Site::new();
        let line = spaces_line(&site, "G1", options);
        let answer = Answer::of(&mut site.command(&words(&line))).expect(1);
        (site, answer)
    };
    let (site, answer) = play("");
    answer.says("`--layer jvm` loads an agent");
    assert_kinds(&site, &live);
    assert_kinds(&site, &["g1:free freed", "native freed"]);

    let (site, _) = play("--layer jvm --layer heap");
    assert_eq!(kinds(&site), live);
}

/// G1 returns memory to the kernel by unmapping a part of a huge page.
#[test]
fn the_unmapped_part_of_a_huge_page_was_given_back_by_its_program() {
    let site = Site::in_both_modes();
    compile("unmap_part_of_huge_page", &site.path("program"));
    site.linger(&words(&exec_line("./program"))).expect(1);
    let halves: Vec<String> = site.column(
        "SELECT concat_ws(' ', owner, process, state, address % (2 << 20)) FROM residue
         WHERE snapshot = 'exit' AND in_program AND region = 'anon' ORDER BY vaddr",
    );
    assert_eq!(
        halves,
        ["process program live 0", "free program freed 1048576"]
    );
}
