//! Examines every place in the machine.

use linger_introspection::{MachineDescription, SavedMachine, Survey};
use linger_records::{Exposure, Place, Row, Snapshot};
use linger_scenario_format::limits;
use linger_taint_engine::residue::{self, Area, Examined, Examiner};

use super::abi::Position;
use super::devices::ROOT_DISK;
use super::disk::Disk;
use super::holders::{Holders, PAGE, Whole};
use super::journal::Space;
use super::screen::Screen;
use super::session::Session;
use crate::protocol::Report;

// The engine's own bounds end a run with the message about these limits.
const _: () = assert!(residue::MAX_PIECES == limits::ROWS);
const _: () = assert!(residue::MAX_READABLE_BYTES == limits::ROW_BYTES);

#[derive(Clone, Copy)]
enum By<'a> {
    Taint,
    Search(&'a dyn Fn(&Area) -> Examined),
}

impl Session {
    /// `site` is where in generated code the guest stands, or 0 between blocks.
    pub fn take_snapshot(&self, name: &str, site: usize) {
        let position = self.qemu.position_at(site);
        let mut snapshot = Snapshot {
            name: name.to_owned(),
            guest_ns: position.ns,
            instructions: position.instructions,
            guarded_allocations: self.observer(0).kefence_counts().guarded,
            rows: Vec::new(),
            exposures: Vec::new(),
        };
        if let Some(folder) = &self.save_machines_in {
            let root_disk = &self.devices.borrow().disks[ROOT_DISK];
            let description = MachineDescription {
                cpu: self.board.state(position.pc),
                vmlinux: self.hardware.vmlinux.clone(),
                root_image: self.hardware.root_disk.clone(),
                root_writes: Vec::from_iter(root_disk.written().map(|it| (it.0, it.1.to_vec()))),
            };
            let banks = self.board.banks();
            let banks = banks.iter().map(|(at, bank)| (*at, bank.bytes()));
            if let Err(error) = SavedMachine::save(&folder.join(name), &description, banks) {
                self.end(Some(format!("cannot save the machine: {error}")));
            }
        }
        self.revoke_permits(position.ns);
        if let Some(examiner) = &mut *self.examiner.borrow_mut() {
            if self.is_tracking.get() {
                (self.journal.borrow_mut()).enter_registers(&self.board.cpu(), position.ns);
                snapshot.rows = self.checked_rows(examiner, position);
            }
            let exposure = examiner.exposure(&snapshot.rows, self.has_entered.get());
            snapshot.exposures.push(exposure);
        }
        for watcher in self.watchers.borrow().iter() {
            self.add_sightings(&mut snapshot, watcher, position, |it| watcher.search(it));
        }
        self.add_logged_values(&mut snapshot, position);
        self.journal.borrow_mut().cite(&snapshot.rows);
        let bytes: usize = snapshot.rows.iter().map(|row| row.content.len()).sum();
        self.reported
            .update(|(rows, all)| (rows + snapshot.rows.len(), all + bytes));
        self.report(&Report::Snapshot(snapshot));
        if self.has_too_much_residue.get() {
            let (rows, mib) = (limits::ROWS, limits::ROW_BYTES >> 20);
            self.end(Some(format!(
                "at the snapshot {name} the residue is past the limit of {rows} pieces or {mib} MiB"
            )));
        }
    }

    fn add_sightings(
        &self,
        snapshot: &mut Snapshot,
        watcher: &Examiner,
        position: Position,
        search: impl Fn(&Area) -> Examined,
    ) {
        let (rows, _) = self.rows(watcher, position, By::Search(&search));
        let sighted = rows.first().map(|row| row.secret.clone());
        self.sighted.borrow_mut().extend(sighted);
        snapshot.exposures.push(watcher.exposure(&rows, true));
        snapshot.rows.extend(rows.into_iter().map(found_by_search));
    }

    fn add_logged_values(&self, snapshot: &mut Snapshot, position: Position) {
        let read = {
            let (devices, cpu) = (self.devices.borrow(), self.board.state(position.pc));
            let root_disk = &devices.disks[ROOT_DISK];
            let survey = Survey::new(&self.kernel, &self.board, &cpu, Some(root_disk));
            (self.guest_logs.borrow_mut().iter_mut()).try_for_each(|it| it.catch_up(&survey))
        };
        read.unwrap_or_else(|problem| self.end(Some(problem)));
        for values in self.guest_logs.borrow().iter() {
            match values.secret() {
                Some(all) => {
                    let watcher = Examiner::new(&all.name, &all.value);
                    self.add_sightings(snapshot, &watcher, position, values.searcher());
                }
                None => snapshot.exposures.push(Exposure {
                    secret: values.log.name.clone(),
                    exposed: Vec::new(),
                    has_entered: false,
                }),
            }
        }
    }

    pub fn take_empty_snapshot(&self, name: &str, site: usize) {
        let (position, tracked, watchers) = (
            self.qemu.position_at(site),
            self.examiner.borrow(),
            self.watchers.borrow(),
        );
        let exposures = tracked
            .iter()
            .chain(&*watchers)
            .map(|it| it.exposure(&[], true));
        self.report(&Report::Snapshot(Snapshot {
            name: name.to_owned(),
            guest_ns: position.ns,
            instructions: position.instructions,
            guarded_allocations: self.observer(0).kefence_counts().guarded,
            rows: Vec::new(),
            exposures: exposures.collect(),
        }));
    }

    /// A watched value that is there from the start would be blamed on the program.
    pub fn refuse_watched_values_that_exist(&self) {
        for watcher in self.watchers.borrow().iter() {
            let mut exists = false;
            self.for_each_area(|area, _| exists |= !watcher.search(area).rows.is_empty());
            if exists {
                let name = watcher.name();
                self.end(Some(format!("the watched value {name} is in the guest before the first step, so its copies prove nothing")));
            }
        }
    }

