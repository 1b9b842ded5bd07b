//! Tests shreds: which code the compiler refuses, and which accesses to a pool fail in a guest.

mod compiler;
mod library;
mod programs;

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use linger_build_cache::Cache;
use linger_guest_images::layers::shreds;
use linger_support::{Answer, PASSWORD, ROOT, Site, cache, shred_examples};

static CACHE: LazyLock<Cache> = LazyLock::new(|| cache(&shred_examples::HOST_PACKAGES));
static COMPILER: LazyLock<PathBuf> = LazyLock::new(|| shreds::compiler(&CACHE).unwrap());

fn shred_cc(line: &str) -> Command {
    let mut command = Command::new(&*COMPILER);
    command.current_dir(format!("{ROOT}/tests/guest/shreds"));
    command.args(["-Wall", "-Werror"]).args(line.split(' '));
    command
}

#[test]
fn every_way_in_is_refused_with_shreds_and_reads_the_key_without() {
    let site = Site::new();
    site.linger(&["check", "shreds"]).expect(0);
    let holders = |condition: &str| -> i64 {
        site.value(&format!(
            "SELECT count(DISTINCT pid) FROM residue WHERE readable AND {condition}"
        ))
    };
    // Two of the twelve processes have crashed on purpose.
    assert_eq!(holders("snapshot = 'guarded' AND region = 's-pool'"), 10);
    // These processes have copied the key to memory that they share with the one that checks them.
    assert!(holders("process = 'plain' AND region = 'data'") >= 8);
    let chain = site.chain("process = 'copy-out' AND region = 'data'");
    assert!(
        chain.iter().any(|it| it.contains("copy-out s-pool")),
        "{chain:#?}"
    );
    assert_eq!(site.losses(), [""; 0]);
}

#[test]
fn the_manuals_example_compares_and_leaves_nothing() {
    let (site, page) = (Site::new(), include_str!("../../../docs/shreds.md"));
    let source = page.split_once("```c\n").unwrap().1.split("```").next();
    site.write("guess.c", source.unwrap());
    Answer::of(shred_cc("-O2 -o guess guess.c").current_dir(site.path(""))).expect(0);
    let line = format!(
        "exec --secret key={PASSWORD} --stdin {{{{key}}}} --allow region='s-pool' ./guess 0123456789abcdef"
    );
    let answer = site.linger(&Vec::from_iter(line.split(' '))).expect(0);
    answer.says("wrong");
}
