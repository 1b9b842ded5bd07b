//! Secrets that the guest writes to a log, such as a TLS server's session keys.
//!
//! All the values of one log are joined, and count as one secret. That secret's exposure then tells
//! how many of the values are still in the machine.

use linger_introspection::Survey;
use linger_records::Row;
use linger_scenario_format::limits;
use linger_scenario_format::script::{GuestLog, Secret};
use linger_taint_engine::residue::Examiner;

use crate::keys::orders::Log;

/// A row can have several values if they lie side by side.
const MAX_DESCRIBED_VALUES: usize = 8;

pub struct LoggedValues {
    pub log: GuestLog,
    /// The values are in the order in which they were first seen.
    values: Vec<Vec<u8>>,
    /// What the log calls each value.
    labels: Vec<String>,
}

impl LoggedValues {
    pub fn new(log: GuestLog) -> Self {
        let (values, labels) = Default::default();
        Self {
            log,
            values,
            labels,
        }
    }

    /// Joins the values into one secret. Returns `None` until the log has had a value.
    pub fn secret(&self) -> Option<Secret> {
        (!self.values.is_empty()).then(|| Secret::new(self.log.name.clone(), self.values.concat()))
    }

    /// Reads the log again, and adds its new values.
    pub fn catch_up(&mut self, survey: &Survey) -> Result<(), String> {
        let read = match survey.read_file(&self.log.path, limits::GUEST_LOG_BYTES as u64) {
            Some(text) => self.add_lines(&text),
            None if survey.has_file(&self.log.path) => {
                Err(format!("it is over {} MiB", limits::GUEST_LOG_BYTES >> 20))
            }
            None if self.values.is_empty() => Ok(()),
            None => Err("it is gone".to_owned()),
        };
        read.map_err(|problem| format!("cannot read the log {}: {problem}", self.log.path))
    }

    fn add_lines(&mut self, text: &[u8]) -> Result<(), String> {
        let lines = (1..).zip(text.split_inclusive(|&byte| byte == b'\n'));
        // A line without its newline may still be being written.
        for (number, line) in lines.filter(|(_, line)| line.ends_with(b"\n")) {
            let line = line.trim_ascii();
            if line.is_empty() || line.starts_with(b"#") {
                continue;
            }
            let word = line.rsplit(u8::is_ascii_whitespace).next().unwrap_or(line);
            let (least, most) = (limits::LEAST_WATCHED_BYTES, limits::LOGGED_VALUE_BYTES);
            let is_searchable = |value: &Vec<u8>| {
                value.len() <= most && value.iter().filter(|&&byte| byte != 0).count() >= least
            };
            let value = hex::decode(word)
                .ok()
                .filter(is_searchable)
                .ok_or_else(|| {
                    format!("line {number} does not end in the hex of {least} to {most} bytes")
                })?;
            if !self.values.contains(&value) {
                self.values.push(value);
                self.labels.push(label_of(line, number));
            }
            if self.values.len() > limits::LOGGED_VALUES {
                return Err(format!("it has over {} values", limits::LOGGED_VALUES));
            }
        }
        Ok(())
    }

    pub fn as_log(&self) -> Log {
        Log {
            name: self.log.name.clone(),
            values: self.values.clone(),
        }
    }

    /// Gives an examiner that finds all the values, and their long pieces, in one pass.
    pub fn examiner(&self) -> Examiner {
        Examiner::watching_each(&self.log.name, &self.values)
    }

    /// Says in each row which of the values it holds.
    pub fn describe(&self, rows: &mut [Row]) {
        let ends = self.values.iter().scan(0, |end, value| {
            *end += value.len() as u32;
            Some(*end)
        });
        let ends = Vec::from_iter(ends);
        let value_at = |&position: &u32| ends.partition_point(|&end| end <= position);
        for row in rows {
            let pieces = row.positions.chunk_by(|a, b| value_at(a) == value_at(b));
            let described = pieces.take(MAX_DESCRIBED_VALUES).map(|piece| {
                let index = value_at(&piece[0]);
                let label = &self.labels[index];
                match self.values[index].len() {
                    total if total == piece.len() => label.clone(),
                    total => format!("{} of the {total} bytes of {label}", piece.len()),
                }
            });
            row.assessment.description = Some(Vec::from_iter(described).join(" and "));
        }
    }
}

/// The label is the first of a line's words, if it has more than its value.
fn label_of(line: &[u8], number: usize) -> String {
    match line.iter().position(u8::is_ascii_whitespace) {
        Some(end) => {
            let label = String::from_utf8_lossy(&line[..end.min(limits::NAME_BYTES)]);
            format!("{label} from line {number} of the log")
        }
        None => format!("the value from line {number} of the log"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(texts: &[&str]) -> Result<Option<Vec<u8>>, String> {
        let (name, path) = ("keys".to_owned(), "/keys".to_owned());
        let mut values = LoggedValues::new(GuestLog { name, path });
        (texts.iter()).try_for_each(|text| values.add_lines(text.as_bytes()))?;
        Ok(values.secret().map(|secret| secret.value))
    }

    #[test]
    fn each_finished_line_gives_its_last_word_once() {
        let first = "# keys\n\nLABEL 00 616263646566\r\n4142";
        let emptied = "414243444546\n616263646566\n";
        assert_eq!(read(&[first]), Ok(Some(b"abcdef".into())));
        assert_eq!(read(&[first, emptied]), Ok(Some(b"abcdefABCDEF".into())));
        assert_eq!(read(&["# keys\n"]), Ok(None));
    }

    #[test]
    fn what_cannot_be_searched_for_is_an_error() {
        for line in ["no hex\n", "6162\n", "610000000000000062\n"] {
            assert!(read(&[line]).unwrap_err().starts_with("line 1 "), "{line}");
        }
        let many = (0..=limits::LOGGED_VALUES).map(|it| format!("616263646566{it:04x}\n"));
        assert!(read(&[&String::from_iter(many)]).is_err());
    }
}
