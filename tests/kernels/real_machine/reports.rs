//! Reads a kernel's log for warnings, and tells KCSAN's reports about the patches from the others.
//!
//! Linux has data races of its own, which KCSAN reports too. Each report has the stacks of the two
//! accesses. It counts against the patches if any frame of either stack, inlined or not, is at a
//! line that they add. A stack is read only as far as an interrupt or the scheduler, since the
//! code beyond that did not cause the access.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use linger_support::Answer;
use regex_lite::Regex;

const REPORT: &str = r"(?s)BUG: KCSAN: .*?={60}";
const WARNING: &str = r"WARNING|BUG|Oops|Call Trace|INFO: |[Oo]ut of memory|allocation failure|Bad (page|rss|swap)|corruption";
const FRAME: &str = r"^(?:\[[ \d.]+\])? +([\w.]+)\+0x([0-9a-f]+)/0x([0-9a-f]+)";
const BOUNDARY: &str = r"^(asm_(sysvec_|common_interrupt)|__schedule$|handle_softirqs$)";

/// KCSAN's reports, and the lines outside them that tell of any other trouble.
pub fn read_log(log: &str) -> (Vec<&str>, Vec<&str>) {
    let [report, warning] = [REPORT, WARNING].map(|it| Regex::new(it).unwrap());
    let races = Vec::from_iter(report.find_iter(log).map(|it| it.as_str()));
    // Another CPU may print in the middle of a report, so every line is looked at.
    let is_title = |line: &str| races.iter().any(|it| line.ends_with(title(it)));
    let warnings = (log.lines()).filter(|line| warning.is_match(line) && !is_title(line));
    let warnings = warnings.collect();
    (races, warnings)
}

pub fn title(report: &str) -> &str {
    report.lines().next().unwrap_or_default()
}

#[derive(Debug, PartialEq)]
struct Frame<'a> {
    function: &'a str,
    offset: u64,
    /// The function's size, which tells static functions of the same name apart.
    size: u64,
}

/// The frames that led to the accesses of a report.
fn frames(report: &str) -> Vec<Frame<'_>> {
    let [frame, boundary] = [FRAME, BOUNDARY].map(|it| Regex::new(it).unwrap());
    let (mut frames, mut is_within) = (Vec::new(), false);
    for line in report.lines() {
        is_within |= line.contains(" bytes by ");
        if let Some(found) = frame.captures(line).filter(|_| is_within) {
            let (_, [function, offset, size]) = found.extract();
            let [offset, size] = [offset, size].map(|it| u64::from_str_radix(it, 16).unwrap());
            is_within = !boundary.is_match(function);
            frames.push(Frame {
                function,
                offset,
                size,
            });
        }
    }
    frames
}

/// The code that the patches add to one kernel.
pub struct PatchedCode {
    vmlinux: PathBuf,
    added_lines: HashSet<String>,
    /// For each name, the address of each such function and the distance to the next symbol.
    functions: HashMap<String, Vec<(u64, u64)>>,
}

impl PatchedCode {
    pub fn of(kernel: &Path) -> Self {
        let vmlinux = kernel.join("vmlinux");
        let mut nm = Command::new("nm");
        let listing = Answer::of(nm.arg("--numeric-sort").arg(&vmlinux)).expect(0);
        let symbols = Vec::from_iter(listing.stdout.lines().filter_map(|line| {
            let address = u64::from_str_radix(line.split(' ').next()?, 16).ok()?;
            Some((address, line.rsplit(' ').next()?))
        }));
        let mut functions = HashMap::<_, Vec<_>>::new();
        for &(address, name) in &symbols {
            if let Some(next) = symbols.get(symbols.partition_point(|it| it.0 <= address)) {
                let extent = (address, next.0 - address);
                functions.entry(name.to_owned()).or_default().push(extent);
            }
        }
        let added_lines = fs::read_to_string(kernel.join("added-lines")).unwrap();
        Self {
            vmlinux,
            added_lines: added_lines.lines().map(str::to_owned).collect(),
            functions,
        }
    }

    /// The added lines that a report names. A frame that is not in `vmlinux`, such as one in
    /// Kefence's module, counts as well, so a report that cannot be read is never excused.
    pub fn named_by(&self, report: &str) -> Vec<String> {
        let (mut named, mut addresses) = (Vec::new(), Vec::new());
        for frame in frames(report) {
            let candidates = self.functions.get(frame.function).into_iter().flatten();
            let starts = Vec::from_iter(candidates.filter(|it| it.1 == frame.size));
            if starts.is_empty() {
                named.push(frame.function.to_owned());
            }
            // A frame holds the address after its call.
            addresses.extend(
                starts
                    .iter()
                    .map(|it| format!("{:x}", it.0 + frame.offset - 1)),
            );
        }
        if addresses.is_empty() {
            return vec![title(report).to_owned()];
        }
        let mut addr2line = Command::new("addr2line");
        addr2line.args(["--inlines", "--exe"]).arg(&self.vmlinux);
        let lines = Answer::of(addr2line.args(addresses)).expect(0).stdout;
        named.extend(lines.lines().filter_map(|line| self.added_line(line)));
        named
    }

    /// A made-up report, of an access in the middle of `function`.
    pub fn report_in(&self, function: &str) -> String {
        let size = self.functions[function][0].1;
        let offset = size / 2;
        format!("write to 0x1 of 8 bytes by task 1 on cpu 0:\n {function}+{offset:#x}/{size:#x}")
    }

    fn added_line(&self, place: &str) -> Option<String> {
        let place = place.split(' ').next()?;
        // The path starts with the build's folder.
        let tails = place.match_indices('/').map(|(at, _)| &place[at + 1..]);
        let found = tails
            .chain([place])
            .find(|it| self.added_lines.contains(*it));
        found.map(str::to_owned)
    }
}

const SAMPLE: &str = "\
[    9.1] BUG: KCSAN: data-race in expire / queue
[    9.1] write to 0xffff888001 of 8 bytes by interrupt on cpu 1:
[    9.1]  expire+0x10/0x80
[    9.1]  asm_sysvec_apic_timer_interrupt+0x1a/0x20
[    9.1]  kzerod+0x44/0x200
[    9.1] WARNING: CPU: 3 PID: 7 at mm/free_pool.c:12
[    9.1] read to 0xffff888001 of 8 bytes by task 80 on cpu 2:
[    9.1]  queue.part.0+0x8/0x40
[    9.1]  visit+0x20/0x90
[    9.1] ==================================================================
[    9.2] smpboot: CPU 1 is now offline
[    9.3] BUG: KCSAN: data-race in cut / short";

#[test]
fn a_race_is_read_up_to_an_interrupt_and_hides_no_warning() {
    let (races, warnings) = read_log(SAMPLE);
    assert_eq!(races.len(), 1);
    assert_eq!(
        Vec::from_iter(frames(races[0]).iter().map(|it| it.function)).join(" "),
        "expire asm_sysvec_apic_timer_interrupt queue.part.0 visit"
    );
    assert_eq!(
        warnings,
        [
            "[    9.1] WARNING: CPU: 3 PID: 7 at mm/free_pool.c:12",
            "[    9.3] BUG: KCSAN: data-race in cut / short"
        ]
    );
}
