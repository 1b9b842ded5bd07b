//! The facts that the store keeps only in the text of `detail`. No other code parses that text.

use linger_records::ProcessStrings;

use super::columns::{Named, stored_by_name};

/// Introspection joins its remarks on a holder with this separator.
const SEPARATOR: &str = "; ";

stored_by_name!(ProcessStrings = ProcessStrings::ALL);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Detail {
    /// Set if the bytes are in the strings that `execve` puts at the top of the stack.
    pub process_strings: Option<ProcessStrings>,
}

impl From<&str> for Detail {
    fn from(text: &str) -> Self {
        Self {
            process_strings: text.split(SEPARATOR).find_map(ProcessStrings::from_name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remarks_that_introspection_writes_are_found_among_others() {
        for &strings in ProcessStrings::ALL {
            let name = strings.name();
            for text in [name.to_owned(), format!("{name}; found by search")] {
                assert_eq!(Detail::from(&*text).process_strings, Some(strings));
            }
        }
    }

    #[test]
    fn a_name_that_the_guest_chose_is_not_taken_for_a_remark() {
        let detail = Detail::from("written by arguments (7)");
        assert_eq!(detail.process_strings, None);
    }
}
