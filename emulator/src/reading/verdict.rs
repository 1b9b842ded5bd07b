//! Compares what the play of the specimens found with what is known to be true.

use std::collections::BTreeMap;

use linger_records::{
    Code, Findings, Flow, Frame, Holder, KernelPart, Loss, Medium, Owner, ReleaseKind, Row, Writer,
};

use super::specimen::{HELD, PROGRAM, Quorum, Specimen, Truth, has_own_page};
use crate::job::Outcome;

const SYSTEM_CALL: &str = "do_syscall_64";

/// Each freed specimen, with the kind of release that it must have had if its marker is still there.
const RELEASED: [(Specimen, ReleaseKind); 3] = [
    (Specimen::FreedPage, ReleaseKind::Munmap),
    (Specimen::FreedObject, ReleaseKind::Slab),
    (Specimen::ClosedPipe, ReleaseKind::Pages),
];

/// Gives one loss for each part of the kernel that was misread, with the first evidence of that.
pub fn misread_parts(outcome: &Outcome) -> Vec<Loss> {
    let mut judge = Judge {
        findings: &outcome.findings,
        rows: &[],
        misread: BTreeMap::new(),
    };
    let failure = outcome.failure.as_ref().map(|it| &it.message);
    match outcome.findings.snapshots.first() {
        Some(held) => {
            judge.rows = &held.rows;
            HELD.iter().for_each(|truth| judge.holder(truth));
            judge.system_call();
            judge.interrupt();
            judge.releases();
            judge.program(failure);
        }
        None => {
            let why = failure.map_or("", String::as_str);
            for &part in KernelPart::ALL {
                judge.blame(part, format!("the check itself failed: {why}"));
            }
        }
    }
    let misread = judge.misread.into_iter();
    Vec::from_iter(misread.map(|(part, evidence)| part.loss(&evidence)))
}

struct Judge<'a> {
    findings: &'a Findings,
    /// The rows of the snapshot at which the program holds its objects.
    rows: &'a [Row],
    misread: BTreeMap<KernelPart, String>,
}

impl<'a> Judge<'a> {
    fn blame(&mut self, part: KernelPart, evidence: String) {
        self.misread.entry(part).or_insert(evidence);
    }

