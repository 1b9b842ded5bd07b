//! Fragments of a kernel's configuration.

use std::collections::BTreeMap;
use std::path::Path;

use linger_build_cache::{Error, Result, files};

/// Options and their values. An option that is not set has the value `n`.
#[derive(Clone, Default)]
pub struct Fragment(BTreeMap<String, String>);

impl Fragment {
    pub fn read(path: &Path) -> Result<Self> {
        let text = files::read_text(path).map_err(|error| Error::BadInput(error.to_string()))?;
        Self::parse(&text).map_err(|line| {
            Error::BadInput(format!(
                "{}:{line}: expected CONFIG_NAME=VALUE, or a comment",
                path.display()
            ))
        })
    }

    /// The error is the number of the first line that cannot be parsed.
    pub fn parse(text: &str) -> std::result::Result<Self, usize> {
        let mut options = BTreeMap::new();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let line = line.trim();
            let unset = line
                .strip_prefix("# CONFIG_")
                .and_then(|it| it.strip_suffix(" is not set"));
            let set = line
                .strip_prefix("CONFIG_")
                .and_then(|it| it.split_once('='));
            match unset.map(|name| (name, "n")).or(set) {
                Some((name, value)) => options.insert(name.trim().into(), value.trim().into()),
                None if line.is_empty() || line.starts_with('#') => continue,
                None => return Err(number),
            };
        }
        Ok(Self(options))
    }

    pub fn extend(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    pub fn value_of(&self, name: &str) -> &str {
        self.0.get(name).map_or("n", String::as_str)
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.into(), value.into());
    }

    /// Each option's name and value.
    pub fn options(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.0.iter()).map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn text(&self) -> String {
        let lines = self.0.iter().map(|(name, value)| match value.as_str() {
            "n" => format!("# CONFIG_{name} is not set\n"),
            _ => format!("CONFIG_{name}={value}\n"),
        });
        lines.collect()
    }

    /// Fails unless `config` has every value that this fragment asks for. Kconfig silently drops an
    /// option that it cannot set, and the user would then test a different kernel than intended.
    pub fn check_honoured_by(&self, config: &Self) -> Result<()> {
        let wrong = Vec::from_iter(self.options().filter_map(|(name, wanted)| {
            let got = config.value_of(name);
            (got != wanted).then(|| format!("CONFIG_{name}={wanted} came out as {got}"))
        }));
        match wrong.is_empty() {
            true => Ok(()),
            false => Err(Error::BadInput(format!(
                "in the kernel's configuration, {}. Check each option's spelling, and also enable \
                 those that it depends on, because an option is off unless a fragment enables it. \
                 An option comes out as y if one that is built in selects it",
                wrong.join(", ")
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fragment_from_any_editor_is_the_same() {
        let clean = "# CONFIG_A is not set\nCONFIG_B=y\n";
        for text in [clean, "\u{feff}# Why\r\n CONFIG_B = y \r\n\r\nCONFIG_A=n"] {
            assert_eq!(Fragment::parse(text).unwrap().text(), clean);
        }
        assert_eq!(Fragment::parse("CONFIG_A=y\nB=y").err(), Some(2));
    }

    #[test]
    fn every_option_that_kconfig_changed_is_named() {
        let [wanted, got] = [
            "CONFIG_A=m\nCONFIG_B=y\nCONFIG_C=y",
            "CONFIG_A=y\nCONFIG_B=y",
        ]
        .map(|it| Fragment::parse(it).unwrap());
        let message = wanted.check_honoured_by(&got).unwrap_err().to_string();
        assert!(message.contains("CONFIG_A=m came out as y, CONFIG_C=y came out as n."));
        assert!(got.check_honoured_by(&got).is_ok());
    }
}
