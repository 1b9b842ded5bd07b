//! Follows the program of an `exec` step and its descendants, through probes in the kernel.

use linger_introspection::{CpuState, Observer, OpenFile};
use linger_scenario_format::script::Exec;
use rustc_hash::FxHashSet;

use super::session::Session;

const PROT_EXEC: u64 = 4;
const AGENT: &str = "agent";

#[derive(Clone, Copy)]
pub enum KernelEvent {
    Fork,
    Exit,
    Exec,
    Map,
    Unmap,
}

/// None of these can be inlined, as each is called from another file.
const KERNEL_EVENTS: [(&str, KernelEvent); 5] = [
    ("wake_up_new_task", KernelEvent::Fork),
    ("do_exit", KernelEvent::Exit),
    ("begin_new_exec", KernelEvent::Exec),
    ("do_mmap", KernelEvent::Map),
    ("__x64_sys_munmap", KernelEvent::Unmap),
];

/// The program of the latest `exec` step.
#[derive(Default)]
pub struct Family {
    /// Process ids, those of the dead too.
    pub members: FxHashSet<u32>,
    root: Option<u32>,
    /// Until it is taken.
    exit_snapshot: Option<String>,
    child_snapshot: String,
    /// While that snapshot is taken: the process that it is about.
    pub leaving: Option<u32>,
    must_read_secret: bool,
    /// By address.
    kernel_events: Vec<(u64, KernelEvent)>,
}

impl Session {
    pub fn observer(&self, pc: u64) -> Observer<'_> {
        Observer::new(&self.kernel, &self.board, self.board.state(pc))
    }

    pub fn probe_kernel_events(&self) -> Result<(), String> {
        let events = KERNEL_EVENTS.iter().map(|&(name, event)| {
            let symbol = (self.kernel.symbol(name)).ok_or_else(|| {
                format!("a process cannot be followed, as the kernel has no {name}")
            })?;
            (self.qemu.probe_instruction)(symbol.start);
            Ok((symbol.start, event))
        });
        self.family.borrow_mut().kernel_events = events.collect::<Result<_, String>>()?;
        Ok(())
    }

    pub fn follow_program(&self, exec: &Exec) -> Result<(), String> {
        *self.family.borrow_mut() = Family {
            exit_snapshot: Some(exec.exit_snapshot.clone()),
            child_snapshot: exec.child_snapshot.clone(),
            must_read_secret: self.declared.is_some_and(|it| exec.secrets.contains(&it)),
            ..Family::default()
        };
        self.hooks.borrow_mut().follow(exec);
        self.probe_kernel_events()
    }

    pub fn program_ended(&self) -> Result<(), String> {
        let (family, returns) = (self.family.borrow(), self.hooks.borrow_mut().end_returns());
        if family.exit_snapshot.is_some() {
            return Err("the program's exit was not seen".into());
        }
        if family.must_read_secret && !self.journal.borrow().has_reached(&family.members) {
            let name = self.secret_name.as_deref().unwrap_or_default();
            return Err(format!("the program never read the secret {name}"));
        }
        returns
    }

    /// At a probed instruction, which is most often just one at the same offset in another page.
    pub fn follow_processes(&self, pc: u64, site: usize) {
        let events = self
            .family
            .borrow()
            .kernel_events
            .iter()
            .find(|it| it.0 == pc)
            .copied();
        match events {
            Some((_, event)) => _ = self.on_kernel_event(event, &self.observer(pc), site),
            None if self.hooks.borrow().may_concern(pc) => {
                _ = self.on_user_code(&self.observer(pc), site)
            }
            None => {}
        }
    }

    /// A process is about to give its memory up, and the next one would soon overwrite it.
    fn see_off(&self, pid: u32, site: usize) {
        let family = self.family.borrow();
        let (name, has_ended) = (
            family.child_snapshot.clone(),
            family.exit_snapshot.is_none(),
        );
        drop(family);
        if has_ended {
            return;
        }
        // Every play takes the same snapshots, though not every secret has reached the process.
        if !self
            .journal
            .borrow()
            .has_reached(&FxHashSet::from_iter([pid]))
        {
            return self.take_empty_snapshot(&name, site);
        }
        self.family.borrow_mut().leaving = Some(pid);
        self.take_program_snapshot(&name, site);
        self.family.borrow_mut().leaving = None;
    }

    fn on_kernel_event(&self, event: KernelEvent, observer: &Observer, site: usize) -> Option<()> {
        let (task, arguments) = (observer.task()?, &observer.cpu.registers);
        let is_member = self.family.borrow().members.contains(&task.pid);
        match event {
            KernelEvent::Fork => {
                let (child, family) = (
                    observer.task_at(arguments[CpuState::RDI])?.pid,
                    &mut *self.family.borrow_mut(),
                );
                let is_root =
                    family.root.is_none() && family.exit_snapshot.is_some() && task.name.is(AGENT);
                family.root = family.root.or(is_root.then_some(child));
                family
                    .members
                    .extend((is_root || is_member).then_some(child));
            }
            KernelEvent::Exit => {
                observer
                    .process_is_ending()?
                    .then(|| self.end_heap(observer, task.pid))?;
                if self.family.borrow().root != Some(task.pid) {
                    return is_member.then(|| self.see_off(task.pid, site));
                }
                let name = self.family.borrow_mut().exit_snapshot.take()?;
                self.take_snapshot(&name, site);
            }
            KernelEvent::Exec => {
                self.end_heap(observer, task.pid);
                (is_member && !task.name.is(AGENT)).then(|| self.see_off(task.pid, site));
            }
            KernelEvent::Map if arguments[CpuState::RCX] & PROT_EXEC != 0 => {
                self.find_hooked_functions(
                    OpenFile::at(arguments[CpuState::RDI])?,
                    is_member,
                    |name| task.name.is(name),
                );
            }
            KernelEvent::Unmap if is_member => {
                let [start, size] = observer.call_arguments()?;
                let release = self.release(observer, start, size, site)?;
                self.journal.borrow_mut().note_release(release);
            }
            KernelEvent::Map | KernelEvent::Unmap => {}
        }
        Some(())
    }
}
