//! Lays out the flows that led to recoverable rows as a tree, from the top down. Copies with the same
//! holder and caller share a node.
//!
//! Each node has a line of its own, so the tree fits a phone or a sheet of paper however many branches it
//! has. A node's largest branch goes on straight below it, which keeps the indentation shallow.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::colour;
use super::ids::RowIds;
use super::table::Table;
use crate::store::read::charts::LastWrite;
use crate::store::read::trace::chain;

const NODES_SHOWN: usize = 120;

pub struct Graph {
    /// The nodes from the top down. The page numbers them from 1.
    pub nodes: Vec<Node>,
    pub left_out: usize,
}

#[derive(Default)]
pub struct Node {
    pub holder: String,
    pub caller: String,
    pub kind: &'static str,
    pub rows: RowIds,
    /// Whether the node still has a recoverable row in the last snapshot.
    pub remains: bool,
    /// Whether an indented list starts with this node, and how many such lists end with it.
    pub starts_branch: bool,
    pub ends_branches: usize,
    /// The node from which this node's first copy was made.
    parent: Option<usize>,
    sources: BTreeSet<usize>,
    /// The numbers of the other nodes from which copies were made.
    pub other_sources: Vec<String>,
}

impl Graph {
    pub fn new(table: &Table, last_writes: Vec<LastWrite>) -> Self {
        let rows = table.entries.iter().map(|entry| &entry.row);
        let ends = rows.filter(|it| it.recoverable).filter_map(|it| it.flow_id);
        let (mut nodes, mut numbers) = (Vec::<Node>::new(), HashMap::new());
        let mut left_out = HashSet::new();
        for end in ends {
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
                        parent,
                        ..Node::default()
                    });
                    nodes.len() - 1
                });
                (nodes[number].sources).extend(parent.filter(|&it| it != number));
                parent = Some(number);
            }
        }
        for write in &last_writes {
            let key = (&write.holder, &write.caller);
            if let Some(&number) = numbers.get(&key) {
                nodes[number].rows.add(write.rows.iter().copied());
                nodes[number].remains |= write.remains;
            } else {
                left_out.insert(key);
            }
        }
        Self {
            nodes: in_order(nodes),
            left_out: left_out.len(),
        }
    }
}

fn in_order(mut nodes: Vec<Node>) -> Vec<Node> {
    // A parent comes before its children, so going backwards sums up each branch.
    let mut sizes = vec![1; nodes.len()];
    for (number, node) in nodes.iter().enumerate().rev() {
        if let Some(parent) = node.parent {
            sizes[parent] += sizes[number];
        }
    }
    let mut order = Vec::new();
    for root in children(&nodes, None) {
        add_branch(root, &mut nodes, &sizes, &mut order);
    }
    let lines = HashMap::<usize, usize>::from_iter(order.iter().copied().zip(1..));
    let take = |&number: &usize| {
        let mut node = std::mem::take(&mut nodes[number]);
        let others = node.sources.iter().filter(|&&it| Some(it) != node.parent);
        let others = BTreeSet::from_iter(others.map(|it| lines[it]));
        node.other_sources = others.iter().map(usize::to_string).collect();
        node
    };
    order.iter().map(take).collect()
}

fn children(nodes: &[Node], parent: Option<usize>) -> Vec<usize> {
    Vec::from_iter((0..nodes.len()).filter(|&it| nodes[it].parent == parent))
}

fn add_branch(start: usize, nodes: &mut [Node], sizes: &[usize], order: &mut Vec<usize>) {
    nodes[start].starts_branch = true;
    let mut next = Some(start);
    while let Some(number) = next {
        order.push(number);
        let mut branches = children(nodes, Some(number));
        branches.sort_by_key(|&it| sizes[it]);
        next = branches.pop();
        for branch in branches {
            add_branch(branch, nodes, sizes, order);
        }
    }
    nodes[order[order.len() - 1]].ends_branches += 1;
}
