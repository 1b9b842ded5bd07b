//! Says what a row holds, and where a key that was found by its use came from.

use linger_records::KeyOrigin;

use super::numbers::{count, ranges};
use super::stacks::named_functions;
use crate::store::{Change, StoredRow};

const FRAMES_SHOWN: usize = 6;

impl StoredRow {
    /// Says what the row holds, as in `bytes 0-7 of pw, hex` or `the prime p (rsa-p, from key)`.
    pub fn contents(&self) -> String {
        let (secret, spelling) = (&self.secret, self.spelling());
        let bytes = match (&self.material, &self.description, self.positions.len()) {
            (Some(material), Some(words), _) => {
                return format!("{words} ({material}, from {secret})");
            }
            (.., 0) => format!("{} from", count(self.length, "byte")),
            (.., 1) => format!("byte {} of", ranges(&self.positions)),
            _ => format!("bytes {} of", ranges(&self.positions)),
        };
        // The description of a key's own bytes would only repeat their positions.
        match self
            .description
            .as_ref()
            .filter(|_| self.made_from.is_none())
        {
            Some(words) => format!("{bytes} {secret} ({words}), {spelling}"),
            None => format!("{bytes} {secret}, {spelling}"),
        }
    }
}

impl Change {
    /// Says what the rows hold. The text is empty if they are just copies of the secret.
    pub fn contents(&self) -> String {
        let is_plain_key = self.used_as.is_some() && self.material.is_none();
        let words = self.description.as_ref().filter(|_| !is_plain_key);
        match (&self.used_as, words) {
            (Some(used_as), Some(words)) => format!("{words} ({used_as} made from it)"),
            (Some(used_as), None) => format!("{used_as} made from it"),
            (None, words) => words.cloned().unwrap_or_default(),
        }
    }
}

/// Completes a sentence that starts with a key's name and "was".
pub fn key_history(origin: &KeyOrigin) -> String {
    let short = |stack: &str| named_functions(stack, FRAMES_SHOWN);
    // The key of a TLS session is known without a use.
    if origin.first_used_by.is_empty() && origin.born_in.is_none() {
        return format!(
            "made from `{}` and used as {}",
            origin.made_from, origin.used_as
        );
    }
    let birth = (origin.born_in.as_deref()).map(|stack| format!(" in {},", short(stack)));
    format!(
        "made from `{}`{} and first used as {} by {}",
        origin.made_from,
        birth.unwrap_or_default(),
        origin.used_as,
        short(&origin.first_used_by)
    )
}

/// Lists the first few distinct texts, and counts the others.
pub fn first_few<T: AsRef<str>>(texts: impl IntoIterator<Item = T>, shown: usize) -> String {
    let mut seen = std::collections::HashSet::new();
    let texts = texts.into_iter().map(|it| it.as_ref().to_owned());
    let mut distinct = Vec::from_iter(texts.filter(|it| seen.insert(it.clone())));
    if distinct.len() > shown {
        let rest = format!("and {} more", distinct.len() - shown);
        distinct.splice(shown.., [rest]);
    }
    distinct.join("; ")
}
