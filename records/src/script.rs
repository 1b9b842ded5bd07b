//! The frames of scripts and of managed code.

use serde::{Deserialize, Serialize};

use crate::Frame;

/// A script is part of a language's library, and not the user's own, if its path has one of these.
const LIBRARY_FOLDERS: [&str; 9] = [
    "/usr/lib/python",
    "/site-packages/",
    "/dist-packages/",
    "<frozen ",
    "/perl/5",
    "/perl5/",
    "/perl-base/",
    "/usr/share/php/",
    "/vendor/",
];

named!(
    /// The name is the `object` of a frame in that language.
    Language {
        Python = "[python]",
        Perl = "[perl]",
        Php = "[php]",
        Java = "[java]",
        JavaScript = "[javascript]",
    }
);

impl Language {
    pub fn of_object(object: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|it| it.name() == object)
    }
}

/// `place` is a script's path, which a line number may follow.
pub fn is_in_library(place: &str) -> bool {
    LIBRARY_FOLDERS.iter().any(|it| place.contains(it))
}

impl Frame {
    /// Whether this is a line of a script that the user wrote.
    pub fn is_own_script_line(&self) -> bool {
        Language::of_object(&self.object).is_some()
            && self
                .source
                .as_ref()
                .is_some_and(|(file, _)| !is_in_library(file))
    }
}
