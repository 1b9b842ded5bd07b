//! Follows the keys that nobody has named, and finds the writers of copies that had no taint.
//!
//! A tainted value that the guest uses as a key is a secret too. But its value is known only from
//! that use on, and its taint is mixed, so the flow log has only sampled its writers. One further
//! play, the *tracing play*, makes up for both. It knows every key from the start, and it watches the
//! places at which the earlier play saw each one. The store that completes a key at such a place is
//! the key's birth, and taints it.
//!
//! The same works for any copy that only a search has found, such as one of a logged value.
//!
//! | Module | Job |
//! |---|---|
//! | `log` | The values that are only searched for, from the guest's logs and the player's TLS sessions. |
//! | `orders` | What passes between the parent and the child. |
//! | `plan` | Decides what the tracing play is to follow. |
//! | `naming` | Names each key by where it was born and first used. |
//! | `merge` | Adds what that play has found to the run's findings. |

pub(crate) mod log;
mod merge;
mod naming;
pub(crate) mod orders;
mod plan;

use linger_build_cache::Cache;

use crate::boot::booted;
use crate::error::Error;
use crate::findings::same_execution;
use crate::job::{Event, Failure, Job, Outcome};
use crate::play::play;
use crate::protocol::{Purpose, Tracked};

/// Plays the job once more if that is needed.
pub(crate) fn trace(
    job: &Job,
    cache: &Cache,
    outcome: &mut Outcome,
    on_event: &mut dyn FnMut(Event),
) -> Result<(), Error> {
    let Some(orders) = plan::orders(job, outcome) else {
        return Ok(());
    };
    let from = match booted(job, cache)? {
        Ok(folder) => folder,
        Err(failed) => {
            outcome.failure = failed.failure;
            return Ok(());
        }
    };
    let purpose = Purpose::Play {
        from,
        tracked: Some(Tracked::Traced(orders.clone().into())),
        is_first: false,
    };
    let traced = play(job, purpose, &mut |event| {
        if let Event::GuestTime { .. } = event {
            on_event(event);
        }
    })?;
    let is_alike = same_execution(&outcome.findings, &traced.findings);
    if outcome.failure.is_none() {
        outcome.failure = traced.failure.clone().or((!is_alike).then(|| Failure {
            message: "the guest ran differently when it was replayed to follow its keys".into(),
            console: Vec::new(),
        }));
    }
    if is_alike {
        merge::add(job, &orders, traced, outcome);
    }
    Ok(())
}
