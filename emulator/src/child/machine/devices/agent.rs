//! The I/O port through which the player sends messages to the agent in the guest.

use super::device::Device;
use super::queue::Queue;

#[derive(Default)]
pub struct AgentPort {
    pub queue: Queue,
}

impl Device for AgentPort {
    fn reset(&mut self) {
        self.queue.clear();
    }
}
