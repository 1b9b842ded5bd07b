//! Reports what the parent needs to compare this play with a twin.

use linger_records::Snapshot;

use super::scan::Scan;
use crate::child::reporter::Reporter;
use crate::job::Job;

pub struct TwinProbe {}

impl TwinProbe {
    pub fn new(_job: &Job) -> Self {
        Self {}
    }

    pub fn at_snapshot(
        &mut self,
        _snapshot: &mut Snapshot,
        _scan: &Scan,
        _reporter: &mut Reporter,
    ) -> Result<(), String> {
        Ok(())
    }

    pub fn note_public(&mut self, _bytes: &[u8]) {}
}
