//! Fits answers to a screen. All text that passes through here has its control characters escaped.

use console::Term;

use super::escape_controls;

const NARROWEST: usize = 80;
const WIDEST: usize = 110;
const GAP: &str = "  ";

pub fn screen_width() -> usize {
    let terminal = Term::stdout().size_checked();
    terminal.map_or(WIDEST, |(_, width)| usize::from(width).max(NARROWEST))
}

pub fn line(text: impl AsRef<str>) -> String {
    escape_controls(text.as_ref()) + "\n"
}

/// Shortens text by cutting out its middle, since the ends of a path or a name say the most.
pub fn shorten(text: &str, width: usize) -> String {
    let characters = Vec::from_iter(text.chars());
    if characters.len() <= width {
        return text.to_owned();
    }
    let kept = width.saturating_sub(1);
    let (start, end) = (
        &characters[..kept.div_ceil(2)],
        &characters[characters.len() - kept / 2..],
    );
    start.iter().chain(&['…']).chain(end).collect()
}

/// Wraps text at spaces to fit `width`. The first line starts with `lead`, and the others are
/// indented to match.
pub fn wrap(lead: &str, text: &str, width: usize) -> String {
    let indent = lead.chars().count();
    let room = width.saturating_sub(indent);
    let mut lines = Vec::<String>::new();
    for word in escape_controls(text).split(' ') {
        let word = shorten(word, room);
        match lines.last_mut() {
            Some(line) if line.chars().count() + 1 + word.chars().count() <= room => {
                *line += &format!(" {word}");
            }
            _ => lines.push(word),
        }
    }
    format!("{lead}{}\n", lines.join(&format!("\n{:indent$}", "")))
}

/// Prints each row on one line. The widest columns are shortened to fit, and empty ones are dropped.
pub fn fitted_table<const N: usize>(
    header: [&str; N],
    rows: &[[String; N]],
    width: usize,
) -> String {
    let used = Vec::from_iter((0..N).filter(|&at| rows.iter().any(|row| !row[at].is_empty())));
    let header = header.map(str::to_owned);
    let cells =
        |row: &[String; N]| Vec::from_iter(used.iter().map(|&at| escape_controls(&row[at])));
    let rows = Vec::from_iter([&header].into_iter().chain(rows).map(cells));

    let widest = |at: usize| rows.iter().map(|row| row[at].chars().count()).max();
    let mut widths = Vec::from_iter((0..used.len()).filter_map(widest));
    let room = width - GAP.len() * used.len().saturating_sub(1);
    widths
        .iter_mut()
        .for_each(|width| *width = room.min(*width));
    for _ in room..widths.iter().sum() {
        if let Some(widest) = widths.iter_mut().max() {
            *widest -= 1;
        }
    }
    let line = |row: &Vec<String>| {
        let cell = |(text, &width): (&String, &usize)| format!("{:width$}", shorten(text, width));
        let cells = Vec::from_iter(row.iter().zip(&widths).map(cell));
        cells.join(GAP).trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
