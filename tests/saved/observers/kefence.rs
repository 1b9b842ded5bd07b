//! The saved machines run Debian's kernel, which has no Kefence. Reports are covered by the tests
//! that boot the kernel `secure`.

use linger_observers::Event;

use super::harness::Harness;
use crate::machines::IN_SYSTEM_CALL;

#[test]
fn a_kernel_without_kefence_gets_no_probes_and_has_no_faults() {
    let mut play = Harness::new(&IN_SYSTEM_CALL);
    play.hear(Event::PlayBegan).assert_silent();
    play.hear(Event::Reached).assert_silent();
    assert!(!play.has_faults());
}
