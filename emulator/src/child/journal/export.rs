//! Turns the log into records, at the end of a play.

use std::collections::HashMap;
use std::sync::Arc;

use linger_introspection::{CodeAddress, ContextId, Namer, Survey};
use linger_records::{
    CallSite, Code, Fault, Flow, FlowId, Frame, Holder, Owner, Region, Row, StackId, Writer,
};
use linger_taint_engine::cpu::Layout;
use linger_taint_engine::tag::CODE_COUNT;

use super::faults::NotedFault;
use super::spaces::Actor;
use super::{Journal, Space};
use crate::protocol::History;

impl Journal {
    /// These rows have been reported, so their flows must be too.
    pub fn cite(&mut self, rows: &[Row]) {
        let citations = rows
            .iter()
            .map(|row| (row.flows.clone(), row.form.is_readable()));
        self.cited.extend(citations);
    }

    pub fn writes_past_budget(&self) -> u64 {
        self.log.writes_past_budget()
    }

    pub fn history(&self, secret: &str, layout: &Layout, survey: &Survey, namer: Namer) -> History {
        let mut names = Names {
            journal: self,
            namer,
            frames: HashMap::new(),
            stack_ids: HashMap::new(),
            stacks: Vec::new(),
            code: HashMap::new(),
        };
        let wanted = (0..).zip(self.wanted()).filter(|(_, is_wanted)| *is_wanted);
        let flows = wanted.map(|(id, _)| {
            let entry = self.entry(id);
            let (address, holder) = self.place(id, layout, survey);
            let positions = (0..CODE_COUNT as u32).filter(|at| entry.positions >> at & 1 == 1);
            let flow = Flow {
                secret: secret.to_owned(),
                parent: entry.parent,
                medium: Space::of(entry.start).medium(),
                address,
                length: entry.length,
                positions: positions.collect(),
                is_mixed: entry.is_mixed,
                written_ns: entry.written_ns,
                overwritten_ns: entry.overwritten_ns,
                is_folded: entry.is_folded,
                holder,
                freed_by: self.releases.get(&id).map(|&it| names.code(it).stack),
                writer: match Actor::of(entry.author) {
                    Actor::Device(name) => Writer::Device(name.to_owned()),
                    Actor::Code(context) => Writer::Code(names.code(context)),
                },
            };
            (id, flow)
        });
        History {
            flows: flows.collect(),
            faults: self.faults.iter().map(|it| names.fault(it)).collect(),
            stacks: names.stacks,
        }
    }

    /// Every unmixed copy. A hash makes a great many mixed ones, so of those only what explains a
    /// row or an unmixed copy; and of a row of noise only its writer and the flow that lasts longest.
    fn wanted(&self) -> Vec<bool> {
        let entries = self.log.entries();
        let mut wanted: Vec<bool> = entries.iter().map(|entry| !entry.is_mixed).collect();
        for (flows, is_readable) in &self.cited {
            let end = |id: &&FlowId| self.entry(**id).overwritten_ns.unwrap_or(u64::MAX);
            let needed = &flows[..if *is_readable {
                flows.len()
            } else {
                flows.len().min(1)
            }];
            for &id in needed.iter().chain(flows.iter().max_by_key(end)) {
                wanted[id as usize] = true;
            }
        }
        for (id, entry) in entries.iter().enumerate().rev() {
            if let Some(parent) = entry.parent.filter(|_| wanted[id]) {
                wanted[parent as usize] = true;
            }
        }
        wanted
    }

    fn place(&self, id: FlowId, layout: &Layout, survey: &Survey) -> (u64, Holder) {
        let entry = self.entry(id);
        let (space, address) = (Space::of(entry.start), entry.start.address);
        let mut holder = Holder::default();
        match space {
            Space::Ram => {
                if let Some(write) = self.last_write(id) {
                    let address = linger_introspection::PhysAddr(address);
                    holder = survey.holder_then(address, &write, &self.tenancies);
                }
            }
            Space::Registers => {
                let mut registers = layout.registers();
                let found = registers.find(|(_, range)| range.contains(&(address as u32)));
                if let Some((name, range)) = found {
                    holder.region = Some(Region::Register(name));
                    return (address - u64::from(range.start), holder);
                }
            }
            _ => {
                holder.owner = Some(Owner::Device);
                holder.region = space.region(address);
            }
        }
        (address, holder)
    }
}

/// How their names start.
const FREEING_FUNCTIONS: [&str; 4] = ["kefence_", "report_at_free", "kfree", "kvfree"];

/// Names each address, stack and instruction once.
struct Names<'a> {
    journal: &'a Journal,
    namer: Namer,
    frames: HashMap<CodeAddress, Vec<Frame>>,
    stack_ids: HashMap<Arc<[CodeAddress]>, StackId>,
    stacks: Vec<Vec<Frame>>,
    code: HashMap<ContextId, Code>,
}

impl Names<'_> {
    fn fault(&mut self, noted: &NotedFault) -> Fault {
        let mut report = noted.report.clone();
        if let Some(freer) = noted.freer {
            let stack = self.code(freer).stack as usize;
            report.freed = self.stacks[stack].first().cloned().map(|frame| CallSite {
                module: frame.object,
                function: frame.function,
                source: frame.source,
            });
        }
        let mut code = self.code(noted.context);
        if report.outcome == "go-on" {
            code.stack = self.stack_outside_free(noted.context);
        }
        Fault {
            guest_ns: noted.guest_ns,
            report,
            code,
            held: noted.held.clone(),
        }
    }

    /// A fault that a free has found belongs to the caller of that free.
    fn stack_outside_free(&mut self, id: ContextId) -> StackId {
        let addresses = &self.journal.contexts.get(id).stack;
        let is_in_free = |&address: &CodeAddress| {
            self.frames(address).last().is_some_and(|it| {
                (FREEING_FUNCTIONS.iter()).any(|name| it.function.starts_with(name))
            })
        };
        let outside = Arc::from_iter(addresses.iter().copied().skip_while(is_in_free));
        self.stack(&outside)
    }

    fn code(&mut self, id: ContextId) -> Code {
        if let Some(code) = self.code.get(&id) {
            return code.clone();
        }
        let context = self.journal.contexts.get(id);
        let code = Code {
            pc: context.pc,
            instruction: context.instruction(),
            pid: context.task.map(|task| task.pid),
            process: context.task.map(|task| task.name.to_string()),
            in_interrupt: context.task.is_some_and(|task| task.in_interrupt),
            stack: self.stack(&context.stack),
        };
        self.code.insert(id, code.clone());
        code
    }

    fn stack(&mut self, addresses: &Arc<[CodeAddress]>) -> StackId {
        if let Some(&id) = self.stack_ids.get(addresses) {
            return id;
        }
        let id = self.stacks.len() as StackId;
        let frames = Vec::from_iter(addresses.iter().flat_map(|&it| self.frames(it).to_vec()));
        self.stacks.push(frames);
        self.stack_ids.insert(Arc::clone(addresses), id);
        id
    }

    fn frames(&mut self, address: CodeAddress) -> &[Frame] {
        let objects = self.journal.contexts.objects();
        (self.frames.entry(address)).or_insert_with(|| self.namer.frames(objects, address))
    }
}
