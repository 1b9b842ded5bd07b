//! Calls the witness in `witness/`, which is written in Python and shares no code with linger.

use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;

use linger_support::{ROOT, Site, need_host_packages};

use crate::catalogue::{Driver, Operation, run};
use crate::play::Play;

/// A witness for one operation with one key.
pub struct Witness {
    pub operation: Operation,
    site: Site,
}

#[derive(Debug)]
pub struct Find {
    /// What was found, or which key finder found it.
    pub name: String,
    pub range: Range<u64>,
    /// The name of the mapping or of the registers.
    pub place: String,
}

impl Witness {
    /// Makes the key, which depends only on the operation and the seed.
    pub fn new(operation: Operation, seed: u32) -> Self {
        need_host_packages(&["python3-cryptography", "python3-argon2"]);
        let witness = Self {
            operation,
            site: Site::new(),
        };
        let key = File::create(witness.key()).unwrap();
        run(witness.command("key").arg(seed.to_string()).stdout(key));
        witness
    }

    pub fn key(&self) -> PathBuf {
        self.site.path("key")
    }

    /// Runs the driver on the host, and searches its memory and registers as it exits.
    pub fn search_natively(&self, driver: &Driver, mode: &str) -> Vec<Find> {
        let program = driver.on_host.iter().map(|it| it.as_os_str());
        self.ask(
            "native",
            program.chain([self.operation.name, mode].map(OsStr::new)),
        )
    }

    pub fn check_output(&self, play: &Play) {
        self.ask("output", [play.output.as_ref()]);
    }

    pub fn search_ram(&self, play: &Play) -> Vec<Find> {
        self.ask("ram", [play.output.as_ref(), play.ram().as_ref()])
    }

    /// What `aeskeyfind` or `rsakeyfind` finds of the operation's keys.
    pub fn run_key_finder(&self, play: &Play) -> Vec<Find> {
        need_host_packages(&["aeskeyfind", "rsakeyfind"]);
        self.ask("finders", [play.output.as_ref(), play.ram().as_ref()])
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(format!("{ROOT}/tests/libraries/witness/witness.py"));
        command.args([name, self.operation.name, self.operation.key_form]);
        command
    }

    fn ask<'a>(&self, name: &str, arguments: impl IntoIterator<Item = &'a OsStr>) -> Vec<Find> {
        let parse = |line: &str| {
            let [name, address, size, place] = Vec::from_iter(line.split('\t'))[..] else {
                panic!("the witness printed {line:?}");
            };
            let [address, size] = [address, size].map(|it| it.parse::<u64>().unwrap());
            Find {
                name: name.into(),
                range: address..address + size,
                place: place.into(),
            }
        };
        run(self.command(name).arg(self.key()).args(arguments))
            .lines()
            .map(parse)
            .collect()
    }
}
