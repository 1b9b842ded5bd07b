//! The plugin refuses each marked line, and no other.

use std::collections::BTreeMap;
use std::fs;

use linger_support::Answer;

use super::{ROOT, shred_cc};

/// Compiles `file`, and returns its diagnostics of one `kind` by line number.
fn diagnostics(file: &str, flags: &str, kind: &str, status: i32) -> BTreeMap<usize, String> {
    let line = format!("{flags} -ferror-limit=0 -c -o /dev/null {file}");
    let printed = Answer::of(&mut shred_cc(&line)).expect(status).stderr;
    let found = printed.lines().filter_map(|line| line.split_once(kind));
    let by_line = found.map(|(place, message)| {
        let [name, line, ..] = Vec::from_iter(place.split(':'))[..] else {
            panic!("{printed}");
        };
        assert_eq!(name, file, "{printed}");
        (line.parse().unwrap(), message.to_owned())
    });
    by_line.collect()
}

#[track_caller]
fn assert_as_marked(file: &str, found: BTreeMap<usize, String>) {
    let source = fs::read_to_string(format!("{ROOT}/tests/guest/shreds/{file}")).unwrap();
    let lines = (1..).zip(source.lines());
    let marks = lines.filter_map(|(number, line)| Some((number, line.split_once(" // ")?.1)));
    let marks = BTreeMap::from_iter(marks);
    assert!(marks.keys().eq(found.keys()), "{file}: {found:#?}");
    for (line, words) in marks {
        assert!(
            found[&line].contains(words),
            "{file}:{line}: {}",
            found[&line]
        );
    }
}

#[test]
fn unclosed_paths_forbidden_calls_and_flows_are_errors_at_their_lines() {
    for file in ["paths.c", "calls.c", "flows.c"] {
        for flags in ["-O0", "-O2 -g -D_FORTIFY_SOURCE=2"] {
            assert_as_marked(file, diagnostics(file, flags, " error: ", 1));
        }
    }
}

#[test]
fn on_request_flows_only_warn() {
    let found = diagnostics("flows.c", "-Wno-error -DSHREDS_WARN_ONLY", " warning: ", 0);
    assert_as_marked("flows.c", found);
}
