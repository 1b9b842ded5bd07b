//! The losses that keep a check from passing, because the run did not look at all that it covers.

use linger_records::{Loss, Region, Release, ReleaseKind};
use linger_scenario_format::{Check, View};

use super::message::Reason;
use crate::store::{NewRun, never_seen};

pub fn reason_to_doubt(check: &Check, run: &NewRun) -> Option<Reason> {
    let by_loss = run.losses().find_map(|loss| {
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
            _ if check.view == View::Residue && loss.kind.starts_with(Loss::COMPRESSED_COPY) => {
                Some(Reason::CompressedCopyMissed(loss.kind.clone()))
            }
            _ => None,
        }
    });
    by_loss.or_else(|| may_own_compressed_page(check, run).then_some(Reason::InCompressedSwap))
}

/// Nothing shows which process a page in zram or zswap belongs to now.
fn may_own_compressed_page(check: &Check, run: &NewRun) -> bool {
    let mut snapshots = run.findings.snapshots.iter();
    let rows = snapshots
        .find(|it| it.name == check.at)
        .into_iter()
        .flat_map(|it| &it.rows);
    let mut regions = rows.map(|row| &row.holder.region);
    check.is_of_program
        && check.view == View::Residue
        && regions.any(|it| matches!(it, Some(Region::Zram | Region::Zswap)))
}
