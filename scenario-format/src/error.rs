//! Mistakes in a scenario, and how they are shown.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// Bad input. After its first line the message quotes the scenario, if the mistake is in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl Error {
    pub(crate) fn unplaced(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// A mistake at a range of bytes in the scenario's text.
#[derive(Debug)]
pub(crate) struct Mistake {
    span: Range<usize>,
    message: String,
    help: Option<String>,
}

pub(crate) type Parsed<T> = Result<T, Mistake>;

impl Mistake {
    pub fn new(span: Range<usize>, message: impl Into<String>) -> Self {
        Self {
            span,
            message: message.into(),
            help: None,
        }
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Source {
    /// Empty for a text that the user has never seen, which is then not quoted.
    pub path: String,
    pub text: String,
}

impl Source {
    pub fn explain(&self, mistake: Mistake) -> Error {
        if self.path.is_empty() {
            let help = mistake.help.map(|help| format!("; {help}"));
            return Error(mistake.message + &help.unwrap_or_default());
        }
        let text = without_secrets(&self.text);
        let snippet = Snippet::source(&text)
            .path(&self.path)
            .annotation(AnnotationKind::Primary.span(mistake.span));
        let report = Level::ERROR
            .no_name()
            .primary_title(&mistake.message)
            .element(snippet)
            .elements(mistake.help.as_ref().map(|help| Level::HELP.message(help)));
        Error(Renderer::plain().render(&[report]))
    }
}

/// With `*` for the values in `[secrets]`. It goes by lines, since the text may not parse.
fn without_secrets(text: &str) -> String {
    const STRUCTURE: [&str; 3] = ["{", "}", "="];
    let mut is_in_table = false;
    let lines = text.split_inclusive('\n').map(|line| {
        let names_secrets =
            (line.trim_start_matches([' ', '\t', '[', '"', '\''])).starts_with("secrets");
        let is_header = line.trim_start().starts_with('[');
        if is_header {
            is_in_table = names_secrets;
        }
        if is_header || !is_in_table && !names_secrets {
            return line.to_owned();
        }
        let (name, value) = line.split_at(line.find('=').map_or(0, |at| at + 1));
        let pieces = value
            .split_inclusive([' ', '\t', '\n'])
            .map(|piece| match piece.trim_end() {
                word if STRUCTURE.contains(&word) || crate::secrets::KEYS.contains(&word) => {
                    piece.to_owned()
                }
                word => "*".repeat(word.len()) + &piece[word.len()..],
            });
        name.to_owned() + &String::from_iter(pieces)
    });
    lines.collect()
}

/// Names the choice that `word` was probably meant to be, or else all of them.
pub(crate) fn suggest(word: &str, choices: &[&str]) -> String {
    let word = word.to_lowercase();
    let is_close = |choice: &str| {
        let near_in_length = word.len().abs_diff(choice.len()) <= 2;
        let choice = choice.to_lowercase();
        (word.len() >= 3 && choice.starts_with(&word))
            || (near_in_length && strsim::osa_distance(&word, &choice) <= choice.len().div_ceil(4))
    };
    let closest = choices
        .iter()
        .filter(|choice| is_close(choice))
        .min_by_key(|choice| strsim::osa_distance(&word, choice));
    match closest {
        Some(choice) => format!("did you mean `{choice}`?"),
        None if choices.is_empty() => "there is none to choose from".to_owned(),
        None => format!("the choices are `{}`", choices.join("`, `")),
    }
}
