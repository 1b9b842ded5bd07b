//! Draws a bar for each copy, from its write to its overwrite. Copies with the same holder and caller
//! share a lane, and those that would overlap in it share a bar.

use std::collections::{BTreeMap, HashMap};

use super::colour;
use super::ids::RowIds;
use crate::error::Result;
use crate::store::{Masks, Run, Store, StoredFlow};
use crate::wording::{duration, instant, ranges};

const BARS_SHOWN: u32 = 5000;
const LANES_SHOWN: usize = 40;
const LEAST_WIDTH_PERCENT: f64 = 1.0;

pub struct Timeline {
    pub lanes: Vec<Lane>,
    /// Each snapshot's name and position, as a percentage of the width.
    pub marks: Vec<(String, f64)>,
    pub start: String,
    pub end: String,
    pub left_out: usize,
}

pub struct Lane {
    pub holder: String,
    pub caller: String,
    pub kind: &'static str,
    pub longest: String,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub left_percent: f64,
    pub width_percent: f64,
    pub rows: RowIds,
    /// Describes the bar's first copy.
    first: String,
    copies: u64,
}

impl Bar {
    pub fn title(&self) -> String {
        match self.copies {
            1 => self.first.clone(),
            copies => format!("{copies} copies, starting with {}", self.first),
        }
    }
}

/// Joins the bars that overlap, so that none hides another.
fn merged(mut bars: Vec<Bar>) -> Vec<Bar> {
    bars.sort_by(|a, b| a.left_percent.total_cmp(&b.left_percent));
    let mut apart = Vec::<Bar>::new();
    for bar in bars {
        match apart.last_mut() {
            Some(last) if bar.left_percent < last.left_percent + last.width_percent => {
                let reach = bar.left_percent + bar.width_percent - last.left_percent;
                last.width_percent = last.width_percent.max(reach);
                last.copies += bar.copies;
                last.rows.absorb(bar.rows);
            }
            _ => apart.push(bar),
        }
    }
    apart
}

impl Timeline {
    pub fn read(
        store: &Store,
        run: &Run,
        snapshots: &[(String, u64)],
        masks: &Masks,
    ) -> Result<Self> {
        let longest_lived = store.longest_lived_flows(run, BARS_SHOWN, masks)?;
        let flows = longest_lived.items;

        let times = flows.iter().map(|flow| flow.written_ns);
        let start = times.chain(snapshots.iter().map(|&(_, ns)| ns)).min();
        let start = start.unwrap_or_default();
        let percent =
            |ns: u64| 100.0 * ns as f64 / run.ended_ns.saturating_sub(start).max(1) as f64;
        let life = |flow: &StoredFlow| {
            (flow.overwritten_ns.unwrap_or(run.ended_ns)).saturating_sub(flow.written_ns)
        };
        let spell_life = |flow: &StoredFlow| match flow.overwritten_ns {
            Some(_) => duration(life(flow)),
            None => "never overwritten".to_owned(),
        };

        let mut lanes = BTreeMap::<_, Vec<_>>::new();
        for flow in &flows {
            lanes
                .entry((&flow.holder, &flow.caller))
                .or_default()
                .push(flow);
        }
        let mut lanes = Vec::from_iter(lanes.into_values());
        for lane in &mut lanes {
            lane.sort_by_key(|flow| std::cmp::Reverse((flow.overwritten_ns.is_none(), life(flow))));
        }
        lanes.sort_by_key(|lane| std::cmp::Reverse(life(lane[0])));
        lanes.truncate(LANES_SHOWN);
        lanes.sort_by_cached_key(|lane| lane.iter().map(|flow| flow.id).min());

        let mut rows = HashMap::<_, RowIds>::new();
        let drawn = Vec::from_iter(lanes.iter().flatten().map(|flow| flow.id));
        for (flow, row) in store.rows_of_flows(&drawn)? {
            rows.entry(flow).or_default().add([row]);
        }
        let bar = |flow: &&StoredFlow| Bar {
            left_percent: percent(flow.written_ns - start).min(100.0 - LEAST_WIDTH_PERCENT),
            width_percent: percent(life(flow)).max(LEAST_WIDTH_PERCENT),
            rows: rows.get(&flow.id).cloned().unwrap_or_default(),
            copies: 1,
            first: format!(
                "flow {}: {} of {}, written at {}; {}",
                flow.id,
                match (flow.positions.is_empty(), flow.unknown_positions) {
                    (true, _) => "bytes at unknown offsets".to_owned(),
                    (false, true) => format!("bytes {} and others", ranges(&flow.positions)),
                    (false, false) => format!("bytes {}", ranges(&flow.positions)),
                },
                flow.secret,
                instant(flow.written_ns),
                spell_life(flow)
            ),
        };
        let lane = |flows: &Vec<&StoredFlow>| Lane {
            holder: flows[0].holder.label(),
            caller: flows[0].caller.clone().unwrap_or_default(),
            kind: colour::of_holder(&flows[0].holder),
            longest: spell_life(flows[0]),
            bars: merged(flows.iter().map(bar).collect()),
        };
        let mark = |(name, ns): &(String, u64)| (name.clone(), percent(ns - start));
        Ok(Self {
            lanes: lanes.iter().map(lane).collect(),
            marks: snapshots.iter().map(mark).collect(),
            start: instant(start),
            end: instant(run.ended_ns),
            left_out: longest_lived.total - lanes.iter().map(Vec::len).sum::<usize>(),
        })
    }
}
