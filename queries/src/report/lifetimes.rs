//! The plot of a heap's lifetimes: for each span, the share of bytes that outlive a given time.

use linger_records::SPANS;

use crate::error::Result;
use crate::store::{Masks, Run, SiteLifetimes, Store};
use crate::wording::duration;

const SITES_SHOWN: usize = 2000;
const WIDTH: f64 = 800.0;
const HEIGHT: f64 = 200.0;
/// The axis is logarithmic, and starts at 64 ns.
const FIRST_POWER: f64 = 6.0;
const CLASSES: [&str; 3] = ["file", "process", "free"];

pub struct Curve {
    pub span: &'static str,
    pub class: &'static str,
    pub points: String,
}

pub struct Plot {
    pub curves: Vec<Curve>,
    pub ticks: Vec<(f64, String)>,
    pub process: String,
    pub total: Line,
    pub sites: Vec<Line>,
    pub left_out: usize,
}

/// A line of the table. Each figure has the number by which it is sorted, and its text.
#[derive(Default)]
pub struct Line {
    pub site: String,
    pub figures: Vec<(u64, String)>,
}

impl From<SiteLifetimes> for Line {
    fn from(it: SiteLifetimes) -> Self {
        let counts = [
            it.allocated,
            it.written,
            it.freed,
            it.never_overwritten,
            it.holes,
        ];
        let span = |(mean, spread)| (mean, format!("{} ± {}", duration(mean), duration(spread)));
        let spans = it
            .spans_ns
            .iter()
            .map(|it| it.map(span).unwrap_or_default());
        let counts = counts.into_iter().map(|bytes| (bytes, bytes.to_string()));
        Self {
            figures: counts.chain(spans).collect(),
            site: it.site.unwrap_or("All sites".into()),
        }
    }
}

impl Plot {
    /// Returns `None` if the run measured no lifetimes.
    pub fn read(store: &Store, run: &Run, masks: &Masks) -> Result<Option<Self>> {
        let spreads = SPANS.iter().map(|span| store.lifetime_spread(run, span));
        let spreads = spreads.collect::<Result<Vec<_>>>()?;
        let Some(longest) = spreads.iter().flatten().map(|it| it.0).max() else {
            return Ok(None);
        };
        let powers = ((longest as f64).log2() - FIRST_POWER).max(1.0);
        let x = |ns: u64| (((ns as f64).log2() - FIRST_POWER).max(0.0) / powers * WIDTH).round();

        // Every written byte has an ideal span that ends, so that histogram counts all the bytes.
        let all: u64 = spreads[0].iter().map(|it| it.1).sum();
        let y = |gone: u64| gone as f64 / all as f64 * HEIGHT;

        let curves = spreads
            .iter()
            .zip(SPANS)
            .zip(CLASSES)
            .map(|((spread, span), class)| {
                let (mut gone, mut points) = (0, String::from("0,0"));
                for &(under_ns, bytes) in spread {
                    for (ns, more) in [(under_ns / 2, 0), (under_ns, bytes)] {
                        gone += more;
                        points += &format!(" {},{:.1}", x(ns), y(gone));
                    }
                }
                points += &format!(" {WIDTH},{:.1}", y(gone));
                Curve {
                    span,
                    class,
                    points,
                }
            });
        let ticks = (2..19)
            .map(|power| 10u64.pow(power))
            .take_while(|&it| it <= longest);
        let (process, all_sites) = store.measured_heap(run, masks)?;
        let lines = store.lifetimes(run, SITES_SHOWN, masks)?;
        let mut lines = lines.into_iter().map(Line::from);
        Ok(Some(Self {
            curves: curves.collect(),
            ticks: ticks.map(|ns| (x(ns), duration(ns))).collect(),
            process,
            total: lines.next().unwrap_or_default(),
            sites: lines.collect(),
            left_out: all_sites.saturating_sub(SITES_SHOWN),
        }))
    }
}
