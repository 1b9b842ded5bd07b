//! Decides how much to print about each hop (one copy in a chain), so that a long chain stays readable.

use std::collections::HashSet;
use std::ops::Range;

use linger_queries::StoredFlow;

/// A chain of up to this many hops is printed in full.
const SHORT_CHAIN: usize = 8;
/// An outline with more parts than this has its middle left out.
const LONGEST_OUTLINE: usize = 40;

/// One item of the outline. Its numbers are indices into the chain.
pub enum Part {
    Paragraph(usize),
    Line(usize),
    /// Hops that repeat earlier ones, as those of a loop do.
    Repeats(Range<usize>),
    /// A series of hops through stacks and registers that is too long to give each hop a line.
    Scratch(Range<usize>),
    LeftOut(Range<usize>),
}

impl Part {
    fn hops(&self) -> Range<usize> {
        match self {
            Self::Paragraph(hop) | Self::Line(hop) => *hop..hop + 1,
            Self::Repeats(hops) | Self::Scratch(hops) | Self::LeftOut(hops) => hops.clone(),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Notable,
    Scratch,
    Repeat,
}

pub fn outline(chain: &[&StoredFlow], in_full: bool) -> Vec<Part> {
    if in_full || chain.len() <= SHORT_CHAIN {
        return (0..chain.len()).map(Part::Paragraph).collect();
    }
    let mut seen = HashSet::new();
    let kinds = chain.iter().enumerate().map(|(hop, flow)| {
        let is_new = seen.insert(flow.site());
        match () {
            _ if hop == 0 || hop == chain.len() - 1 => Kind::Notable,
            _ if flow.holder.is_scratch() => Kind::Scratch,
            _ if is_new => Kind::Notable,
            _ => Kind::Repeat,
        }
    });
    let (mut parts, mut start) = (Vec::new(), 0);
    for stretch in
        Vec::from_iter(kinds).chunk_by(|a, b| (*a == Kind::Notable) == (*b == Kind::Notable))
    {
        let hops = start..start + stretch.len();
        start = hops.end;
        match stretch {
            [Kind::Notable, ..] => parts.extend(hops.map(Part::Paragraph)),
            [_] | [_, _] => parts.extend(hops.map(Part::Line)),
            _ if stretch.contains(&Kind::Repeat) => parts.push(Part::Repeats(hops)),
            _ => parts.push(Part::Scratch(hops)),
        }
    }
    if parts.len() > LONGEST_OUTLINE {
        let middle = LONGEST_OUTLINE / 2..parts.len() - LONGEST_OUTLINE / 2;
        let hops = parts[middle.start].hops().start..parts[middle.end].hops().start;
        parts.splice(middle, [Part::LeftOut(hops)]);
    }
    parts
}
