//! Reads call stacks. Each has its innermost frame first.

use linger_records::{Language, is_in_library};

use crate::error::Result;
use crate::store::file::Store;
use crate::store::masks::Masks;

/// A row of the view `frames`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoredFrame {
    pub function: String,
    pub object: String,
    /// The place in the source, as `FILE:LINE`.
    pub source_line: Option<String>,
    pub inlined: bool,
}

impl StoredFrame {
    /// Whether this is a line of a script that the user wrote.
    pub fn is_own_script_line(&self) -> bool {
        Language::of_object(&self.object).is_some()
            && self
                .source_line
                .as_deref()
                .is_some_and(|it| !is_in_library(it))
    }

    /// The line of the user's script in this stack, or else the line of `caller`, the function that
    /// asked for a copy.
    pub fn line_of<'a>(frames: &'a [Self], caller: Option<&str>) -> Option<&'a str> {
        let frame = (frames.iter().find(|it| it.is_own_script_line()))
            .or_else(|| frames.iter().find(|it| Some(&*it.function) == caller))?;
        frame.source_line.as_deref()
    }
}

impl Store {
    /// The call stack that wrote a flow. It is empty if a device wrote the flow.
    pub fn frames(&self, flow_id: i64, masks: &Masks) -> Result<Vec<StoredFrame>> {
        self.frames_by(sql!("read/frames"), flow_id, masks)
    }

    /// The call stack that freed or unmapped a flow's memory. It is empty if no such call was seen.
    pub fn freeing_frames(&self, flow_id: i64, masks: &Masks) -> Result<Vec<StoredFrame>> {
        self.frames_by(sql!("read/freeing_frames"), flow_id, masks)
    }

    pub(super) fn frames_by(&self, sql: &str, id: i64, masks: &Masks) -> Result<Vec<StoredFrame>> {
        self.all(sql, [id], |row| {
            let source = masks.get(row, "file")?.zip(row.get("line")?);
            Ok(StoredFrame {
                function: masks.apply(row.get("function")?),
                object: masks.apply(row.get("object")?),
                source_line: source.map(|(file, line): (_, u32)| format!("{file}:{line}")),
                inlined: row.get("inlined")?,
            })
        })
    }
}
