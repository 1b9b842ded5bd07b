//! Translates stored text by a table of patterns.

use regex_lite::{Captures, Regex};

type Translation = fn(&Captures) -> String;

/// A regular expression for a whole stored text, and the function that words it for people.
pub type Phrase = (&'static str, Translation);

pub struct Phrasebook(Vec<(Regex, Translation)>);

impl Phrasebook {
    pub fn new(phrases: &[Phrase]) -> Self {
        let compile = |&(pattern, words): &Phrase| {
            let whole = Regex::new(&format!("(?s)^{pattern}$"));
            (whole.expect("the patterns are constants"), words)
        };
        Self(phrases.iter().map(compile).collect())
    }

    /// Uses the first pattern that matches, and returns `None` if none does.
    pub fn translate(&self, stored: &str) -> Option<String> {
        let mut phrases = self.0.iter();
        phrases.find_map(|(pattern, words)| Some(words(&pattern.captures(stored)?)))
    }
}
