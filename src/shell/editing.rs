//! Completes words in the shell, and detects the end of a statement.

use std::collections::BTreeSet;

use linger_queries::NamedQuery;
use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};

use super::session::COMMANDS;

pub struct Editing {
    pub views: Vec<(&'static str, Vec<String>)>,
}

impl Editing {
    /// The words that may come next, given the whole `line` and the text `before` the cursor.
    fn vocabulary(&self, before: &str, line: &str) -> Vec<&str> {
        let view_names = self.views.iter().map(|(name, _)| *name);
        let previous = before.split_whitespace().last().unwrap_or_default();
        match &*previous.to_ascii_lowercase() {
            "." if before.trim_start() == "." => COMMANDS.iter().map(|name| &name[1..]).collect(),
            ".named" => NamedQuery::ALL.iter().map(|query| query.name).collect(),
            ".format" => vec!["table", "json", "csv"],
            ".schema" | "from" | "join" => view_names.collect(),
            _ => {
                // Offer the columns of the views that the statement names, or of all views if it names none.
                let is_named = |view: &str| line.split(|c| !is_in_word(c)).any(|word| word == view);
                let names_none = !view_names.clone().any(is_named);
                let views = self
                    .views
                    .iter()
                    .filter(|(name, _)| names_none || is_named(name));
                let columns = views.flat_map(|(_, columns)| columns).map(String::as_str);
                columns
                    .chain(include_str!("keywords.txt").split_whitespace())
                    .collect()
            }
        }
    }
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

impl Completer for Editing {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        at: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let is_command = line.trim_start().starts_with('.');
        let before = line[..at].trim_end_matches(|c| is_in_word(c) || (is_command && c == '-'));
        let typed = &line[before.len()..at];
        // A keyword is completed in the case that the user started typing it in.
        let is_lower = typed.starts_with(|c: char| c.is_ascii_lowercase());
        let in_case = |word: &str| {
            if is_lower {
                word.to_ascii_lowercase()
            } else {
                word.to_owned()
            }
        };
        let words = self.vocabulary(before, line).into_iter().map(in_case);
        let words: BTreeSet<_> = words.filter(|word| word.starts_with(typed)).collect();
        Ok((before.len(), words.into_iter().collect()))
    }
}

impl Validator for Editing {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let (input, text) = (context.input(), context.input().trim());
        let has_ended = text.is_empty()
            || text.starts_with('.')
            || text.ends_with(';')
            || input.ends_with('\n');
        Ok(match has_ended {
            true => ValidationResult::Valid(None),
            false => ValidationResult::Incomplete,
        })
    }
}

impl Hinter for Editing {
    type Hint = String;
}

impl Highlighter for Editing {}

impl Helper for Editing {}