    /// One that the guest brings about, and so could bring about without end.
    pub fn take_program_snapshot(&self, name: &str, site: usize) {
        self.program_snapshots.update(|count| count + 1);
        if self.program_snapshots.get() > limits::PROGRAM_SNAPSHOTS {
            let limit = limits::PROGRAM_SNAPSHOTS;
            self.end(Some(format!(
                "the snapshot {name} is past the limit of {limit} that programs may bring about"
            )));
        }
        self.take_snapshot(name, site);
    }

    /// A value that the guest holds before the secret enters is no sign of a missed copy.
    pub fn note_what_exists(&self, examiner: &mut Examiner) {
        self.for_each_area(|area, _| examiner.note_existing(area.bytes));
    }

    fn checked_rows(&self, examiner: &mut Examiner, position: Position) -> Vec<Row> {
        let (mut rows, mut partly_tainted) = self.examine(examiner, position);
        if self.is_born() {
            // The guest may have copied it before it declared it.
            let settle = |row: Row| {
                if row.tracked {
                    row
                } else {
                    found_by_search(row)
                }
            };
            return rows.into_iter().map(settle).collect();
        }
        // The root image is large, so it is searched only once there is a copy to explain.
        let suspicious = partly_tainted > 0 || rows.iter().any(|row| !row.tracked);
        if suspicious && !self.has_searched_image.replace(true) {
            let image = &self.hardware.root_disk;
            if let Err(error) = Disk::scan_image(image, |bytes| examiner.note_existing(bytes)) {
                self.end(Some(format!("cannot read {}: {error}", image.display())));
            }
            (rows, partly_tainted) = self.examine(examiner, position);
        }
        for _ in 0..partly_tainted {
            self.lose("copy that lost part of its taint");
        }
        rows
    }

    fn examine(&self, examiner: &Examiner, position: Position) -> (Vec<Row>, u64) {
        self.rows(examiner, position, By::Taint)
    }

    /// Also counts the copies that have lost part of their taint.
    fn rows(&self, examiner: &Examiner, position: Position, by: By) -> (Vec<Row>, u64) {
        let (devices, cpu) = (self.devices.borrow(), self.board.state(position.pc));
        let root_disk = &devices.disks[ROOT_DISK];
        let holders = Holders {
            survey: Survey::new(&self.kernel, &self.board, &cpu, Some(root_disk)),
            journal: &self.journal.borrow(),
            layout: &self.board.layout,
            examiner,
            family: &self.family.borrow().members,
            leaving: self.family.borrow().leaving,
        };
        let (mut rows, mut partly_tainted) = (Vec::new(), 0);
        let (mut count, mut bytes) = self.reported.get();
        let mut add = |examined: Examined, area: &Area, whole: Whole| {
            partly_tainted += examined.partly_tainted_copies;
            let pages = examined
                .rows
                .chunk_by(|a, b| a.address / PAGE == b.address / PAGE);
            for page in pages {
                let held = page.iter().flat_map(|row| holders.rows(row, area, whole));
                for row in examiner.fold_crowds(held.collect(), area) {
                    (count, bytes) = (count + 1, bytes + row.content.len());
                    (count <= limits::ROWS && bytes <= limits::ROW_BYTES)
                        .then(|| rows.push(row))?;
                }
            }
            (!examined.is_cut_short).then_some(())
        };
        self.for_each_area(|area, whole| {
            let fits = match by {
                By::Taint => examiner
                    .examine(area)
                    .try_for_each(|part| add(part, area, whole)),
                By::Search(search) => add(search(area), area, whole),
            };
            self.has_too_much_residue.update(|it| it || fits.is_none());
        });
        (rows, partly_tainted)
    }

    fn for_each_area(&self, mut visit: impl FnMut(&Area, Whole)) {
        let mut area = |place, address, bytes: &[u8], tags: &[u8], whole: Whole| {
            let public = if place == Place::Ram {
                &self.public[..]
            } else {
                &[]
            };
            let area = Area {
                place,
                address,
                bytes,
                tags,
                public,
            };
            visit(&area, whole);
        };
        let of = Whole::Space;
        for (address, bank) in self.board.banks() {
            area(
                Place::Ram,
                address,
                bank.bytes(),
                bank.tags(),
                of(Space::Ram),
            );
        }

        let cpu = self.board.cpu();
        for (name, range) in cpu.layout.registers() {
            let (start, size) = (range.start, range.len());
            let (bytes, tags) = (cpu.bytes(start, size), cpu.tags(start, size));
            area(
                Place::Register,
                0,
                bytes,
                tags,
                Whole::Register(&name, start),
            );
        }

        let (devices, video) = (self.devices.borrow(), &self.board.video);
        area(Place::Nic, 0, self.qemu.nic(), &devices.nic, of(Space::Nic));
        let (text, tags) = (Screen::text(video.bytes()), &devices.screen.tags);
        area(
            Place::Vga,
            Screen::ADDRESS,
            &text,
            tags,
            of(Space::ScreenText),
        );
        let (bytes, tags) = (video.bytes(), video.tags());
        area(Place::Vga, 0, bytes, tags, of(Space::Framebuffer));
        for (number, disk) in devices.disks.iter().enumerate() {
            for (offset, bytes, tags) in disk.written() {
                area(Place::Disk, offset, bytes, tags, of(Space::Disk(number)));
            }
        }
    }
}

/// For a secret that tracking is not expected to follow everywhere.
fn found_by_search(mut row: Row) -> Row {
    let details = row.holder.detail.iter().map(String::as_str);
    row.holder.detail = Some(Vec::from_iter(details.chain(["found by search"])).join("; "));
    row.tracked = true;
    row
}
