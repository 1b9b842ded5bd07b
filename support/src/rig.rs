//! Runs commands in a guest, and reads back the exact tags of their output.
//!
//! Each output is written to a named slot at a fixed address of the scratch disk, where a snapshot
//! finds it.

use std::ops::Range;

use linger_taint_engine::tag;

use crate::{PASSWORD, Site, compile};

/// The slots start above the end of every other disk, so an address alone identifies a slot.
const FIRST_SLOT: u64 = 32 << 30;
const SLOT_BYTES: u64 = 1 << 20;

/// One shadow byte for each guest byte.
pub type Tags = Vec<u8>;

/// The tags of unchanged copies of the secret's bytes at `positions`.
pub fn own(positions: impl IntoIterator<Item = usize>) -> Tags {
    positions.into_iter().map(tag::of_position).collect()
}

pub fn clean(length: usize) -> Tags {
    vec![0; length]
}

/// The tags of one whole copy of the password.
pub fn whole() -> Tags {
    own(0..PASSWORD.len())
}

/// Builds a scenario step by step, and plays it in both tracking modes.
pub struct Rig {
    pub site: Site,
    steps: Vec<String>,
    slots: Vec<String>,
}

impl Rig {
    /// The guest gets each of `programs`, compiled from `tests/guest`.
    pub fn new(programs: &[&str]) -> Self {
        let site = Site::in_both_modes();
        site.write("files/usr/bin/keep", include_str!("../../tests/guest/keep"));
        for name in programs {
            compile(name, &site.path("files/usr/bin").join(name));
        }
        Self {
            site,
            steps: Vec::new(),
            slots: Vec::new(),
        }
    }

    /// Adds a step. `keys` is the text between the braces of its TOML table.
    pub fn step(&mut self, keys: &str) {
        self.steps.push(format!("{{ {keys} }},\n"));
    }

    pub fn run(&mut self, command: &str) {
        self.step(&format!("run = {command:?}"));
    }

    pub fn snapshot(&mut self, name: &str) {
        self.step(&format!("snapshot = {name:?}"));
    }

    /// Runs `command` with the password as its input, and puts its output in the slot `name`.
    pub fn filter(&mut self, name: &str, command: &str) {
        let command = format!(
            "({command}) >/run/output && {} </run/output",
            self.new_slot(name)
        );
        self.step(&format!("run = {command:?}, stdin = '{{{{password}}}}'"));
    }

    /// Puts a file of the guest in the slot `name`.
    pub fn keep(&mut self, name: &str, path: &str) {
        let command = format!("{} <{path}", self.new_slot(name));
        self.run(&command);
    }

    /// Sends the output of `command` out of the guest over TCP, for [`Self::fetched`].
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

    /// Adds a slot, and returns the guest's command that copies its input there.
    fn new_slot(&mut self, name: &str) -> String {
        self.slots.push(name.to_owned());
        format!("keep {}", self.slot(name).start)
    }

    fn slot(&self, name: &str) -> Range<u64> {
        let index = self.slots.iter().position(|slot| slot == name).unwrap();
        let start = FIRST_SLOT + index as u64 * SLOT_BYTES;
        start..start + SLOT_BYTES
    }

    /// The scenario's text. It ends inside the `[guest]` table, and `rest` is appended.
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

    /// An SQL condition that selects the rows of a slot at the snapshot `end`.
    pub fn in_slot(&self, name: &str) -> String {
        let Range { start, end } = self.slot(name);
        format!("snapshot = 'end' AND place = 'disk' AND address BETWEEN {start} AND {end} - 1")
    }

    /// The tags in a slot, up to the last tainted byte.
    pub fn kept(&self, name: &str) -> Tags {
        tags(&self.site, &self.in_slot(name), self.slot(name).start)
    }
}

/// The tags of the rows that `condition` selects, from the address `start` to the last tainted byte.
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

/// Removes the clean bytes at the end.
pub fn trimmed(mut tags: Tags) -> Tags {
    tags.truncate(
        tags.iter()
            .rposition(|&tag| tag != 0)
            .map_or(0, |last| last + 1),
    );
    tags
}
