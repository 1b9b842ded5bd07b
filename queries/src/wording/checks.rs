//! Puts the stored message of a check into plain words.

use std::sync::LazyLock;

use linger_scenario_format::{Check, Expectation, View};

use super::phrases::{Phrase, Phrasebook};
use crate::store::CheckResult;

/// A stored message is a reason and any remarks, joined by this separator.
const SEPARATOR: &str = "; ";

/// The parts of a stored message that need other words. The other parts are plain as they are.
const PHRASES: &[Phrase] = &[
    ("found 1 bytes", |_| "found 1 byte".into()),
    (r"let by (\d+) bytes of other forms", |it| {
        format!("found nothing{}", ignored(&it[1]))
    }),
    (
        r"let by (\d+) bytes of other forms and (\d+) allowed bytes",
        |it| {
            format!(
                "found only {} that the check allows{}",
                bytes(&it[2]),
                ignored(&it[1])
            )
        },
    ),
    ("only for the kernel (`.*`)", |it| {
        format!("this check applies only to the kernel {}", &it[1])
    }),
    ("only with the layer (`.*`)", |it| {
        format!(
            "this check applies only when the layer {} is in use",
            &it[1]
        )
    }),
    ("the run has no verdict", |_| {
        "the run itself has no verdict, so its results may be incomplete".into()
    }),
    ("the run has (.*)", |it| {
        format!("the run's snapshots are: {}", &it[1])
    }),
    ("no secret had entered the machine yet", |_| {
        "the snapshot was taken before any secret entered the machine, so it proves nothing".into()
    }),
    ("its `where` matches nothing in the whole run", |_| {
        "the check's `where` matches nothing in the whole run, so it may be mistaken".into()
    }),
    (
        "its `where` matches nothing of the program's own in the whole run, and it sees no file and \
         no buffer of the kernel's",
        |_| {
            "the check's `where` matches nothing of the program's own memory or registers in the \
             whole run, and this check does not cover files or kernel buffers"
                .into()
        },
    ),
    ("if that is right, (add `.*)", |it| {
        format!("if no match is expected, {}", &it[1])
    }),
    ("no allocation was guarded", |_| {
        "Kefence guarded no allocation, so it could not have found a fault".into()
    }),
    (
        "that takes the kernel `secure`, and code that is built with -DKEFENCE",
        |_| "use the kernel `secure`, and build the code under test with -DKEFENCE".into(),
    ),
    (r"(\S+) had not entered yet", |it| {
        format!("the secret {} had not entered the machine yet", &it[1])
    }),
    ("unused allowance: (.*)", |it| {
        format!("an allowance matched nothing: {}", &it[1])
    }),
    (r"allowance exceeded, (\d+) bytes of (\d+): (.*)", |it| {
        let (matched, limit) = (bytes(&it[1]), &it[2]);
        format!(
            "an allowance matched {matched}, which exceeds its limit of {limit}: {}",
            &it[3]
        )
    }),
    (r"(\d+) allowed: (.*)", |it| {
        let plural = if &it[1] == "1" { "" } else { "s" };
        format!("an allowance excused {} fault{plural}: {}", &it[1], &it[2])
    }),
];

fn bytes(digits: &str) -> String {
    format!("{digits} byte{}", if digits == "1" { "" } else { "s" })
}

fn ignored(digits: &str) -> String {
    match digits {
        "0" => String::new(),
        _ => format!(
            " (ignoring {} of taint that the check does not count)",
            bytes(digits)
        ),
    }
}

impl CheckResult {
    /// What follows "expect none" to name the check's view.
    pub fn subject(&self) -> &'static str {
        match self.view {
            View::Residue => "",
            View::Faults => " of faults",
            View::Releases => " of releases",
        }
    }

    /// The check's name, or else a sentence that is true if the check passes.
    pub fn title(&self) -> String {
        if let Some(name) = &self.name {
            return name.clone();
        }
        let (at, condition) = (&self.snapshot, self.condition.as_deref());
        let rest_after = |own: &str| match condition?.strip_prefix(own)? {
            "" => Some(None),
            rest => Some(Some(rest.strip_prefix(" AND (")?.strip_suffix(')')?)),
        };
        let (claim, condition) = match (self.expectation, self.view) {
            (Expectation::None, View::Releases)
                if let Some(rest) = rest_after(Check::FILE_COPIES) =>
            {
                (
                    format!(
                        "the program unmaps no copy of a file with a secret in it up to `{at}`"
                    ),
                    rest,
                )
            }
            (Expectation::None, View::Releases) if let Some(rest) = rest_after("in_program") => (
                format!("the program frees no memory with a secret in it up to `{at}`"),
                rest,
            ),
            (Expectation::None, View::Residue) if let Some(rest) = rest_after("in_program") => {
                (format!("the program leaves no secret at `{at}`"), rest)
            }
            (Expectation::None, View::Residue) => {
                (format!("no secret is left at `{at}`"), condition)
            }
            (Expectation::Some, View::Residue) => {
                (format!("a secret is present at `{at}`"), condition)
            }
            (Expectation::None, View::Releases) => (
                format!("no memory is freed with a secret in it up to `{at}`"),
                condition,
            ),
            (Expectation::Some, View::Releases) => (
                format!("memory is freed with a secret in it up to `{at}`"),
                condition,
            ),
            (Expectation::None, View::Faults) => {
                (format!("Kefence reports no fault up to `{at}`"), condition)
            }
            (Expectation::Some, View::Faults) => {
                (format!("Kefence reports a fault up to `{at}`"), condition)
            }
        };
        let words = condition
            .iter()
            .flat_map(|it| ["where"].into_iter().chain(it.split_whitespace()));
        Vec::from_iter([&*claim].into_iter().chain(words)).join(" ")
    }

    /// The reason for the verdict, in plain words.
    pub fn explanation(&self) -> String {
        explain(&self.message)
    }
}

