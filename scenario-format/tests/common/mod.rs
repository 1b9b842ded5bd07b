use std::fs;

use linger_scenario_format::{Error, Options, Scenario};

/// Loads `text` as the file `case.toml`, alone in a folder.
pub fn load(text: impl AsRef<[u8]>, options: &Options) -> Result<Scenario, Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("case.toml");
    fs::write(&path, text).unwrap();
    Scenario::load(&path, options)
}

/// A scenario whose line 2 is `step` and whose line 6 declares the secret `pw`.
pub fn with_step(step: &str, secret: &str) -> String {
    format!("steps = [\n{step},\n{{ snapshot = 'end' }},\n]\n[secrets]\npw = {secret}\n")
}
