//! Reads tasks: which one is running, which exist, and where their kernel stacks and saved
//! registers are.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use super::Guest;
use crate::bytes::Bytes;
use crate::{CpuState, VirtAddr};

/// The members of `pt_regs`, in the order of [`CpuState::registers`].
pub const SAVED_REGISTERS: [&str; 16] = [
    "pt_regs.ax",
    "pt_regs.cx",
    "pt_regs.dx",
    "pt_regs.bx",
    "pt_regs.sp",
    "pt_regs.bp",
    "pt_regs.si",
    "pt_regs.di",
    "pt_regs.r8",
    "pt_regs.r9",
    "pt_regs.r10",
    "pt_regs.r11",
    "pt_regs.r12",
    "pt_regs.r13",
    "pt_regs.r14",
    "pt_regs.r15",
];
/// The bits of the preemption count that are set in a softirq, a hard interrupt or an NMI.
const IN_INTERRUPT: u64 = 0x00ff_0100;
/// The same in a kernel that counts calls of `local_interrupt_disable`, in bits 16 to 23.
const IN_INTERRUPT_ABOVE_DISABLE_COUNT: u64 = 0x7f00_0100;
/// `__USER32_CS`.
const CODE_SEGMENT_32: u16 = 0x23;
/// `NR_CACHED_STACKS`.
const CACHED_STACKS: u64 = 2;

/// What `ps` shows as a process's command.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct TaskName([u8; 16]);

impl TaskName {
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.0.until_nul())
    }

    /// Compares with `name`, of which the kernel would keep only the first 15 bytes.
    pub fn is(&self, name: &str) -> bool {
        self.0.until_nul() == &name.as_bytes()[..name.len().min(self.0.len() - 1)]
    }
}

impl fmt::Display for TaskName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().fmt(f)
    }
}

impl fmt::Debug for TaskName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().fmt(f)
    }
}

/// The identity of a thread at one instant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Task {
    pub pid: u32,
    pub tid: u32,
    /// The name of the process, even if the thread has renamed itself.
    pub name: TaskName,
    /// Whether the CPU is serving an interrupt, and so is not working for this task.
    pub in_interrupt: bool,
}

