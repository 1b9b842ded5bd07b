//! Runs two builds side by side.

use std::sync::mpsc;
use std::thread;

use crate::{Error, Result};

/// Returns as soon as either build fails, so that the report of a misspelt package does not wait
/// for QEMU to compile. The other build then carries on until it finishes or this process exits.
pub fn in_parallel<A: Send + 'static, B: Send + 'static>(
    first: impl FnOnce() -> Result<A> + Send + 'static,
    second: impl FnOnce() -> Result<B> + Send + 'static,
) -> Result<(A, B)> {
    let (first_sender, results) = mpsc::channel();
    let second_sender = first_sender.clone();
    thread::spawn(move || first_sender.send(first().map(|a| (Some(a), None))).is_ok());
    thread::spawn(move || {
        second_sender
            .send(second().map(|b| (None, Some(b))))
            .is_ok()
    });

    let (mut a, mut b) = (None, None);
    for result in results {
        let (new_a, new_b) = result?;
        (a, b) = (a.or(new_a), b.or(new_b));
    }
    a.zip(b)
        .ok_or_else(|| Error::NoVerdict("a build crashed, which is a bug in linger".to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_results_arrive() {
        assert_eq!(in_parallel(|| Ok(1), || Ok("b")).unwrap(), (1, "b"));
    }

    #[test]
    fn a_failure_does_not_wait_for_the_other_build() {
        let (_never_sends, blocked) = mpsc::channel::<()>();
        let endless = move || Ok(blocked.recv().is_ok());
        let result = in_parallel(endless, || Err::<(), _>(Error::BadInput("misspelt".into())));
        assert_eq!(result.unwrap_err(), Error::BadInput("misspelt".into()));
    }
}
