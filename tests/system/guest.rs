//! Puts the programs of `tests/guest` in a guest, and reads back the tags of what they made.

use std::ops::Range;
use std::path::Path;
use std::process::Command;

use linger_taint_engine::tag;

use crate::support::{PASSWORD, Site};

/// The scratch disk's shelves start above the end of every other disk, so an address names one.
const FIRST_SHELF: u64 = 32 << 30;
const SHELF_BYTES: u64 = 1 << 20;

/// One shadow byte for each guest byte.
pub type Tags = Vec<u8>;

/// The bytes of the secret at `positions`, each as itself.
pub fn own(positions: impl IntoIterator<Item = usize>) -> Tags {
    positions.into_iter().map(tag::of_position).collect()
}

pub fn clean(length: usize) -> Tags {
    vec![0; length]
}

pub fn whole() -> Tags {
    own(0..PASSWORD.len())
}

/// A scenario whose guest has test programs, and shelves on a scratch disk for their output.
pub struct Bench {
    pub site: Site,
    steps: Vec<String>,
    shelves: Vec<String>,
}

impl Bench {
    pub fn new(programs: &[&str]) -> Self {
        let site = Site::new();
        site.write("files/usr/bin/keep", include_str!("../guest/keep"));
        for name in programs {
            compile(name, &site.path("files/usr/bin").join(name));
        }
        Self {
            site,
            steps: Vec::new(),
            shelves: Vec::new(),
        }
    }

    /// `keys` are the inside of a step's table.
    pub fn step(&mut self, keys: &str) {
        self.steps.push(format!("{{ {keys} }},\n"));
    }

    pub fn run(&mut self, command: &str) {
        self.step(&format!("run = {command:?}"));
    }

    pub fn snapshot(&mut self, name: &str) {
        self.step(&format!("snapshot = {name:?}"));
    }

    /// Runs `command` with the password as its input, and puts its output on the shelf `name`.
    pub fn filter(&mut self, name: &str, command: &str) {
        let command = format!(
            "({command}) >/run/output && {} </run/output",
            self.new_shelf(name)
        );
        self.step(&format!("run = {command:?}, stdin = '{{{{password}}}}'"));
    }

    /// Puts a file of the guest on the shelf `name`.
    pub fn keep(&mut self, name: &str, path: &str) {
        let command = format!("{} <{path}", self.new_shelf(name));
        self.run(&command);
    }

    /// Brings what `command` prints out of the guest, for [`Self::fetched`].
    pub fn fetch(&mut self, command: &str) {
        self.run(&format!(
            "({command}; echo THE END) >/run/fetched; nc -l -p 9 -e cat /run/fetched >/dev/null 2>&1 & sleep 1"
        ));
        self.step("send = '', port = 9, expect = 'THE END'");
    }

    pub fn fetched(&self) -> String {
        let frames: Vec<Vec<u8>> = self.site.column(
            "SELECT content FROM packets WHERE direction = 'out'
             AND substr(content, 35, 2) = x'0009' ORDER BY seq",
        );
        let payloads = frames.iter().map(|frame| &frame[tcp_payload(frame)]);
        String::from_utf8(payloads.collect::<Vec<_>>().concat()).unwrap()
    }

    /// The command that fills it.
    fn new_shelf(&mut self, name: &str) -> String {
        self.shelves.push(name.to_owned());
        format!("keep {}", self.shelf(name).start)
    }

    fn shelf(&self, name: &str) -> Range<u64> {
        let index = self.shelves.iter().position(|shelf| shelf == name).unwrap();
        let start = FIRST_SHELF + index as u64 * SHELF_BYTES;
        start..start + SHELF_BYTES
    }

    /// `rest` follows the keys of `[guest]` that every bench has.
    pub fn scenario(&self, rest: &str) -> String {
        let steps = self.steps.concat();
        format!(
            "steps = [\n{steps}]\nsecrets.password = {PASSWORD:?}\n\
             [guest]\nfiles = 'files'\nscratch_disk_mib = 65536\n{rest}"
        )
    }

    #[track_caller]
    pub fn play(&self, rest: &str) {
        self.site.play(&self.scenario(rest), &[]).expect(0);
    }

    /// Picks the rows of a shelf at the snapshot `end`.
    pub fn on_shelf(&self, name: &str) -> String {
        let Range { start, end } = self.shelf(name);
        format!("snapshot = 'end' AND place = 'disk' AND address BETWEEN {start} AND {end} - 1")
    }

    /// The tags on a shelf, up to the last tainted byte.
    pub fn kept(&self, name: &str) -> Tags {
        tags(&self.site, &self.on_shelf(name), self.shelf(name).start)
    }
}

/// The tags of the rows that `condition` picks, from the address `start` to the last tainted byte.
pub fn tags(site: &Site, condition: &str, start: u64) -> Tags {
    let store = site.store();
    let sql = format!(
        "SELECT address, length, tags FROM residue WHERE {condition} AND address >= {start}"
    );
    let mut statement = store.prepare(&sql).unwrap();
    let mut all = Tags::new();
    for row in statement.query_map([], |row| row.try_into()).unwrap() {
        let (address, length, tags): (u64, usize, Tags) = row.unwrap();
        assert_eq!(tags.len(), length, "the store has cut the row short");
        let at = (address - start) as usize;
        all.resize(all.len().max(at + length), 0);
        all[at..at + length].copy_from_slice(&tags);
    }
    trimmed(all)
}

pub fn tcp_payload(frame: &[u8]) -> Range<usize> {
    let end = 14 + usize::from(u16::from_be_bytes([frame[16], frame[17]]));
    34 + 4 * usize::from(frame[46] >> 4)..end
}

/// Without the clean bytes at the end.
pub fn trimmed(mut tags: Tags) -> Tags {
    tags.truncate(
        tags.iter()
            .rposition(|&tag| tag != 0)
            .map_or(0, |last| last + 1),
    );
    tags
}

pub fn compile(name: &str, program: &Path) {
    std::fs::create_dir_all(program.parent().unwrap()).unwrap();
    let mut gcc = Command::new("gcc");
    gcc.args(["-O1", "-g", "-Wall", "-Werror", "-o"])
        .arg(program);
    if name.ends_with("32_bit") {
        gcc.args([
            "-m32",
            "-static",
            "-nostdlib",
            "-ffreestanding",
            "-fno-pie",
            "-fno-stack-protector",
        ]);
    }
    gcc.arg(concat!("-I", env!("CARGO_MANIFEST_DIR"), "/client"));
    gcc.arg(format!(
        "{}/tests/guest/{name}.c",
        env!("CARGO_MANIFEST_DIR")
    ));
    assert!(gcc.status().unwrap().success(), "{gcc:?}");
}
