//! Passes on what concerns keys: their uses in an ordinary play, and their births in the tracing play.

use linger_observers::{Heard, KeyUse};
use linger_taint_engine::tag;

use super::play::Play;
use crate::child::keys::Sighting;
use crate::child::qemu::CodeSite;

const AES_BLOCK: u32 = 16;

impl Play {
    fn note_key(&mut self, sighting: Sighting) -> Heard {
        let (Some(keys), Some(examiner)) =
            (&mut self.used_keys, self.snapshots.examiner_of_secret())
        else {
            return Ok(());
        };
        let state = (&self.machine, &self.tracker.recorder.journal);
        keys.note(sighting, examiner, state)
    }

    pub(super) fn note_call_with_key(&mut self, used: KeyUse) -> Heard {
        self.note_key(Sighting {
            value: used.value,
            used_as: used.used_as,
            context: Some(used.context),
            is_expanded: false,
        })
    }

    pub(super) fn note_shaped_keys(&mut self) -> Heard {
        let mut keys = self.snapshots.take_shaped_keys().into_iter();
        keys.try_for_each(|key| self.note_key(Sighting::of(key, None)))
    }

    /// The running CPU is about to do the last round of AES, with the register at `offset` as its key.
    pub(super) fn note_last_aes_round(&mut self, offset: u32, is_decryption: bool) -> Heard {
        let cpus = &self.machine.cpus;
        let (bytes, tags) = cpus.register(cpus.running(), offset..offset + AES_BLOCK);
        let examiner = self.snapshots.examiner_of_secret();
        let examiner = examiner.filter(|_| tag::union(tags) != 0);
        let (Some(keys), Some(examiner)) = (&mut self.used_keys, examiner) else {
            return Ok(());
        };
        let round = (*bytes.first_chunk().expect("it is a block"), is_decryption);
        let state = (&self.machine, &self.tracker.recorder.journal);
        let Some(key) = keys.aes_key(round, examiner.name(), state)? else {
            return Ok(());
        };
        let position = self.machine.position(CodeSite::NONE);
        let context =
            (self.tracker.recorder.journal).context(&self.machine.running_cpu_at(position));
        self.note_key(Sighting::of(key, Some(context)))
    }

    /// Must be called before the machine first runs, while QEMU can flush its TLB unnoticed.
    pub(super) fn prepare_for_births(&mut self) {
        if self.births.has_places() {
            (self.machine.qemu.probed_pages_changed)();
        }
    }

    pub(super) fn hear_clock(&mut self) {
        self.settle_births();
        (self.births).hear_clock(&mut self.machine, &mut self.tracker);
    }

    pub(super) fn settle_births(&mut self) {
        self.births.settle(&mut self.machine, &mut self.tracker);
    }
}