impl Guest<'_> {
    /// The task that the CPU is running. There is none early in the boot.
    pub fn running_task(&self, cpu: &CpuState) -> Option<Task> {
        Some(Task {
            in_interrupt: !cpu.in_user_mode() && self.in_interrupt(),
            ..self.task(self.current()?)?
        })
    }

    /// The address of the current `task_struct`. It is found through `__per_cpu_offset` and not
    /// through the GS base, which `swapgs` changes on every entry to the kernel.
    pub fn current(&self) -> Option<VirtAddr> {
        self.follow(self.hot_variable("pcpu_hot.current_task", "current_task")?)
    }

    /// The address of a per-CPU variable that some kernels keep as a member of `pcpu_hot`.
    fn hot_variable(&self, member: &'static str, symbol: &'static str) -> Option<VirtAddr> {
        match self.kernel.optional_address("pcpu_hot") {
            Some(hot) => self.member(self.this_cpu(hot), member),
            None => self.per_cpu(symbol),
        }
    }

    pub fn in_interrupt(&self) -> bool {
        let mask = match self.kernel.has_symbol("local_interrupt_disable_state") {
            true => IN_INTERRUPT_ABOVE_DISABLE_COUNT,
            false => IN_INTERRUPT,
        };
        let count = self.hot_variable("pcpu_hot.preempt_count", "__preempt_count");
        (count.and_then(|at| self.word(at))).is_some_and(|count| count & mask != 0)
    }

    pub fn task(&self, task: VirtAddr) -> Option<Task> {
        let leader = self.pointer(task, "task_struct.group_leader")?;
        let pid = self.get(task, "task_struct.tgid")?;
        (self.get(leader, "task_struct.tgid")? == pid).then_some(())?;
        Some(Task {
            pid: pid as u32,
            tid: self.get(task, "task_struct.pid")? as u32,
            name: TaskName(self.array(self.member(leader, "task_struct.comm")?)?),
            in_interrupt: false,
        })
    }

    /// The main thread of each process, oldest first, starting with the idle task.
    pub fn leaders(&self) -> Option<Vec<VirtAddr>> {
        let idle = self.kernel.address_of("init_task")?;
        let mut leaders =
            self.list(self.member(idle, "task_struct.tasks")?, "task_struct.tasks")?;
        leaders.insert(0, idle);
        Some(leaders)
    }

    /// The `task_struct` of process 1, which comes first in the idle task's list.
    pub fn init_process(&self) -> Option<VirtAddr> {
        let first = self.pointer(
            self.kernel.address_of("init_task")?,
            "task_struct.tasks.next",
        )?;
        self.container(first, "task_struct.tasks")
    }

    pub fn threads(&self, leader: VirtAddr) -> Option<Vec<VirtAddr>> {
        let signal = self.pointer(leader, "task_struct.signal")?;
        let head = self.member(signal, "signal_struct.thread_head")?;
        self.list(head, "task_struct.thread_node")
    }

    pub fn kernel_stack(&self, task: VirtAddr) -> Option<Range<VirtAddr>> {
        let start = self.pointer(task, "task_struct.stack")?;
        let first_end = (self.kernel).either_symbol("__end_init_task", "__end_init_stack");
        let first_end = self.kernel.address_of(first_end)?;
        Some(start..start + (first_end - self.kernel.address_of("init_stack")?))
    }

    /// The `pt_regs` in which a task's user registers lie while it is in the kernel.
    pub fn user_registers(&self, task: VirtAddr) -> Option<VirtAddr> {
        // A kernel that supports FRED reserves 16 more bytes, even on a CPU without it.
        let padding = 16 * u64::from(self.kernel.has_symbol("asm_fred_entrypoint_user"));
        Some(self.kernel_stack(task)?.end - padding - self.kernel.size_of("pt_regs")?)
    }

    /// Whether these registers were saved while 32-bit code ran.
    pub fn saved_32_bit_code(&self, pt_regs: VirtAddr) -> bool {
        // The selector follows `ip` in every kernel, whatever it is called there.
        let selector = self
            .member(pt_regs, "pt_regs.ip")
            .and_then(|ip| self.array(ip + 8));
        selector.map(u16::from_le_bytes) == Some(CODE_SEGMENT_32)
    }

    /// The one among `cpus` that is running this task.
    pub fn cpu_running<'c>(&self, task: VirtAddr, cpus: &'c [CpuState]) -> Option<&'c CpuState> {
        cpus.iter()
            .find(|cpu| self.on_cpu(cpu.index).current() == Some(task))
    }

    /// This CPU's idle task. Only that of the first CPU is in the list of tasks.
    pub fn idle_task(&self) -> Option<VirtAddr> {
        self.follow(self.this_cpu(self.kernel.optional_address("idle_threads")?))
    }

    pub fn user_stack_pointer(&self, task: VirtAddr, cpus: &[CpuState]) -> Option<VirtAddr> {
        if let Some(cpu) = self.cpu_running(task, cpus).filter(|it| it.in_user_mode()) {
            return Some(cpu.stack_pointer());
        }
        self.get(self.user_registers(task)?, "pt_regs.sp")
            .map(VirtAddr)
    }

    fn fpu(&self, task: VirtAddr) -> Option<VirtAddr> {
        if self.kernel.has_field("task_struct.thread.fpu") {
            return self.member(task, "task_struct.thread.fpu");
        }
        // It follows the `task_struct`, except that the idle task's is static and has none.
        (task != self.kernel.address_of("init_task")?).then_some(())?;
        Some(task + self.kernel.size_of("task_struct")?)
    }

    /// Where a task's x87 and vector registers are kept while another task has the CPU's.
    pub fn saved_fpu_state(&self, task: VirtAddr) -> Option<Range<VirtAddr>> {
        let state = self.pointer(self.fpu(task)?, "fpu.fpstate")?;
        let start = self.member(state, "fpstate.regs")?;
        Some(start..start + self.get(state, "fpstate.size")?)
    }

    /// Where a task's FS and GS bases are kept.
    pub fn saved_segment_bases(&self, task: VirtAddr) -> [Option<Range<VirtAddr>>; 2] {
        ["task_struct.thread.fsbase", "task_struct.thread.gsbase"]
            .map(|path| self.member(task, path).map(|start| start..start + 8))
    }

    /// Whether this CPU's vector registers were last loaded for this task.
    pub fn has_loaded_fpu_of(&self, task: VirtAddr) -> bool {
        let owner = self
            .per_cpu("fpu_fpregs_owner_ctx")
            .and_then(|at| self.follow(at));
        owner.is_some() && owner == self.fpu(task)
    }

    /// Whether they hold the task's present values. They still do while a kernel thread runs, but not
    /// once the task has loaded them on another CPU.
    pub fn owns_fpu(&self, task: VirtAddr) -> bool {
        let last_cpu = || self.get_signed(self.fpu(task)?, "fpu.last_cpu");
        self.has_loaded_fpu_of(task)
            && last_cpu().is_none_or(|it| it < 0 || it == i64::from(self.cpu))
    }

    /// The stacks of exited tasks that the kernel has cached for new tasks.
    pub fn cached_stacks(&self) -> Option<Vec<Range<VirtAddr>>> {
        // Only stacks that come from vmalloc are cached.
        (self.kernel.has_field("task_struct.stack_vm_area")).then_some(())?;
        let slots = self.per_cpu("cached_stacks")?;
        let areas = (0..CACHED_STACKS)
            .filter_map(|index| Some(self.vmalloc_area(self.follow(slots + 8 * index)?)?.extent));
        Some(areas.collect())
    }

    /// The interrupt stack, at the address by which the CPU uses it.
    pub fn interrupt_stack(&self) -> Option<Range<VirtAddr>> {
        let top = self.hot_variable("pcpu_hot.hardirq_stack_ptr", "hardirq_stack_ptr")?;
        let end = self.follow(top)? + 8;
        Some(end - self.kernel.size_of("irq_stack")?..end)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::KernelBuilder;

    #[test]
    fn disabling_interrupts_is_not_serving_one() {
        let answers = |kernel: KernelBuilder, counts: [u64; 4]| {
            let mut machine = kernel.symbol("__preempt_count").build();
            counts.map(|count| {
                machine.set_word(machine.symbol("__preempt_count"), count | 1 << 31);
                machine.guest().in_interrupt()
            })
        };
        let counts = [0x201, 0x100, 1 << 16, 1 << 24];
        let plain = KernelBuilder::default;
        assert_eq!(answers(plain(), counts), [false, true, true, false]);
        let counting = plain().symbol("local_interrupt_disable_state");
        assert_eq!(answers(counting, counts), [false, true, false, true]);
    }
}
