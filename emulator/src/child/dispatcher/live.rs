//! Takes the orders of a play that goes on after its script.

use linger_observers::SnapshotKind;

use super::ending;
use super::session::Session;
use crate::child::qemu::CodeSite;
use crate::conversation::{Answer, LiveOrder, News};

impl Session {
    pub(super) fn obey(&mut self, order: LiveOrder) -> Answer {
        let is_in_step = self.player.is_in_step();
        let terminal = self.player.terminal();
        let mut answer = Answer::Done;
        match order {
            LiveOrder::Type(keys) => {
                terminal.typed.extend(&keys);
                let output = std::mem::take(&mut terminal.output);
                answer = Answer::News(News {
                    bytes: output.bytes,
                    masked: output.masked,
                    is_in_step,
                    is_typing: !terminal.typed.is_empty(),
                    failure: terminal.failure.take(),
                });
                if keys.is_empty() {
                    return answer;
                }
            }
            LiveOrder::Append(step) => self.player.append(*step),
            LiveOrder::Interrupt => terminal.is_interrupted = is_in_step,
            LiveOrder::Conclude(name) => {
                let position = self.play.machine.position(CodeSite::NONE);
                let taken = self
                    .play
                    .take_snapshot(&name, SnapshotKind::Scripted, position);
                ending::end(&mut self.play, taken.err(), Vec::new());
            }
        }
        self.wake_player();
        answer
    }
}
