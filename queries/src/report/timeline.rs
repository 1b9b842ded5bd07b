//! Draws a bar for each copy, from its write to its overwrite. Copies with the same holder and caller
//! share a lane.

use std::collections::BTreeMap;

use super::colour;
use crate::error::Result;
use crate::store::{Masks, Run, Store, StoredFlow};
use crate::wording::{duration, instant, ranges};

const BARS_SHOWN: u32 = 5000;
const LANES_SHOWN: usize = 40;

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
    pub title: String,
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

        let bar = |flow: &&StoredFlow| Bar {
            left_percent: percent(flow.written_ns - start),
            width_percent: percent(life(flow)),
            title: format!(
                "Flow {}: {} of {}, written at {}; {}",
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
            bars: flows.iter().map(bar).collect(),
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
