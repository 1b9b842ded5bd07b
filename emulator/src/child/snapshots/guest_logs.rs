//! Reads the secrets that the guest writes to a log, such as a TLS server's session keys.

use linger_introspection::Survey;
use linger_scenario_format::limits;
use linger_scenario_format::script::GuestLog;

use crate::keys::log::{Log, LoggedValue};

pub struct LogReader {
    pub path: String,
    pub log: Log,
}

impl LogReader {
    pub fn new(GuestLog { name, path }: &GuestLog) -> Self {
        Self {
            path: path.clone(),
            log: Log::new(name),
        }
    }

    /// Reads the log again, and adds its new values.
    pub fn catch_up(&mut self, survey: &Survey) -> Result<(), String> {
        let read = match survey.read_file(&self.path, limits::GUEST_LOG_BYTES as u64) {
            Some(text) => self.add_lines(&text),
            None if survey.has_file(&self.path) => {
                Err(format!("it is over {} MiB", limits::GUEST_LOG_BYTES >> 20))
            }
            None if self.log.values.is_empty() => Ok(()),
            None => Err("it is gone".to_owned()),
        };
        read.map_err(|problem| format!("cannot read the log {}: {problem}", self.path))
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
            if self.log.values.iter().all(|it| it.bytes != value) {
                self.log.values.push(LoggedValue {
                    label: label_of(line, number),
                    bytes: value,
                    used_as: None,
                });
            }
            if self.log.values.len() > limits::LOGGED_VALUES {
                return Err(format!("it has over {} values", limits::LOGGED_VALUES));
            }
        }
        Ok(())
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
        let mut values = LogReader::new(&GuestLog { name, path });
        (texts.iter()).try_for_each(|text| values.add_lines(text.as_bytes()))?;
        Ok(values.log.secret().map(|secret| secret.value))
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
