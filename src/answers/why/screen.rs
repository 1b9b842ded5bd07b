//! The terminal output of `why`: the main chain of copies with a paragraph for each hop, and then a
//! summary of any other chains.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use linger_queries::{Site, StoredFlow, StoredFrame, StoredRow};

use super::Explanation;
use super::outline::{Part, outline};
use crate::answers::releases;
use crate::failure::Result;
use crate::output::{count, line, screen_width, shorten, wrap};
use linger_queries::wording::{
    author, duration, instant, key_cure, key_history, ranges, route, task_name, twin_finding,
};

const FRAMES_SHOWN: usize = 8;
const RELEASES_SHOWN: usize = 2;
const OTHER_SITES_SHOWN: usize = 6;
const CONTENT_BYTES: usize = 256;

type Sites<'a> = HashMap<Site<'a>, Vec<&'a StoredFlow>>;

impl Explanation<'_> {
    pub(super) fn screen(&self) -> Result<String> {
        let chain = self.trace.main_chain();
        let mut sites = Sites::new();
        for flow in self.trace.flows.values() {
            sites.entry(flow.site()).or_default().push(flow);
        }
        let mut paragraphs = vec![self.heading(&chain)?, self.releases()?];
        for part in outline(&chain, self.options.all) {
            let between = |hops: Range<usize>, what: &str| {
                let text = format!("{} {what}", count(hops.len() as u64, "hop"));
                let holders = route(&chain[hops.clone()], true);
                let lead = format!("{:>3}-{}. ", hops.start + 1, hops.end);
                wrap(&lead, &format!("{text}: {holders}"), screen_width())
            };
            paragraphs.push(match part {
                Part::Paragraph(hop) => self.paragraph(hop, chain[hop], &sites)?,
                Part::Line(hop) => numbered(hop, &brief(chain[hop])),
                Part::Repeats(hops) => between(hops, "that repeat earlier ones"),
                Part::Scratch(hops) => between(hops, "through stacks and registers"),
                Part::LeftOut(hops) => between(hops, "left out (--all shows them)"),
            });
        }
        paragraphs.push(self.other_chains(&chain, sites));
        if !chain.is_empty() && self.store.recipe(self.run)?.is_some() {
            let (flag, id) = (
                if self.trace.row.is_some() {
                    ""
                } else {
                    "--flow "
                },
                self.options.id,
            );
            paragraphs.push(line(format!(
                "`linger debug {flag}{id}` opens gdb at the last write."
            )));
        }
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        Ok(paragraphs.join("\n"))
    }

    fn heading(&self, chain: &[&StoredFlow]) -> Result<String> {
        let mut text = match &self.trace.row {
            Some(row) => self.row_heading(row)?,
            None => line(format!("Flow {} of run {}", self.options.id, self.run.name)),
        };
        let of_flow = chain.last().map(|it| &it.secret);
        if let Some(secret) = self.trace.row.as_ref().map(|it| &it.secret).or(of_flow)
            && let Some(origin) = self.store.key_origin(&self.run.name, secret, &self.masks)?
        {
            text += &field("key", &format!("{secret} was {}", key_history(&origin)));
        }
        let (Some(source), Some(end)) = (chain.first(), chain.last()) else {
            return Ok(text + &field("route", "unknown: no write of these bytes was recorded"));
        };
        let start = match source.device {
            Some(_) => "",
            None => "(source not recorded) > ",
        };
        text += &field("route", &format!("{start}{}", route(chain, false)));
        if self.trace.ends.len() > 1 {
            let (copies, carried) = (self.trace.ends.len(), carried([*end]));
            let remark = format!(
                "{copies} separate copies wrote this row; the chain below is for {carried}"
            );
            text += &field("parts", &remark);
        }
        Ok(text)
    }

    /// Describes the times that the subject's memory was given back with these bytes in it.
    fn releases(&self) -> Result<String> {
        let all = self
            .store
            .releases_of_flows(&self.trace.ends, &self.masks)?;
        let shown = if self.options.all {
            all.len()
        } else {
            RELEASES_SHOWN
        };
        let paragraph = |it| releases::paragraph(self.store, it, &self.masks, "");
        let mut text = all
            .iter()
            .take(shown)
            .map(paragraph)
            .collect::<Result<String>>()?;
        if all.len() > shown {
            let rest = count((all.len() - shown) as u64, "more release");
            text += &line(format!("... and {rest}, which --all shows"));
        }
        Ok(text)
    }

    fn row_heading(&self, row: &StoredRow) -> Result<String> {
        let mut text = line(format!(
            "Row {} of run {}, at snapshot {}",
            row.id, self.run.name, row.snapshot
        ));
        let form = row.spelling();
        let holds = match row.positions.is_empty() {
            _ if row.description.is_some() => row.contents(),
            true => format!("{}, {form}", row.secret),
            false => format!(
                "{} of {}, {form}",
                spell_positions(&row.positions),
                row.secret
            ),
        };
        text += &field("holds", &holds);
        let state = row.state.map(|state| format!(" ({})", state.name()));
        let holder = row.holder.label() + &state.unwrap_or_default();
        let extent = extent(row.length, row.address, row.vaddr.as_deref());
        text += &field("in", &format!("{holder}, {extent}"));
        text += &field("detail", row.detail.as_deref().unwrap_or_default());
        text += &field("twins", row.twins.map_or("", twin_finding));
        let written = (row.writer_flow_id).map(|id| self.store.frames(id, &self.masks));
        let cure = key_cure(row, &written.transpose()?.unwrap_or_default());
        text += &field("cure", &cure.unwrap_or_default());
        if self.options.reveal {
            let content = self.store.content(row.id)?;
            let shown = content[..content.len().min(CONTENT_BYTES)].escape_ascii();
            text += &line(format!("     content {shown}"));
        }
        Ok(text)
    }

    fn paragraph(&self, hop: usize, flow: &StoredFlow, sites: &Sites) -> Result<String> {
        let extent = match flow.is_kept() {
            true => extent(flow.length, flow.address, flow.vaddr.as_deref()),
            false => count(flow.length, "byte"),
        };
        let heading = format!("{}, {extent}: {}", flow.holder.label(), carried([flow]));
        let mut text = numbered(hop, &heading);
        text += &field("detail", flow.detail.as_deref().unwrap_or_default());

        let frames = self.store.frames(flow.id, &self.masks)?;
        text += &field("by", &writer(flow, &frames));
        if let (Some(instruction), Some(pc), Some(frame)) =
            (&flow.instruction, &flow.pc, frames.first())
        {
            let source = frame.source_line.as_ref().map(|line| format!(", {line}"));
            let (pc, source) = (address(pc), source.unwrap_or_default());
            text += &field(
                "code",
                &format!("{instruction}  at {pc} in {}{source}", frame.object),
            );
        }
        text += &self.stack(&frames);
        text += &field("time", &life(flow));

        if flow.relocation {
            text += &field(
                "note",
                "the kernel only copied the page for the program, so the blame lies with an earlier hop",
            );
        }
        if flow.folded {
            text += &field(
                "note",
                "this hop represents all of a busy loop's writes to the page; the previous hop is the source of the first write",
            );
        }
        if let like @ [first, .., last] = &sites[&flow.site()][..] {
            let span = duration(last.written_ns.abs_diff(first.written_ns));
            let carried = carried(like.iter().copied());
            text += &field(
                "similar",
                &format!(
                    "this code made {} copies within {span}: {carried}",
                    like.len()
                ),
            );
        }
        Ok(text)
    }

    fn stack(&self, frames: &[StoredFrame]) -> String {
        if self.options.all {
            let line = |(depth, frame): (usize, &StoredFrame)| {
                let source = frame.source_line.as_ref().unwrap_or(&frame.object);
                let inlined = if frame.inlined { ", inlined" } else { "" };
                let name = if depth == 0 { "stack" } else { "" };
                field(name, &format!("{} ({source}{inlined})", frame.function))
            };
            return frames.iter().enumerate().map(line).collect();
        }
        let functions = frames.iter().map(|frame| frame.function.clone());
        let mut functions = Vec::from_iter(functions.take(FRAMES_SHOWN));
        if frames.len() > FRAMES_SHOWN {
            functions.push(format!("{} more", frames.len() - FRAMES_SHOWN));
        }
        field("stack", &functions.join(" < "))
    }

    /// Lists the places that other parts of the row passed through and that the main chain did not.
    fn other_chains<'a>(&self, chain: &[&'a StoredFlow], mut sites: Sites<'a>) -> String {
        for flow in chain {
            sites.remove(&flow.site());
        }
        let mut others = Vec::from_iter(sites.into_values());
        let is_end =
            |flows: &[&StoredFlow]| flows.iter().any(|flow| self.trace.ends.contains(&flow.id));
        others.sort_by_cached_key(|flows| {
            let first = flows[0];
            (
                !is_end(flows),
                first.holder.is_scratch(),
                Reverse(flows.len()),
                first.id,
            )
        });
        let mut text = String::new();
        let shown = if self.options.all {
            others.len()
        } else {
            OTHER_SITES_SHOWN
        };
        for flows in others.iter().take(shown) {
            let last = flows[flows.len() - 1];
            let carried = carried(flows.iter().copied());
            text += &wrap(
                "   - ",
                &format!("{}: {carried} (--flow {})", brief(last), last.id),
                screen_width(),
            );
        }
        if others.len() > shown {
            text += &format!(
                "   - and {} more, which --all shows\n",
                others.len() - shown
            );
        }
        if !text.is_empty() {
            text.insert_str(0, "Other parts of the row passed through:\n");
        }
        let sources = self.trace.sources();
        let ends = self.trace.ends.iter();
        let broken = ends.filter(|id| sources[id].device.is_none()).count();
        if broken > 0 && self.trace.ends.len() > 1 {
            let ends = self.trace.ends.len();
            text +=
                &format!("The source of {broken} of the row's {ends} parts was not recorded.\n");
        }
        text
    }
}

