//! Times as ratios to the baseline's in the same round.

use std::time::Duration;

use comfy_table::{Table, presets};

/// For each round, the time of each piece of work.
type Rounds = [Vec<Duration>];

pub fn table(work: &[&str], baseline: &Rounds, columns: &[(&str, &Rounds)]) -> Table {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN);
    let titles = columns.iter().map(|(title, _)| *title);
    table.set_header(["work", "unpatched QEMU"].into_iter().chain(titles));
    for (index, name) in work.iter().enumerate() {
        let seconds = |round: &Vec<Duration>| round[index].as_secs_f64();
        let mut row = vec![name.to_string(), spread(baseline.iter().map(seconds), " s")];
        for (_, rounds) in columns {
            let pairs = rounds.iter().zip(baseline);
            row.push(spread(pairs.map(|(a, b)| seconds(a) / seconds(b)), "x"));
        }
        table.add_row(row);
    }
    table
}

/// The median, then the least and the greatest.
fn spread(values: impl Iterator<Item = f64>, unit: &str) -> String {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    let [least, median, greatest] = [0, values.len() / 2, values.len() - 1].map(|at| values[at]);
    format!("{median:.2}{unit} ({least:.2} to {greatest:.2})")
}
