//! Finds kernel memory that can be identified only from the object that uses it: stacks, saved
//! registers, and the buffers of pipes, sockets and terminals.
//!
//! Nothing leads from such a page back to its user. So this module visits every task, open file and
//! device, and records a *claim* on each buffer that it finds.

use std::ops::Range;

use linger_records::{Owner, Region, State};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Finding, Survey, rest_of_page};
use crate::linux::{Buffer, Guest};
use crate::{CpuState, PhysAddr, Task, VirtAddr};

const MAX_PARTS: usize = 1 << 21;
const MAX_BUFFER: u64 = 1 << 22;

/// The part of a buffer that lies in one page.
struct Part {
    physical: Range<PhysAddr>,
    address: VirtAddr,
    /// An index in `Claims::findings`.
    finding: usize,
}

/// The claims on kernel memory, by physical page. Where two overlap, the one that was added first
/// wins.
#[derive(Default)]
pub(super) struct Claims {
    findings: Vec<Finding>,
    pages: FxHashMap<PhysAddr, Vec<Part>>,
    part_count: usize,
}

/// The object that a buffer belongs to.
#[derive(Clone)]
struct Claimant<'a> {
    region: Region,
    task: Option<Task>,
    /// A name such as `tty1`, or an empty string.
    name: &'a str,
    pipe_inode: Option<u64>,
    cpu: Option<u8>,
}

impl<'a> Claimant<'a> {
    fn new(region: Region, task: Option<Task>, name: &'a str) -> Self {
        Self {
            region,
            task,
            name,
            pipe_inode: None,
            cpu: None,
        }
    }
}

impl Claims {
    fn add(&mut self, guest: &Guest, by: Claimant, buffers: impl IntoIterator<Item = Buffer>) {
        for buffer in buffers {
            let Range { mut start, end } = buffer.extent;
            if start >= end || end - start > MAX_BUFFER || self.part_count >= MAX_PARTS {
                continue;
            }
            while start < end {
                let length = rest_of_page(start.0).min(end - start);
                if let Some(physical) = guest.physical(start) {
                    self.pages.entry(physical.page()).or_default().push(Part {
                        physical: physical..physical + length,
                        address: start,
                        finding: self.findings.len(),
                    });
                }
                self.part_count += 1;
                start = start + length;
            }
            let mut finding =
                Finding::new(Owner::Kernel, by.region.clone(), buffer.state, u64::MAX)
                    .of_cpu(by.cpu);
            finding.pipe_inode = by.pipe_inode;
            if let Some(task) = by.task {
                finding = finding.task(task);
            }
            self.findings.push(match (by.name, buffer.purpose) {
                ("", "") => finding,
                (text, "") | ("", text) => finding.note(text),
                (name, purpose) => finding.note(format!("{name}: {purpose}")),
            });
        }
    }

    /// Returns the claim on `address`. If there is none, the error is the distance to the next
    /// claim or to the end of the page.
    pub fn at(&self, address: PhysAddr) -> Result<Finding, u64> {
        let mut distance = rest_of_page(address.0);
        for part in self.pages.get(&address.page()).into_iter().flatten() {
            if part.physical.contains(&address) {
                let finding = self.findings[part.finding].clone();
                let finding = finding.at(part.address + (address - part.physical.start));
                return Ok(finding.at_most(distance.min(part.physical.end - address)));
            } else if part.physical.start > address {
                distance = distance.min(part.physical.start - address);
            }
        }
        Err(distance)
    }
}

fn whole(extent: Range<VirtAddr>, state: State, purpose: &'static str) -> Buffer {
    Buffer::new(extent.start, extent.end - extent.start, state, purpose)
}

