//! Turns source lines and call stacks into SARIF's locations.

use std::path::Path;

use linger_queries::StoredFrame;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::message;

/// A `:` is escaped too, so that no file's name can pass for a scheme.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_')
    .remove(b'~');

pub struct Place<'a> {
    pub source_line: Option<&'a str>,
    /// The call stack that has the line.
    pub frames: &'a [StoredFrame],
    pub scenario: &'a str,
}

pub fn uri(path: &str) -> String {
    utf8_percent_encode(path, ESCAPED).to_string()
}

/// A file in the working folder gets a relative address, by which a code host finds it in the repository.
fn artifact(file: &str) -> Value {
    let here = std::env::current_dir()
        .ok()
        .filter(|it| it.parent().is_some());
    let inside = here.and_then(|here| Path::new(file).strip_prefix(here).ok()?.to_str());
    match inside.unwrap_or(file) {
        absolute if absolute.starts_with('/') => {
            json!({ "uri": format!("file://{}", uri(absolute)) })
        }
        relative => json!({ "uri": uri(relative), "uriBaseId": "%SRCROOT%" }),
    }
}

impl Place<'_> {
    /// Code hosts refuse a location that has no file. Without a line, the file is the code's binary, or
    /// else the scenario.
    pub fn location(&self, text: Option<&str>) -> Value {
        let with_line = self.source_line.and_then(|line| {
            (self.frames.iter()).find(|it| it.source_line.as_deref() == Some(line))
        });
        let frame = with_line.or(self.frames.first());
        let (file, line) = match self.source_line.and_then(|it| it.rsplit_once(':')) {
            Some((file, line)) => (file, line.parse::<u32>().ok().filter(|&it| it > 0)),
            None => (frame.map_or(self.scenario, |it| &it.object), None),
        };
        json!({
            "physicalLocation": {
                "artifactLocation": artifact(file),
                "region": line.map(|it| json!({ "startLine": it })),
            },
            "logicalLocations": frame.map(|it| json!([{ "name": it.function, "kind": "function" }])),
            "message": text.map(message),
        })
    }
}
