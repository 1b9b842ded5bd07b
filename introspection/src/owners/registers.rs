//! Finds whose values are in the registers of each CPU.

use linger_records::{Holder, Owner, State};

use super::Survey;

/// The two sets of registers. They may hold the values of different tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterBank {
    General,
    /// The x87, SSE and AVX registers.
    Vector,
}

impl Survey<'_> {
    /// The holder of the values in one set of a CPU's registers. The caller fills in `region` with the
    /// register's name.
    pub fn register_holder(&self, cpu: u8, bank: RegisterBank) -> Holder {
        let guest = self.guest.on_cpu(cpu);
        let held_by = |owner, task: Option<_>| {
            let task = task.and_then(|task| guest.task(task));
            Holder {
                owner: Some(owner),
                pid: task.map(|task| task.pid),
                process: task.map(|task| task.name.to_string()),
                state: Some(task.map_or(State::Unknown, |_| State::Live)),
                cpu: Some(cpu),
                ..Holder::default()
            }
        };
        if self
            .cpus
            .iter()
            .any(|it| it.index == cpu && it.in_user_mode())
        {
            return held_by(Owner::Process, guest.current());
        } else if bank == RegisterBank::General {
            return held_by(Owner::Kernel, guest.current());
        }
        match self
            .processes()
            .tasks()
            .find(|&it| guest.has_loaded_fpu_of(it))
        {
            Some(task) if guest.owns_fpu(task) => held_by(Owner::Process, Some(task)),
            // No code of the task can reach these any more.
            Some(_) => Holder {
                state: Some(State::Freed),
                detail: Some("left by a task that has moved to another CPU".into()),
                ..held_by(Owner::Kernel, None)
            },
            None => held_by(Owner::Kernel, None),
        }
    }
}
