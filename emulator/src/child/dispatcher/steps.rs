//! Reports when each step begins and ends, what it writes, and what the kernel logs meanwhile.

use linger_introspection::{KernelLog, LogEntry};
use linger_player::Said;

use super::play::Play;
use crate::child::machine::Ram;
use crate::job::{Event, Stream};
use crate::protocol::Report;

/// Of each stream of a step, this much of the start is kept, and this much of the end.
const HEAD_BYTES: usize = 256 << 10;
const TAIL_BYTES: usize = 64 << 10;
/// Once a play has reported this much, each further step keeps only a short end.
const PLAY_BYTES: usize = 16 << 20;
const SHORT_TAIL_BYTES: usize = 2 << 10;

/// Passes the start of a stream on a line at a time, and holds back its end.
#[derive(Default)]
struct Excerpt {
    passed: usize,
    held: Said,
    left_out: usize,
}

impl Excerpt {
    fn add(&mut self, said: Said, is_short: bool) -> Said {
        let has_line = said.bytes.contains(&b'\n');
        self.held.append(said);
        let room = if is_short || self.left_out > 0 {
            0
        } else {
            HEAD_BYTES - self.passed
        };
        let is_due = has_line || self.held.bytes.len() > TAIL_BYTES;
        let passed = self.held.take_first(if is_due { room } else { 0 });
        self.passed += passed.bytes.len();
        if self.held.bytes.len() > 2 * TAIL_BYTES {
            self.keep_last(TAIL_BYTES);
        }
        passed
    }

    fn keep_last(&mut self, count: usize) {
        let excess = self.held.bytes.len().saturating_sub(count);
        self.left_out += self.held.take_first(excess).bytes.len();
    }

    fn finish(mut self, is_short: bool) -> Said {
        self.keep_last(if is_short {
            SHORT_TAIL_BYTES
        } else {
            TAIL_BYTES
        });
        let mut rest = match self.left_out {
            0 => Said::default(),
            count => remark(&format!("\n[linger has left out {count} bytes here.]\n")),
        };
        rest.append(self.held);
        rest
    }
}

fn remark(text: &str) -> Said {
    Said {
        bytes: text.into(),
        masked: text.into(),
    }
}

#[derive(Default)]
pub struct Steps {
    /// The index of the step that has begun and not ended.
    running: Option<usize>,
    /// There is one excerpt for each [`Stream`].
    excerpts: [Excerpt; 2],
    reported_bytes: usize,
    log: KernelLog,
    /// After a reset, RAM holds the old kernel's log until the new kernel replaces it.
    pub is_rebooting: bool,
}

impl Play {
    /// Leaves out the messages of the boot, which are the same in every run.
    pub fn skip_kernel_log(&mut self) {
        self.steps.log = KernelLog::at_end(&self.kernel, &self.machine.ram);
    }

    pub fn begin_step(&mut self, index: usize) {
        self.steps.running = Some(index);
        self.reporter
            .send(&Report::StepBegan(self.machine.now_ns()));
        self.reporter
            .send(&Report::Event(Event::StepStarted { index }));
    }

    pub fn hear_step(&mut self, output: Said) {
        self.add_to_step(Stream::Output, output);
        if self.steps.running.is_some() && !self.steps.is_rebooting {
            self.read_kernel_log(false);
        }
    }

    pub fn note_reset_in_step(&mut self) {
        self.read_kernel_log(true);
        (self.steps.log, self.steps.is_rebooting) = (KernelLog::default(), true);
    }

    /// The kernel that boots next only restores this one, whose log then goes on.
    pub fn note_hibernation_in_step(&mut self) {
        self.read_kernel_log(true);
        self.steps.is_rebooting = true;
    }

    /// While a kernel boots, notices where in RAM it has been put.
    pub fn follow_new_kernel(&mut self) {
        if self.steps.is_rebooting {
            let (ram, cpus) = (&self.machine.ram, &self.machine.cpus);
            let cpu = cpus.state(cpus.running(), 0);
            if !cpu.is_32_bit && self.kernel.locate_image(ram, &cpu) {
                self.tracker.kernel_has_moved(&self.kernel);
            }
        }
    }

    pub fn end_step(&mut self, exit_status: Option<i32>, has_succeeded: bool) {
        if self.steps.running.is_none() {
            return;
        }
        self.follow_new_kernel();
        self.steps.is_rebooting = false;
        self.read_kernel_log(true);
        for stream in [Stream::Output, Stream::KernelLog] {
            let excerpt = std::mem::take(&mut self.steps.excerpts[stream as usize]);
            self.report_said(
                stream,
                excerpt.finish(self.steps.reported_bytes > PLAY_BYTES),
            );
        }
        self.steps.running = None;
        self.reporter.send(&Report::StepEnded {
            ns: self.machine.now_ns(),
            exit_status,
            has_succeeded,
        });
    }

    fn read_kernel_log(&mut self, takes_unfinished: bool) {
        for entry in (self.steps.log).read(&self.kernel, &self.machine.ram, takes_unfinished) {
            self.add_to_step(Stream::KernelLog, line_of(entry, &self.machine.ram));
        }
    }

    fn add_to_step(&mut self, stream: Stream, said: Said) {
        if !said.bytes.is_empty() {
            let is_short = self.steps.reported_bytes > PLAY_BYTES;
            let passed = self.steps.excerpts[stream as usize].add(said, is_short);
            self.report_said(stream, passed);
        }
    }

    fn report_said(&mut self, stream: Stream, Said { bytes, masked }: Said) {
        if let Some(index) = self.steps.running.filter(|_| !bytes.is_empty()) {
            self.steps.reported_bytes += bytes.len();
            self.reporter.send(&Report::Event(Event::StepWrote {
                index,
                stream,
                bytes,
                masked,
            }));
        }
    }
}

/// Writes an entry as `dmesg` does.
fn line_of(entry: LogEntry, ram: &Ram) -> Said {
    let (ns, text) = match entry {
        LogEntry::Message { ns, text } => (ns, text),
        LogEntry::Lost(count) => {
            return remark(&format!(
                "[{count} messages were overwritten before linger read them.]\n"
            ));
        }
    };
    let mut line = remark(&format!(
        "[{:5}.{:06}] ",
        ns / 1_000_000_000,
        ns / 1000 % 1_000_000
    ));
    for span in text.into_iter().filter_map(|it| ram.span_at(it, 1)) {
        line.push(ram.bytes(span)[0], ram.tags(span)[0] != 0);
    }
    line.push(b'\n', false);
    line
}
