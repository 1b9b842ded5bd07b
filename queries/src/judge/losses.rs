//! The losses that keep a check from passing, because the run did not look at all that it covers.

use linger_records::{Release, ReleaseKind};
use linger_scenario_format::{Check, View};

use super::message::Reason;
use crate::store::{NewRun, never_seen};

pub fn reason_to_doubt(check: &Check, run: &NewRun) -> Option<Reason> {
    run.losses().find_map(|loss| {
        let hides_release = match check.is_of_file_copies {
            true => loss.kind == Release::FILE_COPY_LOSS,
            // A release by the kernel is never a program's own.
            false => {
                loss.kind.starts_with(ReleaseKind::USER_LOSS)
                    || loss.kind.starts_with(ReleaseKind::KERNEL_LOSS) && !check.is_of_program
            }
        };
        match never_seen(loss) {
            Some(name) if check.is_strict => Some(Reason::NeverSeen(name.to_owned())),
            _ if check.view == View::Releases && hides_release => {
                Some(Reason::ReleasesMissed(loss.kind.clone()))
            }
            _ => None,
        }
    })
}
