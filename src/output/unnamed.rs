//! Remembers the files whose frames have been printed as `FILE+0xOFFSET`, so that a hint about
//! missing symbols comes only when the user has seen the lack.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

static FILES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub(super) fn remember_unnamed_files(printed: &[u8]) {
    let text = String::from_utf8_lossy(printed);
    let words = text.split(|it: char| it.is_whitespace() || "`(\",".contains(it));
    // A long stack has a library's bare name in place of a series of such frames.
    let name = |word: &'_ str| match word.split_once("+0x") {
        Some((file, _)) => Some(file.to_owned()),
        None => (word.contains(".so") && !word.contains('/')).then(|| word.to_owned()),
    };
    (FILES.lock().unwrap_or_else(PoisonError::into_inner)).extend(words.filter_map(name));
}

/// Tells whether the file has had such a frame since the last call for it.
pub fn take_unnamed_file(name: &str) -> bool {
    (FILES.lock().unwrap_or_else(PoisonError::into_inner)).remove(name)
}
