//! Prints each measurement as a ratio to the baseline's measurement in the same round.

use comfy_table::{Table, presets};

/// For each round, a figure for each piece of work.
pub type Rounds = Vec<Vec<f64>>;

/// The first of `columns` is the baseline, and is printed in `unit`.
pub fn table(work: &[&str], unit: &str, columns: &[(&str, &Rounds)]) -> Table {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN);
    table.set_header(
        ["work"]
            .into_iter()
            .chain(columns.iter().map(|(title, _)| *title)),
    );
    let baseline = columns[0].1;
    for (index, name) in work.iter().enumerate() {
        let mut row = vec![
            name.to_string(),
            spread(baseline.iter().map(|it| it[index]), unit),
        ];
        for (_, rounds) in &columns[1..] {
            let pairs = rounds.iter().zip(baseline);
            row.push(spread(pairs.map(|(a, b)| a[index] / b[index]), "x"));
        }
        table.add_row(row);
    }
    table
}

/// Formats the median with the minimum and maximum, or one exact figure if all are equal.
pub fn spread(values: impl Iterator<Item = f64>, unit: &str) -> String {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    let [least, median, greatest] = [0, values.len() / 2, values.len() - 1].map(|at| values[at]);
    match least == greatest {
        true => format!("{median:.4}{unit}"),
        false => format!("{median:.2}{unit} ({least:.2} to {greatest:.2})"),
    }
}
