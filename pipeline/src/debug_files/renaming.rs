//! Gives functions and lines to the frames of files whose debug files have been found.

use std::collections::HashMap;

use linger_introspection::DebugTables;
use linger_records::{CodeFile, FileKey, Findings, Frame};

use super::{DebugFile, DebugFinder};

pub struct Renamer {
    tables: HashMap<FileKey, DebugTables>,
    known: HashMap<Frame, Vec<Frame>>,
}

impl DebugFile {
    pub fn tables(&self) -> Option<DebugTables> {
        let supplement = self
            .supplement
            .as_ref()
            .and_then(|it| std::fs::read(it).ok());
        DebugTables::new(&std::fs::read(&self.path).ok()?, supplement.as_deref())
    }
}

impl DebugFinder {
    /// Returns `None` if none of `files` has a debug file.
    pub fn renamer(&self, files: &[CodeFile]) -> Option<Renamer> {
        let found = files.iter().zip(self.find(files));
        let tables = found.filter_map(|(file, found)| Some((file.key, found?.tables()?)));
        let tables = HashMap::from_iter(tables);
        (!tables.is_empty()).then(|| Renamer {
            tables,
            known: HashMap::new(),
        })
    }

    pub(crate) fn name_frames(&self, findings: &mut Findings) {
        if let Some(mut renamer) = self.renamer(&findings.code_files) {
            (findings.stacks.iter_mut()).for_each(|stack| *stack = renamer.rename(stack));
        }
    }
}

impl Renamer {
    pub fn rename(&mut self, stack: &[Frame]) -> Vec<Frame> {
        let mut renamed = Vec::new();
        // One address gives the functions that are inlined at it, and then the one that holds them.
        for frames in stack.split_inclusive(|it| !it.is_inlined) {
            let outer = &frames[frames.len() - 1];
            match outer.unresolved.and_then(|it| self.tables.get(&it.file)) {
                Some(tables) => renamed.extend_from_slice(
                    (self.known.entry(outer.clone())).or_insert_with(|| tables.rename(outer)),
                ),
                None => renamed.extend_from_slice(frames),
            }
        }
        renamed
    }
}
