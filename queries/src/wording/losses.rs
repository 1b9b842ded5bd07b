//! Puts a run's losses into plain words. A loss is something that the run could not model, check or
//! record. Each sentence says what happened and how that affects the results.

use std::sync::LazyLock;

use linger_records::Loss;

use super::phrases::{Phrase, Phrasebook};

/// The kinds of loss that count events, and so are printed with their count.
const COUNTED: &[Phrase] = &[
    ("X25519 with a peer's key that was not in RAM", |_| {
        "a peer's X25519 key was not in RAM yet, so the shared secret was not looked for".into()
    }),
    (
        "burst in which the writers of derived bytes were sampled",
        |_| {
            "a hash or cipher wrote derived bytes too fast to log each write, so their writers are only \
         a sample; taint and verdicts are still exact"
            .into()
        },
    ),
    ("burst in which all writers were sampled", |_| {
        "tainted bytes were copied too fast to log each write, so their writers are only a sample; \
         taint is still exact, but bytes of a long secret may have lost their offsets"
            .into()
    }),
    ("write past the budget of the flow log", |_| {
        "a copy was made after the log of copies was full, so only its last writer is known".into()
    }),
    ("call to a helper with no exact model", |_| {
        "an instruction with no exact taint rule ran, so its results may have too much taint".into()
    }),
    ("taint written to port (.*)", |it| {
        format!(
            "tainted data was written to I/O port {}, and was not followed further",
            &it[1]
        )
    }),
    ("taint stored to a device that keeps no tags", |_| {
        "tainted data was stored in device memory that linger does not track, and was not followed \
         further"
            .into()
    }),
    ("copy that lost part of its taint", |_| {
        "the search found a copy of a secret in which only some bytes were tainted".into()
    }),
    (
        "(?:kernel )?release that (?:held a file's copy and )?came past the limit",
        |_| {
            "memory was given back after the record of releases was full, and was not examined"
                .into()
        },
    ),
    ("(?:kernel )?release that was too large to examine", |_| {
        "one call gave back more than 256 MiB of tainted memory, or a range with more than 16 GiB in \
         use, and only the start was examined"
            .into()
    }),
    ("(?:kernel )?release that could not be read", |_| {
        "linger could not read which memory a kernel function was giving back, so a release may be \
         missing"
            .into()
    }),
    ("release that had pages in swap", |_| {
        "the program gave back memory that was in swap, and those pages were not examined".into()
    }),
    ("process whose unrecoverable taint was not recorded", |_| {
        "a process or thread ended with only unrecoverable taint after 200 others had, so its rows \
         were not kept; no check counts such rows"
            .into()
    }),
    ("packet past the limit of the record", |_| {
        "a network packet was not recorded, because the run's packet capture was full".into()
    }),
];

/// The kinds of loss that state a fact. Their counts only reflect how often the scenario was played.
const FACTS: &[Phrase] = &[
    (
        "(.*) was in no snapshot, as a wrong value would not be",
        |it| {
            format!(
                "{} was in no snapshot: either no copy of it was left, or linger was given the wrong \
             value to look for",
                &it[1]
            )
        },
    ),
    (
        "(?:kernel )?release that needs the missing function (.*)",
        |it| {
            format!(
                "this kernel has no function `{}`, so the releases that pass through it were not seen",
                &it[1]
            )
        },
    ),
    ("release that went to an unknown allocator", |_| {
        "an allocator was given back a block that may have held a secret, and whose size linger does \
         not know, so a release may be missing; unless the block's header was in swap, declare the \
         allocator's functions in `[pools]`"
            .into()
    }),
    (
        "release that went to a collector or an allocator that linger cannot watch",
        |_| {
            "a process with the secret has a garbage collector or an allocator that linger cannot watch, \
             so a release may be missing"
            .into()
        },
    ),
    ("compressed copy that .*", |it| {
        format!(
            "linger cannot follow a {}, so a copy may be missing",
            &it[0]
        )
    }),
    ("release that went to a free with no symbol", |_| {
        "a process with the secret has no symbol for `free`, so the blocks that it freed were not \
         examined; do not strip a static program"
            .into()
    }),
    ("release that went to a free that was not watched", |_| {
        "a process did not run `free` from its file, as when it moves its code onto huge pages, so \
         the blocks that it freed were not examined"
            .into()
    }),
    ("cannot read the kernel's .*", |it| {
        format!("linger {}", &it[0])
    }),
    ("the (?:twin|secret) .*", |it| it[0].to_owned()),
    (
        r"(\d+) of the program's processes outlived its timeout",
        |it| {
            let (who, was, it_does) = match &it[1] {
                "1" => ("1 descendant of the program".into(), "was", "it does"),
                count => (
                    format!("{count} descendants of the program"),
                    "were",
                    "they do",
                ),
            };
            format!(
                "{who} still ran when the time was up, and {was} examined then; what {it_does} later \
             is not checked"
            )
        },
    ),
    ("(.*) has pieces that the guest held beforehand", |it| {
        format!(
            "the guest already contained a part of {}, so that part counts only in a whole copy",
            &it[1]
        )
    }),
    ("(.*) has material that the guest held beforehand", |it| {
        format!(
            "the guest already contained some of what {} decodes to, so a copy in that form counts \
             only if it is tainted",
            &it[1]
        )
    }),
    ("rule broken on purpose: (.*)", |it| {
        format!(
            "the taint rule `{}` was broken on purpose, to test linger itself",
            &it[1]
        )
    }),
];

