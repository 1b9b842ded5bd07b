//! Drives a JVM that runs `programs/Work.java` for one slice of time on each request.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use linger_support::bench::Result;

#[derive(Default)]
pub struct Tally {
    pub units: f64,
    pub seconds: f64,
    pub allocated_bytes: f64,
    pub pauses_ms: Vec<f64>,
}

pub struct Worker {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
    pub tally: Tally,
}

impl Worker {
    pub fn start(mut java: Command, class: &str) -> Result<Self> {
        // The safepoint log is used, because the GC log stops timing before Serial calls the agent.
        java.args(["-Xlog:safepoint::none", "Work", class]);
        let mut process = java.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(process.stdout.take().expect("it is piped")).lines();
        Ok(Self {
            process,
            output,
            tally: Tally::default(),
        })
    }

    pub fn work(&mut self, milliseconds: u32) -> Result<()> {
        let input = self.process.stdin.as_mut().expect("it is piped");
        writeln!(input, "{milliseconds}")?;
        loop {
            let line = self.output.next().ok_or("the JVM ended")??;
            match Vec::from_iter(line.split(' '))[..] {
                ["done", units, nanoseconds, bytes] => {
                    self.tally.units += units.parse::<f64>()?;
                    self.tally.seconds += nanoseconds.parse::<f64>()? / 1e9;
                    self.tally.allocated_bytes += bytes.parse::<f64>()?;
                    return Ok(());
                }
                ["Safepoint", name, .., "Total:", nanoseconds, "ns"] => {
                    if name.contains("Collect") || name.contains("G1Pause") {
                        self.tally.pauses_ms.push(nanoseconds.parse::<f64>()? / 1e6);
                    }
                }
                _ => return Err(format!("the JVM said: {line}").into()),
            }
        }
    }

    pub fn finish(mut self) -> Result<Tally> {
        match self.process.wait()? {
            status if status.success() => Ok(self.tally),
            status => Err(format!("the JVM ended with {status}").into()),
        }
    }
}