/// Splits a stack into the dead part below `pointer` and the live part above it.
fn stack(extent: Range<VirtAddr>, pointer: Option<VirtAddr>, purpose: &'static str) -> Vec<Buffer> {
    match pointer.filter(|pointer| (extent.start..=extent.end).contains(pointer)) {
        Some(pointer) => vec![
            whole(extent.start..pointer, State::DeadStack, purpose),
            whole(pointer..extent.end, State::Live, purpose),
        ],
        None => vec![whole(extent, State::Unknown, purpose)],
    }
}

impl Survey<'_> {
    pub(super) fn claims(&self) -> &Claims {
        self.claims.get_or_init(|| {
            let mut claims = Claims::default();
            self.claim_stacks(&mut claims);
            self.claim_open_files(&mut claims);
            self.claim_devices(&mut claims);
            for (buffer, site) in self.guest.guarded_buffers().unwrap_or_default() {
                let name = format!("allocated by {} in {}", site.function, site.module);
                claims.add(
                    &self.guest,
                    Claimant::new(Region::Kefence, None, &name),
                    [buffer],
                );
            }
            claims
        })
    }

    fn claim_stacks(&self, claims: &mut Claims) {
        let idle = self.guest.cpus().skip(1).filter_map(|cpu| cpu.idle_task());
        (self.processes().tasks().chain(idle)).for_each(|task| _ = self.claim_task(claims, task));
        for guest in self.guest.cpus() {
            let by_cpu = Claimant {
                cpu: Some(guest.cpu),
                ..Claimant::new(Region::KernelStack, None, "")
            };
            let cached = guest.cached_stacks().into_iter().flatten();
            claims.add(
                &guest,
                by_cpu.clone(),
                cached.map(|s| whole(s, State::Freed, "cached for the next task")),
            );
            if let Some(extent) = guest.interrupt_stack() {
                let state = self.cpus.iter().find(|it| it.index == guest.cpu);
                let pointer = state
                    .map(CpuState::stack_pointer)
                    .filter(|it| extent.contains(it));
                let pointer = pointer.or(Some(extent.end));
                claims.add(&guest, by_cpu, stack(extent, pointer, "for interrupts"));
            }
        }
    }

    fn claim_task(&self, claims: &mut Claims, address: VirtAddr) -> Option<()> {
        let guest = &self.guest;
        let task = guest.task(address)?;
        let name = match task.tid == task.pid {
            true => String::new(),
            false => format!("thread {}", task.tid),
        };
        let saved = Claimant::new(Region::SavedRegisters, Some(task), &name);
        let fpu = guest.saved_fpu_state(address);
        // While the task's registers are loaded in the CPU, the saved ones are a stale copy.
        let state = match guest.cpus().any(|cpu| cpu.owns_fpu(address)) {
            true => State::DeadStack,
            false => State::Live,
        };
        claims.add(
            guest,
            saved.clone(),
            fpu.map(|fpu| whole(fpu, state, "x87 and vector registers")),
        );

        let extent = guest.kernel_stack(address)?;
        let running_on = guest.cpu_running(address, &self.cpus);
        let in_user_mode = running_on.is_some_and(CpuState::in_user_mode);
        if guest.mm(address).is_some() {
            let state = if in_user_mode {
                State::DeadStack
            } else {
                State::Live
            };
            let registers = guest.user_registers(address)?..extent.end;
            claims.add(guest, saved.clone(), [whole(registers, state, "pt_regs")]);
            let bases = guest.saved_segment_bases(address).into_iter().flatten();
            let bases = bases.map(|base| whole(base, State::Live, "FS or GS base"));
            claims.add(guest, saved.clone(), bases);
        }
        let pointer = match running_on {
            Some(_) if in_user_mode => Some(extent.end),
            Some(cpu) => self.task_stack_pointer(cpu),
            None => guest.pointer(address, "task_struct.thread.sp"),
        };
        let owner = Claimant::new(Region::KernelStack, Some(task), &name);
        claims.add(guest, owner, stack(extent, pointer, ""));
        Some(())
    }

    /// The kernel stack pointer of the task that `cpu` runs. During an interrupt, it is saved at the top of the
    /// interrupt stack.
    fn task_stack_pointer(&self, cpu: &CpuState) -> Option<VirtAddr> {
        let pointer = cpu.stack_pointer();
        match self.guest.on_cpu(cpu.index).interrupt_stack() {
            Some(stack) if stack.contains(&pointer) => self.guest.follow(stack.end - 8),
            _ => Some(pointer),
        }
    }

    /// Claims the buffers of open files. A file that several processes have open goes to the newest
    /// of them, because a parent usually opens it for a child.
    fn claim_open_files(&self, claims: &mut Claims) {
        let guest = &self.guest;
        let mut seen = FxHashSet::default();
        let (mut fragments, mut terminals) = (Vec::new(), Vec::new());
        for process in self.processes().all.iter().rev() {
            let has_files = |&&task: &&VirtAddr| guest.pointer(task, "task_struct.files").is_some();
            let thread = process.threads.iter().find(has_files);
            for file in thread.into_iter().flat_map(|&task| guest.open_files(task)) {
                if let Some(pipe) = guest.pipe_of(file).filter(|&pipe| seen.insert(pipe)) {
                    let pipe_inode = guest.file_inode(file).and_then(|i| guest.inode_number(i));
                    let name = pipe_inode.map(pipe_name).unwrap_or_default();
                    let by = Claimant {
                        pipe_inode,
                        ..Claimant::new(Region::Pipe, Some(process.task), &name)
                    };
                    claims.add(guest, by, guest.pipe_buffers(pipe).unwrap_or_default());
                }
                if let Some(socket) = guest.socket_of(file).filter(|&socket| seen.insert(socket)) {
                    let name = guest.socket_protocol(socket).unwrap_or_default();
                    let by = Claimant::new(Region::Socket, Some(process.task), &name);
                    claims.add(guest, by, guest.socket_buffers(socket));
                    fragments.push((process.task, guest.send_fragments(socket, "sock.sk_frag")));
                }
                for (end, terminal) in guest.terminals_of(file).enumerate() {
                    let is_own = thread.is_some_and(|&task| guest.may_control(task, terminal));
                    terminals.push(((end, !is_own), process.task, terminal));
                }
            }
            let of_thread = |&task| {
                (
                    process.task,
                    guest.send_fragments(task, "task_struct.task_frag"),
                )
            };
            fragments.extend(process.threads.iter().map(of_thread));
        }
        // A terminal goes first to a process that has this very end open, and among those to one
        // that it controls.
        terminals.sort_by_key(|&(weakness, ..)| weakness);
        for (_, task, terminal) in terminals {
            if seen.insert(terminal) {
                let name = guest.terminal_name(terminal).unwrap_or_default();
                let by = Claimant::new(Region::Tty, Some(task), &name);
                claims.add(guest, by, guest.terminal_buffers(terminal));
            }
        }
        // These pages are claimed last, because the packets of any socket may lie inside them.
        for (task, page) in fragments {
            claims.add(guest, Claimant::new(Region::Socket, Some(task), ""), page);
        }
    }

    fn claim_devices(&self, claims: &mut Claims) {
        let guest = &self.guest;
        for cpu in guest.cpus() {
            claims.add(
                guest,
                Claimant::new(Region::Socket, None, ""),
                cpu.receive_fragments(),
            );
        }
        for (name, port) in guest.terminal_ports().unwrap_or_default() {
            claims.add(
                guest,
                Claimant::new(Region::Tty, None, &name),
                guest.port_buffers(port),
            );
        }
        for (number, screen) in guest.screens().unwrap_or_default() {
            let name = format!("tty{number}");
            claims.add(guest, Claimant::new(Region::Screen, None, &name), [screen]);
        }
    }
}

/// A pipe's name, as `/proc/PID/fd` shows it.
pub(super) fn pipe_name(inode: u64) -> String {
    format!("pipe:[{inode}]")
}