fn numbered(hop: usize, text: &str) -> String {
    wrap(&format!("{:>3}. ", hop + 1), text, screen_width())
}

fn field(name: &str, text: &str) -> String {
    match text.is_empty() {
        true => String::new(),
        false => wrap(&format!("     {name:<8}"), text, screen_width()),
    }
}

fn brief(flow: &StoredFlow) -> String {
    let author = author(flow.writer.as_deref(), flow.caller.as_deref());
    format!("{}, by {author}", flow.holder.label())
}

fn writer(flow: &StoredFlow, frames: &[StoredFrame]) -> String {
    if let Some(device) = &flow.device {
        if device == "computation" {
            return "the guest, which computed this value; linger follows it from here".to_owned();
        }
        let entry = if flow.parent.is_none() {
            ", where the secret entered"
        } else {
            ""
        };
        return format!("the device {device}{entry}");
    }
    let mut text = author(flow.writer.as_deref(), flow.caller.as_deref());
    if let Some(source) = StoredFrame::line_of(frames, flow.caller.as_deref()) {
        text += &format!(" ({source})");
    }
    match (
        task_name(flow.task.as_deref(), flow.task_pid),
        flow.in_interrupt,
    ) {
        (Some(task), true) => text + &format!(", in an interrupt of {task}"),
        (None, true) => text + ", in an interrupt",
        (Some(task), false) => text + &format!(", in {task}"),
        (None, false) => text,
    }
}