/// A kind of loss has a secret's name before this text and one of its spellings after it.
const UNSEARCHABLE: &str = " cannot be checked by search as ";

/// Returns a sentence for each loss, except that one sentence covers all the spellings of a secret
/// that the search had to skip. An unknown kind is printed as it is stored.
pub fn losses(losses: &[Loss]) -> Vec<String> {
    let (mut sentences, mut unsearchable) = (Vec::new(), Vec::<(&str, Vec<&str>)>::new());
    for loss in losses {
        let Some((secret, spelling)) = loss.kind.split_once(UNSEARCHABLE) else {
            sentences.push(sentence(loss));
            continue;
        };
        match unsearchable.iter_mut().find(|(name, _)| *name == secret) {
            Some((_, spellings)) => spellings.push(spelling),
            None => unsearchable.push((secret, vec![spelling])),
        }
    }
    sentences.extend(unsearchable.iter().map(|(secret, spellings)| {
        format!(
            "the search that double-checks tracking skipped {secret} as {}, because the secret is \
             too short or the guest already contained those bytes",
            spellings.join(", ")
        )
    }));
    sentences
}

fn sentence(Loss { kind, count }: &Loss) -> String {
    static BOOKS: LazyLock<[Phrasebook; 2]> =
        LazyLock::new(|| [COUNTED, FACTS].map(Phrasebook::new));
    let [counted, facts] = &*BOOKS;
    match (counted.translate(kind), count) {
        (Some(event), 1) => format!("{event} (once)"),
        (Some(event), _) => format!("{event} ({count} times)"),
        (None, _) => (facts.translate(kind)).unwrap_or_else(|| format!("{kind} ({count})")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(kinds: &[&str], count: u64) -> Vec<String> {
        let loss = |kind: &&str| Loss {
            kind: kind.to_string(),
            count,
        };
        losses(&Vec::from_iter(kinds.iter().map(loss)))
    }

    #[test]
    fn each_event_that_the_emulator_counts_has_plain_words_and_its_count() {
        for (kind, plain) in [
            (
                "burst in which the writers of derived bytes were sampled",
                "a hash or cipher",
            ),
            ("burst in which all writers were sampled", "copied too fast"),
            (
                "write past the budget of the flow log",
                "log of copies was full",
            ),
            (
                "call to a helper with no exact model",
                "no exact taint rule",
            ),
            ("taint written to port 0x70", "I/O port 0x70,"),
            (
                "taint stored to a device that keeps no tags",
                "device memory",
            ),
            (
                "copy that lost part of its taint",
                "only some bytes were tainted",
            ),
            (
                "packet past the limit of the record",
                "packet capture was full",
            ),
        ] {
            for (count, end) in [(1, " (once)"), (3, " (3 times)")] {
                let sentence = &words(&[kind], count)[0];
                assert!(
                    sentence.contains(plain) && sentence.ends_with(end),
                    "{sentence}"
                );
            }
        }
    }

    #[test]
    fn facts_have_plain_words_and_no_count() {
        let kinds = [
            "key was in no snapshot, as a wrong value would not be",
            "rule broken on purpose: xor",
        ];
        assert_eq!(
            words(&kinds, 2),
            [
                "key was in no snapshot: either no copy of it was left, or linger was given the \
                 wrong value to look for",
                "the taint rule `xor` was broken on purpose, to test linger itself"
            ]
        );
    }

    #[test]
    fn the_spellings_that_cannot_be_searched_share_a_sentence_for_each_secret() {
        let kinds = [
            "pin cannot be checked by search as hex",
            "pw cannot be checked by search as url",
            "pin cannot be checked by search as plain",
        ];
        let [pin, pw] = &words(&kinds, 1)[..] else {
            panic!("there are two secrets");
        };
        assert!(pin.contains("skipped pin as hex, plain, because"), "{pin}");
        assert!(pw.contains("skipped pw as url, because"), "{pw}");
    }

    #[test]
    fn an_unknown_kind_is_printed_as_it_is_stored() {
        assert_eq!(words(&["helper fsin"], 2), ["helper fsin (2)"]);
    }
}
