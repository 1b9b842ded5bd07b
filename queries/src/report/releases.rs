//! The releases of a run, with similar ones grouped together.

use crate::error::Result;
use crate::store::{Masks, ReleaseGroup, Run, Store};
use crate::wording::stack_down_to_program;

const GROUPS_SHOWN: usize = 200;

pub struct Releases {
    /// Each group comes with the call stack that freed its example.
    pub groups: Vec<(ReleaseGroup, String)>,
    pub left_out: usize,
}

impl Releases {
    pub fn read(store: &Store, run: &Run, masks: &Masks) -> Result<Self> {
        let groups = store.release_groups(run, None, masks)?;
        let left_out = groups.len().saturating_sub(GROUPS_SHOWN);
        let with_stack = |group: ReleaseGroup| {
            let frames = store.release_frames(&group.example, masks)?;
            Ok((group, stack_down_to_program(&frames)))
        };
        let shown = groups.into_iter().take(GROUPS_SHOWN).map(with_stack);
        Ok(Self {
            groups: shown.collect::<Result<_>>()?,
            left_out,
        })
    }
}