fn life(flow: &StoredFlow) -> String {
    let written = instant(flow.written_ns);
    match flow.overwritten_ns {
        _ if !flow.is_kept() => written,
        Some(ns) => format!(
            "{written}; overwritten {} later",
            duration(ns.saturating_sub(flow.written_ns))
        ),
        None => format!("{written}; still there when the run ended"),
    }
}

/// Which bytes of the secret these flows carry.
fn carried<'a>(flows: impl IntoIterator<Item = &'a StoredFlow>) -> String {
    let (mut positions, mut is_unknown, mut is_mixed) = (BTreeSet::new(), false, false);
    for flow in flows {
        positions.extend(&flow.positions);
        is_unknown |= flow.unknown_positions;
        is_mixed |= flow.mixed;
    }
    let kinds = [
        (!positions.is_empty()).then(|| spell_positions(&positions)),
        is_unknown.then(|| "bytes at unknown offsets".to_owned()),
        is_mixed.then(|| "mixed bytes".to_owned()),
    ];
    Vec::from_iter(kinds.into_iter().flatten()).join(" and ")
}

fn spell_positions(positions: &BTreeSet<u32>) -> String {
    let plural = if positions.len() == 1 { "" } else { "s" };
    format!("byte{plural} {}", shorten(&ranges(positions), 40))
}

fn extent(length: u64, physical: u64, vaddr: Option<&str>) -> String {
    let length = count(length, "byte");
    match vaddr {
        Some(vaddr) => format!("{length} at {} (physical {physical:#x})", address(vaddr)),
        None => format!("{length} at {physical:#x}"),
    }
}

fn address(digits: &str) -> String {
    format!("0x{:0>1}", digits.trim_start_matches('0'))
}
