//! Lays out the graph of the flows that led to recoverable rows, from the top down. Copies with the
//! same holder and caller share a node.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::colour;
use super::table::Table;
use crate::store::read::trace::chain;

const NODES_SHOWN: usize = 120;
pub const NODE_WIDTH: usize = 216;
pub const NODE_HEIGHT: usize = 38;
const COLUMN_WIDTH: usize = NODE_WIDTH + 16;
const LAYER_HEIGHT: usize = NODE_HEIGHT + 26;

pub struct Graph {
    pub nodes: Vec<Node>,
    /// The `d` attribute of each edge's SVG path.
    pub edges: Vec<String>,
    pub width: usize,
    pub height: usize,
    pub left_out: usize,
}

pub struct Node {
    pub holder: String,
    pub caller: String,
    pub kind: &'static str,
    /// The node's recoverable row that exposes most of the secret.
    pub row: Option<i64>,
    /// Whether the node still has a recoverable row in the last snapshot.
    pub remains: bool,
    pub x: usize,
    pub y: usize,
    /// The node from which this node's first copy was made.
    parent: Option<usize>,
    layer: usize,
}

impl Graph {
    pub fn new(table: &Table, last_snapshot: &str) -> Self {
        let rows = table.entries.iter().map(|entry| &entry.row);
        let rows = rows
            .filter(|row| row.recoverable)
            .filter_map(|row| Some((row, row.flow_id?)));
        let (mut nodes, mut numbers) = (Vec::<Node>::new(), HashMap::new());
        let (mut edges, mut left_out) = (BTreeSet::new(), HashSet::new());
        for (row, end) in rows {
            let mut hops = chain(&table.flows, table.flows.get(&end));
            hops.retain(|flow| flow.id == end || !flow.holder.is_scratch());
            let mut parent = None;
            for flow in hops {
                let key = (&flow.holder, &flow.caller);
                if nodes.len() == NODES_SHOWN && !numbers.contains_key(&key) {
                    left_out.insert(key);
                    parent = None;
                    continue;
                }
                let number = *numbers.entry(key).or_insert_with(|| {
                    nodes.push(Node {
                        holder: flow.holder.label(),
                        caller: flow.caller.clone().unwrap_or_default(),
                        kind: colour::of_holder(&flow.holder),
                        row: None,
                        remains: false,
                        x: 0,
                        y: 0,
                        parent,
                        layer: parent.map_or(0, |parent: usize| nodes[parent].layer + 1),
                    });
                    nodes.len() - 1
                });
                edges.extend(
                    parent
                        .filter(|&from| from != number)
                        .map(|from| (from, number)),
                );
                if flow.id == end {
                    nodes[number].row.get_or_insert(row.id);
                    nodes[number].remains |= row.snapshot == last_snapshot;
                }
                parent = Some(number);
            }
        }
        let (width, height) = lay_out(&mut nodes);
        let edges = edges
            .iter()
            .map(|&(from, to)| edge(&nodes[from], &nodes[to]));
        Self {
            edges: edges.collect(),
            nodes,
            width,
            height,
            left_out: left_out.len(),
        }
    }
}

/// Puts each node under its parent, or in the next free column, and returns the width and height.
fn lay_out(nodes: &mut [Node]) -> (usize, usize) {
    let layers = nodes.iter().map(|node| node.layer + 1).max().unwrap_or(0);
    let mut width = 0;
    for layer in 0..layers {
        let members = (0..nodes.len()).filter(|&number| nodes[number].layer == layer);
        let wanted = |number: usize| {
            (
                nodes[number].parent.map_or(0, |parent| nodes[parent].x),
                number,
            )
        };
        let mut members = Vec::from_iter(members.map(wanted));
        members.sort_unstable();
        // The picture grows no wider than its widest layer needs.
        width = width.max(members.len() * COLUMN_WIDTH);
        let mut free = 0;
        for (index, &(x, number)) in members.iter().enumerate() {
            let furthest = width - (members.len() - index) * COLUMN_WIDTH;
            nodes[number].x = x.clamp(free, furthest);
            nodes[number].y = layer * LAYER_HEIGHT;
            free = nodes[number].x + COLUMN_WIDTH;
        }
    }
    (width, layers * LAYER_HEIGHT)
}

/// An edge that skips a layer or leads upwards is drawn at the side, so that it overlaps no direct edge.
fn edge(from: &Node, to: &Node) -> String {
    if to.layer == from.layer + 1 {
        let (x1, x2) = (from.x + NODE_WIDTH / 2, to.x + NODE_WIDTH / 2);
        let (y1, y2) = (from.y + NODE_HEIGHT, to.y);
        format!("M{x1} {y1} C{x1} {} {x2} {y1} {x2} {y2}", y2 - 8)
    } else {
        let (x1, x2) = (from.x + NODE_WIDTH, to.x + NODE_WIDTH);
        let (y1, y2) = (from.y + NODE_HEIGHT / 2, to.y + NODE_HEIGHT / 2);
        format!("M{x1} {y1} C{} {y1} {} {y2} {x2} {y2}", x1 + 24, x2 + 24)
    }
}
