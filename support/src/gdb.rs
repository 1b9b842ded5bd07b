//! Runs the real gdb through `linger debug`, and drgn on a core.

use std::process::Command;

use crate::{Answer, Site, need_host_packages};

const SEPARATOR: &str = "-- next command --";

impl Site {
    /// Runs `linger debug`. Gives what gdb prints for each command, with single spaces between words.
    #[track_caller]
    pub fn debug(&self, arguments: &[&str], commands: &[&str]) -> Vec<String> {
        need_host_packages(&["gdb"]);
        let mut linger = self.command(&[&["debug"], arguments, &["--", "-nx", "-batch"]].concat());
        let separator = format!("echo {SEPARATOR}\\n");
        for command in commands.iter().chain(&["echo"]) {
            linger.args(["-ex", &separator, "-ex", command]);
        }
        // One file for both streams keeps each error with its command.
        let log = std::fs::File::create(self.path("gdb.log")).unwrap();
        let status = linger.stdout(log.try_clone().unwrap()).stderr(log).status();
        let text =
            String::from_utf8_lossy(&std::fs::read(self.path("gdb.log")).unwrap()).into_owned();
        assert!(status.unwrap().success(), "{text}");
        let outputs = text
            .split(SEPARATOR)
            .skip(1)
            .map(|it| Vec::from_iter(it.split_whitespace()).join(" "));
        outputs.take(commands.len()).collect()
    }

    /// Like [`Self::debug`], and asserts that each command prints all of the phrases beside it, in order.
    #[track_caller]
    pub fn assert_gdb_says(&self, arguments: &[&str], script: &[(&str, &[&str])]) {
        let outputs = self.debug(arguments, &Vec::from_iter(script.iter().map(|it| it.0)));
        for (index, (command, phrases)) in script.iter().enumerate() {
            let output = &outputs[index];
            let mut rest = &output[..];
            for phrase in *phrases {
                let after = rest.split_once(phrase).map(|it| it.1);
                rest = after.unwrap_or_else(|| {
                    panic!("command {index}, `{command}`: no {phrase:?} in {output}")
                });
            }
        }
    }

    /// Runs `linger dump`, and then the command that it has printed, with `more` after it.
    #[track_caller]
    pub fn dump_and_open(&self, arguments: &[&str], more: &str) -> Answer {
        let dumped = self.linger(&[&["dump"], arguments].concat()).expect(0);
        let command = format!("{} {more}", dumped.stdout.lines().last().unwrap());
        Answer::of(
            Command::new("sh")
                .args(["-c", &command])
                .current_dir(self.path("")),
        )
        .expect(0)
    }
}