/// A part that is not in the table, such as one with a masked word, is printed as it is stored.
fn explain(message: &str) -> String {
    static BOOK: LazyLock<Phrasebook> = LazyLock::new(|| Phrasebook::new(PHRASES));
    let plain = |part| BOOK.translate(part).unwrap_or_else(|| part.to_owned());
    Vec::from_iter(message.split(SEPARATOR).map(plain)).join(SEPARATOR)
}

#[cfg(test)]
mod tests {
    use linger_scenario_format::Layer;

    use super::*;
    use crate::judge::message::{Reason, Remark, message};

    #[track_caller]
    fn assert_reason(reason: Reason, plain: &str) {
        assert_eq!(explain(&reason.to_string()), plain);
    }

    #[track_caller]
    fn assert_remark(remark: Remark, plain: &str) {
        let stored = message(&Reason::FoundBytes(8), &[remark]);
        assert_eq!(explain(&stored), format!("found 8 bytes; {plain}"));
    }

    #[test]
    fn the_reasons_for_a_pass_or_a_failure_are_plain() {
        let nothing = |other, allowed| Reason::FoundNoBytes { other, allowed };
        assert_reason(nothing(0, 0), "found nothing");
        assert_reason(
            nothing(32, 0),
            "found nothing (ignoring 32 bytes of taint that the check does not count)",
        );
        assert_reason(nothing(0, 8), "found only 8 bytes that the check allows");
        assert_reason(
            nothing(1, 1),
            "found only 1 byte that the check allows (ignoring 1 byte of taint that the \
             check does not count)",
        );
        assert_reason(Reason::FoundBytes(1), "found 1 byte");
        assert_reason(Reason::FoundBytes(11), "found 11 bytes");
        let (faults, guarded) = (1, 46);
        assert_reason(
            Reason::FoundFaults { faults, guarded },
            "found 1 fault in 46 guarded allocations",
        );
    }

    #[test]
    fn the_reasons_for_a_skip_are_plain() {
        assert_reason(
            Reason::OtherKernel("secure".into()),
            "this check applies only to the kernel `secure`",
        );
        assert_reason(
            Reason::MissingLayer(Layer::Heap),
            "this check applies only when the layer `heap` is in use",
        );
    }

    #[test]
    fn the_reasons_for_no_verdict_are_plain() {
        let no_snapshot = |taken| Reason::NoSnapshot { taken };
        assert_reason(no_snapshot(vec![]), "the snapshot was never taken");
        assert_reason(
            no_snapshot(vec!["a".into(), "b".into()]),
            "the snapshot was never taken; the run's snapshots are: a, b",
        );
        assert_reason(
            Reason::BadSql("malformed JSON".into()),
            "cannot run this SQL: malformed JSON",
        );
        assert_reason(
            Reason::RunHasNoVerdict,
            "the run itself has no verdict, so its results may be incomplete",
        );
        assert_reason(
            Reason::NoSecretYet,
            "the snapshot was taken before any secret entered the machine, so it proves nothing",
        );
        assert_reason(
            Reason::MatchesNothing,
            "the check's `where` matches nothing in the whole run, so it may be mistaken; if no \
             match is expected, add `may_be_empty = true`",
        );
        assert_reason(
            Reason::MatchesNothingInProgram,
            "the check's `where` matches nothing of the program's own memory or registers in the \
             whole run, and this check does not cover files or kernel buffers; if no match is \
             expected, add `--may-be-empty`, or `may_be_empty = true` in a scenario",
        );
        assert_reason(
            Reason::NothingGuarded,
            "Kefence guarded no allocation, so it could not have found a fault; use the kernel \
             `secure`, and build the code under test with -DKEFENCE",
        );
    }

    #[test]
    fn remarks_are_plain_and_keep_the_users_own_words() {
        let reason = || "the ring; see the manual".to_owned();
        assert_remark(
            Remark::SecretNotEntered("pw".into()),
            "the secret pw had not entered the machine yet",
        );
        assert_remark(
            Remark::UnusedAllowance(reason()),
            "an allowance matched nothing: the ring; see the manual",
        );
        assert_remark(
            Remark::AllowanceExceeded {
                bytes: 16,
                limit: 8,
                reason: reason(),
            },
            "an allowance matched 16 bytes, which exceeds its limit of 8: the ring; see the manual",
        );
        assert_remark(
            Remark::FaultsAllowed {
                faults: 2,
                reason: reason(),
            },
            "an allowance excused 2 faults: the ring; see the manual",
        );
        assert_remark(
            Remark::OutsideProgram {
                bytes: 16,
                holders: vec!["/etc/key".into()],
            },
            "16 bytes outside the program were not checked, in /etc/key",
        );
    }

    #[test]
    fn an_unknown_or_masked_message_is_printed_as_it_is_stored() {
        for stored in ["something else; entirely", "let by 3 ***** of other forms"] {
            assert_eq!(explain(stored), stored);
        }
    }
}
