//! The command line that made a run, as the store keeps it, so that the run can be played again.

use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use linger_scenario_format::script::Secret;
use serde::{Deserialize, Serialize};

use super::{Play, parse_secret};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Invocation {
    pub folder: OsString,
    /// The arguments, without the options whose values are secret. Where another argument spells a
    /// secret, it has the secret's name between NULs instead.
    words: Vec<OsString>,
    /// The names that `--secret` was given.
    pub secrets: Vec<String>,
    /// For `check`, the scenario of this run, and the index of its kernel and CPU model.
    pub entry: Option<(OsString, usize)>,
    pub suite: Option<PlaceInSuite>,
}

/// What else the same `check` had to play, so that a report can tell which runs are missing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlaceInSuite {
    /// This is the same for the runs of one `check`, and for no others.
    pub command: String,
    /// The title of each run, in all shards.
    pub titles: Vec<String>,
    pub index: usize,
    pub shards: NonZeroUsize,
}

impl PlaceInSuite {
    pub fn shard(&self) -> usize {
        self.index % self.shards
    }
}

impl Invocation {
    /// Describes this process. `hidden` has the values of `--twin` and `--watch`, which no replay needs.
    pub fn of_this_command(play: &Play, hidden: &[&OsStr]) -> Self {
        Self {
            folder: std::env::current_dir()
                .map(PathBuf::into_os_string)
                .unwrap_or_default(),
            ..Self::of(std::env::args_os().skip(1), &play.secrets, hidden)
        }
    }

    fn of(words: impl Iterator<Item = OsString>, given: &[OsString], hidden: &[&OsStr]) -> Self {
        let is_value = |word: &[u8]| {
            let mut values = given
                .iter()
                .map(OsString::as_os_str)
                .chain(hidden.iter().copied());
            values.any(|it| it.as_bytes() == word)
        };
        let secrets = Vec::from_iter(
            given
                .iter()
                .filter_map(|it| parse_secret("--secret", it).ok()),
        );
        let (mut words, mut kept) = (words.map(OsString::into_vec).peekable(), Vec::new());
        while let Some(word) = words.next() {
            let rests =
                ["--secret", "--twin", "--watch"].map(|it| word.strip_prefix(it.as_bytes()));
            let is_dropped = match rests.into_iter().flatten().next() {
                Some([]) => words.next_if(|it| is_value(it)).is_some(),
                Some([b'=', value @ ..]) => is_value(value),
                _ => false,
            };
            let hide = |word: Vec<u8>, it: &Secret| replace(&word, &it.value, &placeholder(it));
            kept.extend((!is_dropped).then(|| OsString::from_vec(secrets.iter().fold(word, hide))));
        }
        Self {
            words: kept,
            secrets: secrets.into_iter().map(|it| it.name).collect(),
            ..Self::default()
        }
    }

    /// Gives the command line back, starting with the program's name, and without `--secret`.
    pub fn words(&self, secrets: &[Secret]) -> Vec<OsString> {
        let show = |word: Vec<u8>, it: &Secret| replace(&word, &placeholder(it), &it.value);
        let words = self
            .words
            .iter()
            .map(|it| secrets.iter().fold(it.clone().into_vec(), show));
        Vec::from_iter(
            ["linger".into()]
                .into_iter()
                .chain(words.map(OsString::from_vec)),
        )
    }

    pub fn to_text(&self) -> Option<String> {
        serde_json::to_string(self).ok()
    }
}

fn placeholder(secret: &Secret) -> Vec<u8> {
    format!("\0{}\0", secret.name).into_bytes()
}

fn replace(mut bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut result = Vec::new();
    while !bytes.is_empty() {
        let after = bytes.strip_prefix(old).filter(|_| !old.is_empty());
        result.extend_from_slice(after.map_or(&bytes[..1], |_| new));
        bytes = after.unwrap_or(&bytes[1..]);
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_secret_value_is_kept_and_the_other_arguments_come_back() {
        let line =
            "exec --secret pw=hunter2x --twin=pw=other --expect =hunter2x= -- ./a --secret b=c";
        let words = line.split(' ').map(OsString::from);
        let invocation = Invocation::of(words, &["pw=hunter2x".into()], &["pw=other".as_ref()]);
        let kept = format!("{invocation:?}");
        assert!(
            !kept.contains("hunter2x") && !kept.contains("other"),
            "{kept}"
        );
        assert_eq!(invocation.secrets, ["pw"]);
        let restored = invocation
            .words(&[Secret::new("pw", "hunter2x")])
            .join(" ".as_ref());
        assert_eq!(
            restored,
            "linger exec --expect =hunter2x= -- ./a --secret b=c"
        );
    }
}
