//! The work in QEMU as people run it, with no `-icount`, driven through its serial console.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use linger_emulator::Hardware;
use linger_scenario_format::Scenario;
use linger_scenario_format::script::Action;

use crate::Result;

struct Console {
    qemu: Child,
    output: BufReader<ChildStdout>,
}

impl Console {
    fn wait_for(&mut self, text: &str) -> Result<()> {
        let (mut seen, last) = (Vec::new(), text.as_bytes()[text.len() - 1]);
        while !seen.ends_with(text.as_bytes()) {
            if self.output.read_until(last, &mut seen)? == 0 {
                return Err(format!("QEMU ended before it printed {text:?}").into());
            }
        }
        Ok(())
    }

    fn send(&mut self, line: &str) -> Result<()> {
        Ok(writeln!(
            self.qemu.stdin.as_mut().expect("it is piped"),
            "{line}"
        )?)
    }

    fn run(&mut self, command: &str) -> Result<Duration> {
        let start = Instant::now();
        // The echo of the command must not pass for its end.
        self.send(&format!(
            "{{ {command}\n}} && echo done''-well || busybox reboot -f"
        ))?;
        self.wait_for("done-well")?;
        Ok(start.elapsed())
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let _ = self.qemu.kill();
        let _ = self.qemu.wait();
    }
}

/// The host's time for each `run` step. Files must be text, and standard input free of `'`.
pub fn time(qemu: &Path, hardware: &Hardware, scenario: &Scenario) -> Result<Vec<Duration>> {
    let mut drive = OsString::from("format=raw,snapshot=on,file=");
    drive.push(&hardware.root_disk);
    let mut qemu = Command::new(qemu)
        .args(hardware.qemu_arguments())
        .args(["-serial", "stdio", "-drive"])
        .arg(drive)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let output = BufReader::new(qemu.stdout.take().expect("it is piped"));
    let mut console = Console { qemu, output };
    console.wait_for("login: ")?;
    console.send("root")?;
    console.wait_for("~# ")?;
    for file in &scenario.guest.files {
        let text = str::from_utf8(&file.contents)?;
        console.run(&format!("cat >{} <<'END'\n{text}END", file.path.display()))?;
    }
    let mut times = Vec::new();
    for step in &scenario.script.steps {
        if let Action::Run { command, stdin, .. } = &step.action {
            let (command, stdin) = (
                str::from_utf8(&command.bytes)?,
                str::from_utf8(&stdin.bytes)?,
            );
            times.push(console.run(&format!("printf %s '{stdin}' | {{ {command}; }}"))?);
        }
    }
    Ok(times)
}
