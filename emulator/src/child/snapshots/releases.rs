//! Examines memory at the moment when it is given back.

use linger_journal::{Journal, Names};
use linger_observers::{Family, FreedMemory};
use linger_records::Release;
use linger_taint_engine::residue::Examiner;

use crate::child::machine::Machine;
use crate::child::reporter::Losses;
use crate::child::tracker::Tracker;

#[derive(Default)]
pub struct ReleaseLog {}

impl ReleaseLog {
    pub fn note(
        &mut self,
        _freed: FreedMemory,
        (_machine, _tracker, _family): (&mut Machine, &mut Tracker, &Family),
        _followed: Option<&Examiner>,
        _watched: &[Examiner],
        _losses: &mut Losses,
    ) -> Result<(), String> {
        Ok(())
    }

    pub fn finish(&self, _journal: &Journal, _names: &mut Names) -> Vec<Release> {
        Vec::new()
    }
}
