//! Gives a finding's chain of copies as a code flow, from where the secret entered the machine.

use linger_queries::wording::{author, count, stack_down_to_program};
use linger_queries::{StoredFinding, StoredFlow, StoredFrame, Subject};
use serde_json::{Value, json};

use super::Reader;
use super::locations::Place;
use crate::failure::Result;

/// A longer chain loses its middle.
const MAX_COPIES: usize = 100;

struct Step {
    text: String,
    frames: Vec<StoredFrame>,
    source_line: Option<String>,
    /// Viewers can hide the copies in registers and on stacks.
    is_scratch: bool,
}

#[derive(Default)]
pub struct Steps {
    copies: Vec<Step>,
    freeing: Option<Step>,
}

impl Reader<'_> {
    pub(super) fn steps(&self, finding: &StoredFinding, is_wanted: bool) -> Result<Steps> {
        let (store, masks, mut steps) = (self.store, self.masks, Steps::default());
        if let Some(id) = finding.flow_id.filter(|_| is_wanted) {
            let trace = store.trace(Subject::Flow(id), masks)?;
            let mut chain = trace.main_chain();
            chain.dedup_by(|a, b| a.site() == b.site());
            let left_out = chain.len().saturating_sub(MAX_COPIES);
            chain
                .drain(chain.len().min(MAX_COPIES / 2)..chain.len().min(MAX_COPIES / 2) + left_out);
            for flow in chain {
                steps.copies.push(copy(flow, store.frames(flow.id, masks)?));
            }
            if let Some(next) = steps
                .copies
                .get_mut(MAX_COPIES / 2)
                .filter(|_| left_out > 0)
            {
                next.text += &format!(", after {} left out here", count(left_out as u64, "step"));
            }
        }
        if let Some(path) = finding.description.freed_by.as_ref().filter(|_| is_wanted) {
            let frames = match (finding.release_id, finding.flow_id) {
                (Some(id), _) => store.frames_of_release(id, masks)?,
                (None, Some(id)) => store.freeing_frames(id, masks)?,
                (None, None) => Vec::new(),
            };
            steps.freeing = Some(Step {
                text: format!("freed by {path}"),
                source_line: own_line(&frames, path.split(" < ").next()),
                frames,
                is_scratch: false,
            });
        }
        Ok(steps)
    }
}

fn copy(flow: &StoredFlow, frames: Vec<StoredFrame>) -> Step {
    let by = match (&flow.device, frames.len()) {
        (Some(device), _) => format!("the device {device}"),
        (None, 0 | 1) => author(flow.writer.as_deref(), flow.caller.as_deref()),
        (None, _) => stack_down_to_program(&frames),
    };
    Step {
        text: format!("written to {} by {by}", flow.holder.label()),
        source_line: own_line(&frames, flow.caller.as_deref()),
        frames,
        is_scratch: flow.holder.is_scratch(),
    }
}

/// If the function has no line, as in a library without debug information, this gives that of a caller.
fn own_line(frames: &[StoredFrame], function: Option<&str>) -> Option<String> {
    let mut outer = frames
        .iter()
        .skip_while(|it| Some(&*it.function) != function);
    let line = StoredFrame::line_of(frames, function)
        .or_else(|| outer.find_map(|it| it.source_line.as_deref()));
    line.map(str::to_owned)
}

impl Steps {
    /// The call stack that the finding points to.
    pub fn blamed(&self, is_release: bool) -> &[StoredFrame] {
        let step = (self.freeing.as_ref().filter(|_| is_release)).or(self.copies.last());
        step.map_or(&[], |it| &it.frames)
    }

    pub fn code_flows(&self, scenario: &str) -> Value {
        let all = self.copies.iter().chain(&self.freeing);
        let locations = Vec::from_iter((1..).zip(all).map(|(order, step)| {
            let place = Place {
                source_line: step.source_line.as_deref(),
                frames: &step.frames,
                scenario,
            };
            let is_minor = step.is_scratch && order < self.copies.len();
            json!({
                "location": place.location(Some(&step.text)),
                "executionOrder": order,
                "importance": if is_minor { "unimportant" } else { "essential" },
            })
        }));
        json!(
            (!locations.is_empty())
                .then(|| json!([{ "threadFlows": [{ "locations": locations }] }]))
        )
    }
}
