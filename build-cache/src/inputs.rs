//! The record of which packages, in which versions, an entry was made from.
//!
//! A record is one line of words, the same on disk and in a run's store:
//!
//! | Word | Stands for |
//! |---|---|
//! | `NAME=VERSION` | A binary package from Debian 13. |
//! | `backports:NAME=VERSION` | A binary package from Debian 13 with its backports. |
//! | `bookworm:NAME=VERSION` | A binary package from Debian 12. |
//! | `src:NAME=VERSION` | A source package from Debian's archive. |
//! | `host:NAME=VERSION` | Something that the host supplied, such as its compiler. |
//! | `unknown` | Other inputs, of which there is no record. |

use std::collections::BTreeSet;
use std::fmt;

use crate::Suite;

const UNKNOWN: &str = "unknown";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    SourcePackage,
    BinaryPackage(Suite),
    Host,
}

impl Origin {
    fn prefix(self) -> &'static str {
        match self {
            Self::SourcePackage => "src:",
            Self::BinaryPackage(Suite::Stable) => "",
            Self::BinaryPackage(Suite::Backports) => "backports:",
            Self::BinaryPackage(Suite::Previous) => "bookworm:",
            Self::BinaryPackage(Suite::Next) => "forky:",
            Self::BinaryPackage(Suite::Debug) => "debug:",
            Self::Host => "host:",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Input {
    pub origin: Origin,
    pub name: String,
    pub version: String,
}

impl Input {
    pub fn new(origin: Origin, name: &str, version: &str) -> Self {
        Self {
            origin,
            name: name.to_owned(),
            version: version.to_owned(),
        }
    }

    /// The packages in text with Debian's control format, such as dpkg's status file.
    pub fn listed_in(control: &str, origin: Origin) -> impl Iterator<Item = Self> {
        control.split("\n\n").filter_map(move |stanza| {
            let field = |name| stanza.lines().find_map(|line| line.strip_prefix(name));
            Some(Self::new(origin, field("Package: ")?, field("Version: ")?))
        })
    }

    fn parse(word: &str) -> Option<Self> {
        let (name, version) = word.split_once('=')?;
        // Debian 13 has no prefix, so it comes last.
        let suites = [
            Suite::Backports,
            Suite::Previous,
            Suite::Next,
            Suite::Stable,
        ];
        [Origin::SourcePackage, Origin::Host]
            .into_iter()
            .chain(suites.map(Origin::BinaryPackage))
            .find_map(|it| Some(Self::new(it, name.strip_prefix(it.prefix())?, version)))
    }
}

/// All that an entry was made from, including the inputs of other entries that its build used.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inputs {
    known: BTreeSet<Input>,
    has_unknown: bool,
}

impl Inputs {
    /// An empty record counts as unknown, because every artefact is made from something.
    pub(crate) fn parse(record: &str) -> Self {
        let words = Vec::from_iter(record.split_whitespace().map(Input::parse));
        Self {
            has_unknown: words.is_empty() || words.contains(&None),
            known: words.into_iter().flatten().collect(),
        }
    }

    pub fn known(&self) -> impl Iterator<Item = &Input> {
        self.known.iter()
    }

    /// Whether some inputs have no record, as in an entry that an older linger built.
    pub fn has_unknown(&self) -> bool {
        self.has_unknown
    }

    pub(crate) fn add(&mut self, input: Input) {
        self.known.insert(input);
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.known.extend(other.known);
        self.has_unknown |= other.has_unknown;
    }
}

/// The union of several records.
impl FromIterator<Inputs> for Inputs {
    fn from_iter<I: IntoIterator<Item = Inputs>>(records: I) -> Self {
        let mut all = Self::default();
        records.into_iter().for_each(|record| all.merge(record));
        all
    }
}

impl fmt::Display for Inputs {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let word = |it: &Input| format!("{}{}={}", it.origin.prefix(), it.name, it.version);
        let mut words = Vec::from_iter(self.known.iter().map(word));
        words.extend(self.has_unknown.then(|| UNKNOWN.to_owned()));
        formatter.write_str(&words.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_reads_back_as_it_was_written() {
        let record = "src:a=1:2+ds-3 b=4~5 backports:b=7 host:c=6";
        let inputs = Inputs::parse(record);
        let origins = Vec::from_iter(inputs.known().map(|input| input.origin));
        assert_eq!(
            origins,
            [
                Origin::SourcePackage,
                Origin::BinaryPackage(Suite::Stable),
                Origin::BinaryPackage(Suite::Backports),
                Origin::Host
            ]
        );
        assert_eq!(inputs.to_string(), record);
        assert!(!inputs.has_unknown());
    }

    #[test]
    fn an_empty_or_damaged_record_is_unknown() {
        assert_eq!(Inputs::parse("").to_string(), "unknown");
        assert_eq!(Inputs::parse("a=1 b").to_string(), "a=1 unknown");
    }

    #[test]
    fn a_control_file_yields_each_package() {
        let status = "Package: a\nDescription: x\n Version: 9\nVersion: 1\n\n\
                      Package: b\nConfig-Version: 8\nVersion: 2\n\n";
        let origin = Origin::BinaryPackage(Suite::Stable);
        assert_eq!(
            Vec::from_iter(Input::listed_in(status, origin)),
            [Input::new(origin, "a", "1"), Input::new(origin, "b", "2")]
        );
    }
}