    fn rows_of(&self, specimen: Specimen) -> Vec<&'a Row> {
        Vec::from_iter(self.rows.iter().filter(|row| specimen.is_in(row)))
    }

    fn holder(&mut self, truth: &Truth) {
        let rows = self.rows_of(truth.specimen).into_iter();
        let (right, wrong): (Vec<_>, Vec<_>) = rows.partition(|row| (truth.is_right)(&row.holder));
        let is_misread = match truth.quorum {
            Quorum::One => right.is_empty(),
            Quorum::OneIfAny => right.is_empty() && !wrong.is_empty(),
            Quorum::HalfIfAny => right.len() < wrong.len(),
        };
        if is_misread {
            // A copy in the program's own buffer is the least likely to be the specimen.
            let found = match wrong
                .iter()
                .min_by_key(|it| it.holder.owner == Some(Owner::Process))
            {
                Some(row) => format!("was taken for `{}`", describe(&row.holder)),
                None => "was not found".to_owned(),
            };
            self.blame(truth.part, format!("{} {found}", truth.name));
        }
    }

    fn code_of(&self, flow: &'a Flow) -> Option<(&'a Code, &'a [Frame])> {
        match &flow.writer {
            Writer::Code(code) => Some((code, self.findings.stacks.get(code.stack as usize)?)),
            Writer::Device(_) => None,
        }
    }

    /// The program has written to a pipe and to a file on the disk, each in a system call.
    fn system_call(&mut self) {
        let own_page = self.rows_of(Specimen::MappedPage);
        let own_page = own_page.into_iter().find(|row| has_own_page(&row.holder));
        for specimen in [Specimen::UnreadPipe, Specimen::DiskFile] {
            let flow = self
                .rows_of(specimen)
                .first()
                .and_then(|it| it.flows.first());
            let flow = flow.and_then(|&id| self.findings.flows.get(id as usize));
            let Some((code, stack)) = flow.and_then(|it| self.code_of(it)) else {
                let evidence = "the writer of a system call's copy was not found";
                return self.blame(KernelPart::CallStacks, evidence.into());
            };
            if code.process.as_deref() != Some(PROGRAM)
                || own_page.is_some_and(|row| row.holder.pid != code.pid)
            {
                let task = code.process.as_deref().unwrap_or("no task");
                let evidence = format!("a system call of {PROGRAM} was put down to `{task}`");
                self.blame(KernelPart::Tasks, evidence);
            }
            if code.in_interrupt {
                let evidence = "a system call was taken for an interrupt";
                self.blame(KernelPart::Interrupts, evidence.into());
            }
            // On Debian's kernels, the file system is a module.
            let mut in_kernel = stack.iter().take_while(|it| it.function != SYSTEM_CALL);
            if has_function(stack, SYSTEM_CALL)
                && let Some(frame) = in_kernel.find(|it| it.function.contains("+0x"))
            {
                let evidence = format!("the function at {} has no name", frame.function);
                self.blame(KernelPart::Modules, evidence);
            }
            self.stack("a system call", stack, &[SYSTEM_CALL]);
            self.stack("a system call", stack, &["main"]);
        }
    }

    /// The network card's interrupt handler has copied a datagram out of the card, or out of a buffer that
    /// the card has filled.
    fn interrupt(&mut self) {
        let flows = &self.findings.flows;
        let parent = |flow: &Flow| flows.get(flow.parent? as usize);
        let is_from_card = |flow: &&Flow| {
            let mut sources = std::iter::successors(parent(flow), |it| parent(it)).take(2);
            matches!(flow.writer, Writer::Code(_)) && sources.any(|it| it.medium == Medium::Nic)
        };
        let flow = flows.iter().find(is_from_card);
        let Some((code, stack)) = flow.and_then(|it| self.code_of(it)) else {
            let evidence = "the copy that an interrupt handler made was not found";
            return self.blame(KernelPart::Interrupts, evidence.into());
        };
        // With `threadirqs`, the handler runs in a task of its own.
        if !code.in_interrupt && !has_function(stack, "irq_thread") {
            let evidence = "an interrupt handler was taken for a task";
            self.blame(KernelPart::Interrupts, evidence.into());
        }
        // virtio's driver leaves the copy to a soft interrupt, which any of the later ones may run.
        let outer = [
            "asm_common_interrupt",
            "irq_thread",
            "asm_sysvec_apic_timer_interrupt",
            "asm_sysvec_call_function_single",
            "asm_sysvec_call_function",
            "run_ksoftirqd",
            "__local_bh_enable_ip",
        ];
        self.stack("an interrupt", stack, &outer);
    }

    /// The stack must reach one of the `outer` functions.
    fn stack(&mut self, of: &str, stack: &[Frame], outer: &[&str]) {
        if !outer.iter().any(|function| has_function(stack, function)) {
            let last = stack.last().map_or("", |frame| &frame.function);
            let evidence = format!("the stack of {of} ends at `{last}`, without `{}`", outer[0]);
            self.blame(KernelPart::CallStacks, evidence);
        }
    }

    fn releases(&mut self) {
        for (specimen, kind) in RELEASED {
            let mut releases = self.findings.releases.iter().filter(|it| it.kind == kind);
            let was_seen = releases.any(|it| it.rows.iter().any(|row| specimen.is_in(row)));
            if !was_seen && !self.rows_of(specimen).is_empty() {
                let evidence = format!("a release of the kind `{}` was not seen", kind.name());
                self.blame(KernelPart::Releases, evidence);
            }
        }
    }

    /// The `exec` step's program and its child have each exited with a marker in a page.
    fn program(&mut self, failure: Option<&String>) {
        let later = self.findings.snapshots.iter().skip(1);
        let counted = later.flat_map(|it| &it.rows);
        let counted = Vec::from_iter(counted.filter(|row| row.holder.in_program));
        let is_counted = |specimen: Specimen| {
            (counted.iter()).any(|row| specimen.is_in(row) && has_own_page(&row.holder))
        };
        let evidence = match failure {
            Some(failure) => failure,
            _ if !is_counted(Specimen::ExitingProgram) => "a program's page was missed at its exit",
            _ if !is_counted(Specimen::ExitingChild) => "a child's page was missed at its exit",
            _ if is_counted(Specimen::MappedPage) => "a stranger was taken for the program",
            _ => return,
        };
        self.blame(KernelPart::Programs, evidence.to_owned());
    }
}

/// The compiler may add a suffix to a function's name, as in `.part.0`.
fn has_function(stack: &[Frame], name: &str) -> bool {
    (stack.iter()).any(|frame| frame.function.split('.').next() == Some(name))
}

fn describe(holder: &Holder) -> String {
    let words = [
        holder.owner.map(|it| it.name()),
        holder.process.as_deref(),
        holder.region.as_ref().map(|it| it.name()),
        holder.path.as_deref(),
        holder.state.map(|it| it.name()),
    ];
    let mut words = Vec::from_iter(words.into_iter().flatten());
    words.dedup();
    words.join(" ")
}
