//! Takes the parent's orders while the machine is paused.

use std::io;

use super::play::Play;
use super::session::Session;
use super::trunk;
use crate::child::debugging::{Examined, Searcher};
use crate::child::qemu::CodeSite;
use crate::child::reporter::exit;
use crate::conversation::{Answer, Hit, Order, Pause};
use crate::protocol::{self, Report};

/// The state of a play that the parent steers.
#[derive(Default)]
pub struct Pauses {
    /// When the guest is to pause next.
    due_ns: u64,
    /// This is set while the guest cannot run on.
    pub ending: Option<Result<(), String>>,
}

impl Session {
    /// Pauses if it is time to. A tick calls this first, as the player may have a step for this instant.
    pub fn pause_if_due(&mut self) {
        if (self.pauses.as_ref()).is_some_and(|it| it.due_ns <= self.play.machine.now_ns()) {
            self.pause();
        }
    }

    /// Says where the machine stands, and takes orders until one lets it run on.
    pub fn pause(&mut self) {
        self.report_pause();
        loop {
            let Ok(order) = protocol::receive(&mut io::stdin()) else {
                exit(0)
            };
            let play = &mut self.play;
            let pauses = self.pauses.as_mut().expect("only a conversation pauses");
            let answer = match order {
                Order::Advance(ns) if pauses.ending.is_none() && ns > play.machine.now_ns() => {
                    pauses.due_ns = ns;
                    return (play.machine.qemu.pause_at)(ns);
                }
                Order::Advance(_) => {
                    self.report_pause();
                    continue;
                }
                Order::Fork => fork(play),
                Order::Live(order) => self.obey(order),
                Order::Exit => exit(0),
                Order::Search(search) => {
                    play.searcher = Some(Searcher::arm(search, &play.kernel, &mut play.machine));
                    Answer::Done
                }
                question => (play.examined().answer(question)).unwrap_or(Answer::Nothing),
            };
            self.play.reporter.send(&Report::Answer(answer));
        }
    }

    fn report_pause(&mut self) {
        let play = &mut self.play;
        let position = play.machine.position(CodeSite::NONE);
        let pause = Pause {
            ns: position.ns,
            instructions: position.instructions,
            pc: position.pc,
            thread: play
                .examined()
                .guest()
                .running(play.machine.cpus.running().0),
            ending: self.pauses.as_ref().and_then(|it| it.ending.clone()),
            last_hit: play.searcher.as_ref().and_then(|it| it.last_hit.clone()),
        };
        play.reporter.send(&Report::Answer(Answer::Paused(pause)));
    }
}

impl Play {
    fn examined(&self) -> Examined<'_> {
        Examined {
            kernel: &self.kernel,
            machine: &self.machine,
            journal: &self.tracker.recorder.journal,
            module_folders: &self.module_folders,
        }
    }

    /// Lets the search look at an event. The machine cannot pause in the middle of a block, so a
    /// copy that has found its hit ends, and its original then runs up to that time.
    pub(super) fn offer_to_search(&mut self, look: impl FnOnce(&Searcher, &Self) -> Option<Hit>) {
        let hit = self.searcher.as_ref().and_then(|it| look(it, self));
        match (hit, &mut self.searcher) {
            (Some(hit), Some(searcher)) if searcher.search.wants_last => {
                searcher.last_hit = Some(hit)
            }
            (Some(hit), _) => {
                self.reporter.send(&Report::Answer(Answer::Hit(hit)));
                exit(0)
            }
            (None, _) => {}
        }
    }
}

/// Returns at once in the copy, and in the original when the copy has ended.
fn fork(play: &Play) -> Answer {
    match trunk::fork(play.machine.qemu) {
        Err(error) => Answer::Failed(format!("cannot copy the machine: {error}")),
        Ok(None) => Answer::Done,
        Ok(Some(copy)) => {
            trunk::wait_for(copy);
            Answer::Returned
        }
    }
}
