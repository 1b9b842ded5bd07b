//! The kinds of result.

use linger_queries::{DERIVED, Description};
use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub enum Rule {
    Residue,
    Release,
    Derived,
    Fault,
    NothingFound,
}

impl Rule {
    /// A rule's place in this list is its value as a number.
    pub const ALL: [Self; 5] = [
        Self::Residue,
        Self::Release,
        Self::Derived,
        Self::Fault,
        Self::NothingFound,
    ];

    pub fn of(finding: &Description) -> Self {
        match finding.release_kind {
            _ if finding.form == DERIVED => Self::Derived,
            Some(_) => Self::Release,
            None => Self::Residue,
        }
    }

    pub fn id(self) -> &'static str {
        match self {
            Self::Residue => "secret-left-behind",
            Self::Release => "secret-in-freed-memory",
            Self::Derived => "secret-dependent-data",
            Self::Fault => "kefence-fault",
            Self::NothingFound => "expected-copy-missing",
        }
    }

    pub fn descriptor(self) -> Value {
        let (summary, help, weakness) = match self {
            Self::Residue => (
                "A secret is left behind",
                "Wipe the copy once it is no longer needed, with a call that the compiler cannot remove, such as explicit_bzero.",
                Some(226),
            ),
            Self::Release => (
                "Memory is freed with a secret in it",
                "Wipe the memory before it is freed, with explicit_bzero, or use kfree_sensitive in the kernel.",
                Some(244),
            ),
            Self::Derived => (
                "Data that depends on a secret is left behind",
                "Wipe the data, or call linger_declare_public if it is meant to be seen.",
                Some(226),
            ),
            Self::Fault => (
                "Kernel code has touched memory outside a live buffer",
                "Correct the access. Kefence's report names the code that allocated and freed the buffer.",
                Some(119),
            ),
            Self::NothingFound => (
                "A scenario does not show what it was written to show",
                "A check with expect = \"some\" found nothing, so the scenario's other checks may prove nothing. Correct its steps or the check.",
                None,
            ),
        };
        let tags = weakness.map(|it| ["security".to_owned(), format!("external/cwe/cwe-{it}")]);
        json!({
            "id": self.id(),
            "shortDescription": { "text": summary },
            "fullDescription": { "text": format!("{summary}.") },
            "help": { "text": help },
            "defaultConfiguration": { "level": "error" },
            "properties": { "tags": tags },
        })
    }
}
