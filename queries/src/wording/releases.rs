//! Says who gave memory back, and what became of the bytes in it.

use super::numbers::duration;
use crate::store::{Freeing, ReleaseGroup, Run};

impl Freeing {
    /// Names the freeing function and its line, as in `logout (server.c:11)`.
    pub fn site(&self) -> String {
        let freer = self.freer.as_deref().unwrap_or("unknown code");
        match &self.source_line {
            Some(line) => format!("{freer} ({line})"),
            None => freer.to_owned(),
        }
    }

    /// Says when the bytes were overwritten, as in `cleared 2.0 ms later`.
    pub fn fate(&self) -> String {
        match self.cleared_ns {
            Some(ns) => format!(
                "cleared {} later",
                duration(ns.saturating_sub(self.guest_ns))
            ),
            None => "not cleared when the run ended".to_owned(),
        }
    }
}

impl ReleaseGroup {
    /// Says how soon the bytes were overwritten, for a column that is headed "cleared".
    pub fn cleared(&self) -> String {
        match (self.uncleared, self.longest_ns.map(duration)) {
            (_, None) => "never".to_owned(),
            (0, Some(time)) if self.count == 1 => format!("after {time}"),
            (0, Some(time)) => format!("within {time}"),
            (uncleared, _) => format!("{uncleared} never"),
        }
    }
}

impl Run {
    /// Explains why the run has no releases, if it did not look for any.
    pub fn remark_on_releases(&self) -> Option<String> {
        let name = &self.name;
        (!self.records_releases).then(|| {
            format!("The run {name} did not look for releases, as an earlier linger stored it.")
        })
    }
}
