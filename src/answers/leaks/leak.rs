//! One leak, and the facts about it that decide its cure.

use linger_queries::{Masks, Store, StoredFrame, StoredRow};
use linger_records::{Owner, Region, State};

use super::location::Location;
use crate::failure::Result;

/// Rows in the same kind of place that the same calls wrote and freed.
pub struct Leak {
    /// The first row exposes most of the secret, and represents the others.
    pub rows: Vec<StoredRow>,
    /// The call stack that wrote the first row.
    pub written: Vec<StoredFrame>,
    /// The call stack that freed the first row's memory. It is empty while the memory is in use.
    pub freed: Vec<StoredFrame>,
    pub writer_pid: Option<u32>,
    pub instruction: Option<String>,
}

impl Leak {
    pub fn of(store: &Store, row: StoredRow, masks: &Masks) -> Result<Self> {
        let (mut written, mut freed) = (Vec::new(), Vec::new());
        if let Some(flow) = row.flow_id {
            written = store.frames(flow, masks)?;
            if row.state != Some(State::Live) {
                freed = store.freeing_frames(flow, masks)?;
            }
            // While a process holds the row, the kernel has yet to free its page.
            let is_by_kernel = freed.first().is_some_and(|frame| frame.object == "vmlinux");
            if is_by_kernel && row.holder.owner == Some(Owner::Process) {
                freed.clear();
            }
        }
        let flow = store.flows(row.flow_id.as_slice(), masks)?.pop();
        let (writer_pid, instruction) = flow
            .map(|it| (it.task_pid, it.instruction))
            .unwrap_or_default();
        Ok(Self {
            rows: vec![row],
            written,
            freed,
            writer_pid,
            instruction,
        })
    }

    pub fn row(&self) -> &StoredRow {
        &self.rows[0]
    }

    pub fn location(&self) -> Location {
        Location::of(self.row())
    }

    pub fn is_in(&self, region: Region) -> bool {
        self.row().holder.region() == Some(&region)
    }

    pub fn is_in_java_heap(&self) -> bool {
        (self.row().holder.region()).is_some_and(Region::is_in_java_heap)
    }

    pub fn has_state(&self, state: State) -> bool {
        self.row().state == Some(state)
    }

    /// Whether the name of a function on the writer's call stack contains one of these texts.
    pub fn was_written_by(&self, functions: &[&str]) -> bool {
        has_function(&self.written, functions)
    }

    pub fn was_freed_by(&self, functions: &[&str]) -> bool {
        has_function(&self.freed, functions)
    }

    /// Whether the path of a program or library on the writer's call stack contains one of these texts.
    pub fn was_written_in(&self, objects: &[&str]) -> bool {
        (self.written.iter()).any(|frame| objects.iter().any(|it| frame.object.contains(it)))
    }

    pub fn was_written_by_rust(&self) -> bool {
        self.was_written_by(&["std::rt::", "core::ops::"])
    }

    pub fn was_written_by_go(&self) -> bool {
        (self.written.iter()).any(|frame| frame.function.starts_with("runtime."))
    }

    /// The dynamic loader saves the registers while it resolves a symbol. If its own symbols are
    /// stripped, the `xsave` instruction identifies it.
    pub fn was_written_by_lazy_binding(&self) -> bool {
        let saves_registers = (self.instruction.as_ref()).is_some_and(|it| it.contains("xsave"));
        self.was_written_by(&["_dl_runtime_resolve"])
            || saves_registers && self.was_written_in(&["/ld-"])
    }

    pub fn was_written_by_another_process(&self) -> bool {
        let pids = self.row().holder.pid.zip(self.writer_pid);
        pids.is_some_and(|(holder, writer)| holder != writer)
    }

    pub fn is_scattered_characters(&self) -> bool {
        self.rows.len() > 1 && self.rows.iter().all(|row| row.positions.len() == 1)
    }
}

fn has_function(frames: &[StoredFrame], names: &[&str]) -> bool {
    (frames.iter()).any(|frame| names.iter().any(|name| frame.function.contains(name)))
}
