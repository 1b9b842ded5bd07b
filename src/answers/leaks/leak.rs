//! One leak, and the facts about it that decide its cure.

use linger_queries::{Freeing, Masks, Store, StoredFrame, StoredRelease, StoredRow};
use linger_records::{KeyOrigin, Owner, Region, ReleaseKind, State};

use super::location::Location;
use crate::failure::Result;

pub const KERNEL: &str = "vmlinux";

/// Rows in the same kind of place that the same calls wrote and freed. A key is spread over many rows,
/// so all its material of one kind in such a place is one leak, whoever wrote it.
pub struct Leak {
    /// The first row exposes most of the secret, and represents the others.
    pub rows: Vec<StoredRow>,
    /// The call stack that wrote the first row.
    pub written: Vec<StoredFrame>,
    /// The call stack that freed the first row's memory. It is empty while the memory is in use.
    pub freed: Vec<StoredFrame>,
    pub writer_pid: Option<u32>,
    pub instruction: Option<String>,
    /// This is set if the rows are what releases held, and not what a snapshot saw.
    pub release: Option<Freeing>,
    /// Whether the kernel copied the first row from a file's page, for a private mapping.
    pub is_copy_of_file: bool,
    /// This is set if the first row is of a key that was found by its use.
    pub key_origin: Option<KeyOrigin>,
    /// The lines or functions that wrote the other rows, which only a leak of a key can have.
    pub other_writers: Vec<String>,
}

impl Leak {
    pub fn of(store: &Store, row: StoredRow, masks: &Masks) -> Result<Self> {
        let is_freed = matches!(row.state, Some(State::Freed | State::Reused));
        let mut freed = match row.flow_id.filter(|_| is_freed) {
            Some(flow) => store.freeing_frames(flow, masks)?,
            None => Vec::new(),
        };
        // If the process still has the page, the kernel took it back only after the snapshot.
        if row.holder.owner == Some(Owner::Process)
            && freed.first().is_some_and(|it| it.object == KERNEL)
        {
            freed.clear();
        }
        Self::with_writer(store, row, freed, masks)
    }

    pub fn of_release(store: &Store, release: StoredRelease, masks: &Masks) -> Result<Self> {
        let freed = store.release_frames(&release, masks)?;
        Ok(Self {
            release: Some(release.freeing),
            ..Self::with_writer(store, release.held, freed, masks)?
        })
    }

    fn with_writer(
        store: &Store,
        row: StoredRow,
        freed: Vec<StoredFrame>,
        masks: &Masks,
    ) -> Result<Self> {
        let written = row.writer_flow_id.map(|id| store.frames(id, masks));
        let flow = store.flows(row.writer_flow_id.as_slice(), masks)?.pop();
        let is_in_file = (flow.as_ref())
            .is_some_and(|it| it.device.is_some() || it.holder.owner == Some(Owner::File));
        let (writer_pid, instruction) = flow
            .map(|it| (it.task_pid, it.instruction))
            .unwrap_or_default();
        Ok(Self {
            is_copy_of_file: is_in_file
                && row.flow_id != row.writer_flow_id
                && row.holder.path.is_some(),
            key_origin: store.key_origin_of(&row, masks)?,
            other_writers: Vec::new(),
            rows: vec![row],
            written: written.transpose()?.unwrap_or_default(),
            freed,
            writer_pid,
            instruction,
            release: None,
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

    /// Whether a write of the first row is on record. There is none if taint never reached the row.
    pub fn has_history(&self) -> bool {
        self.row().flow_id.is_some()
    }

    pub fn was_released_by(&self, kinds: &[ReleaseKind]) -> bool {
        (self.release.as_ref()).is_some_and(|it| kinds.contains(&it.kind))
    }

    pub fn is_scattered_characters(&self) -> bool {
        self.rows.len() > 1 && self.rows.iter().all(|row| row.positions.len() == 1)
    }
}

fn has_function(frames: &[StoredFrame], names: &[&str]) -> bool {
    (frames.iter()).any(|frame| names.iter().any(|name| frame.function.contains(name)))
}
