//! Describes the rows that the kernel has compressed: those of zram, zswap and a hibernation image.

use std::collections::{BTreeSet, HashMap};

use linger_introspection::HibernationImage;
use linger_journal::{DiskId, Journal};
use linger_records::{Holder, Owner, Place, Region, Row, State};
use linger_taint_engine::residue::{Area, Examiner};
use linger_taint_engine::tag;

use super::holders::PAGE;
use super::scan::Scan;
use crate::child::machine::Disk;

const MATERIAL: &str = "compressed";

/// `followed` is the examiner of the secret that the play follows.
pub fn describe(rows: &mut [Row], scan: &Scan, followed: Option<&Examiner>) {
    in_ram(rows, &scan.tracker.recorder.journal);
    let swap = scan.machine.devices.drives.disk(DiskId::Swap);
    let is_in_swap =
        |row: &&mut Row| row.place == Place::Disk && row.holder.region == Some(Region::Swap);
    let mut in_swap = Vec::from_iter(rows.iter_mut().filter(is_in_swap));
    if !in_swap.is_empty()
        && let Some(image) = HibernationImage::on(swap)
    {
        name_image(&mut in_swap, &image);
        followed.inspect(|examiner| search_blocks(&mut in_swap, (&image, swap), examiner));
    }
}

/// linger cannot undo every algorithm that these may use, so all the taint that they store counts.
fn in_ram(rows: &mut [Row], journal: &Journal) {
    let mut known = HashMap::new();
    for row in rows.iter_mut().filter(|row| may_be_compressed(&row.holder)) {
        let Some(&flow) = row.flows.first() else {
            continue;
        };
        let Some((region, task)) = known
            .entry(flow)
            .or_insert_with(|| journal.compressed_by(flow))
        else {
            continue;
        };
        let holder = &mut row.holder;
        holder.region = Some(region.clone());
        (holder.pid, holder.process) = task.map(|it| (it.pid, it.name.to_string())).unzip();
        // A page holds several compressed ones, and nothing says which of them are still in use.
        if holder.state == Some(State::Live) {
            holder.state = Some(State::Unknown);
        }
        count_as_recoverable(
            row,
            "compressed bytes of a page that depended on the secret",
        );
    }
}

fn may_be_compressed(holder: &Holder) -> bool {
    matches!(
        holder.owner,
        Some(Owner::Kernel | Owner::Free | Owner::Unknown)
    ) && matches!(
        holder.region,
        None | Some(Region::Pages | Region::Vmalloc | Region::Free | Region::Slab(_))
    )
}

fn count_as_recoverable(row: &mut Row, description: &str) {
    if !row.is_recoverable() {
        row.assessment.material = Some(MATERIAL.into());
        row.assessment.description = Some(description.into());
    }
}

fn name_image(rows: &mut [&mut Row], image: &HibernationImage) {
    let pages = BTreeSet::from_iter(image.pages.iter().copied());
    for row in rows
        .iter_mut()
        .filter(|row| pages.contains(&(row.address / PAGE * PAGE)))
    {
        let holder = &mut row.holder;
        if image.is_current {
            (holder.owner, holder.state) = (Some(Owner::Kernel), Some(State::Live));
        } else if holder.owner != Some(Owner::Free) {
            continue;
        }
        holder.region = Some(Region::HibernationImage);
    }
}

/// Compression leaves most secrets as they are. It breaks up one that repeats itself or its surroundings.
fn search_blocks(
    rows: &mut [&mut Row],
    (image, swap): (&HibernationImage, &Disk),
    examiner: &Examiner,
) {
    let is_tainted = |&page: &u64| {
        swap.written_at(page, PAGE as usize)
            .is_some_and(|it| tag::union(it.1) != 0)
    };
    for block in image.blocks().filter(|block| block.iter().any(is_tainted)) {
        let overlaps = |row: &Row| {
            let touches =
                |&page: &u64| page < row.address + row.length && row.address < page + PAGE;
            row.secret == examiner.name() && block.iter().any(touches)
        };
        let mut own = Vec::from_iter(rows.iter_mut().filter(|row| overlaps(row)));
        let is_whole =
            |row: &Row| row.form.is_readable() && row.positions.len() == examiner.secret_length();
        let has_copy = |bytes: Vec<u8>| {
            let tags = vec![0; bytes.len()];
            !examiner
                .search(&Area::of_ram(0, &bytes, &tags))
                .rows
                .is_empty()
        };
        if !own.iter().any(|row| is_whole(row)) && image.decompress(block).is_some_and(has_copy) {
            (own.iter_mut()).for_each(|row| {
                count_as_recoverable(
                    row,
                    "a part of a compressed block that holds the whole secret",
                )
            });
        }
    }
}
