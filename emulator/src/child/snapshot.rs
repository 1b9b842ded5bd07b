//! Examines every place in the machine.

use linger_records::{Owner, Place, Row, Snapshot};
use linger_taint_engine::residue::{Area, Examiner};

use super::disk::Disk;
use super::screen::Screen;
use super::session::Session;
use crate::protocol::Report;

const DISK_NAMES: [&str; 4] = ["root", "run", "swap", "scratch"];
/// Linux's driver keeps two frames to send at the start of the card's memory, and the ring after.
const NIC_RING_START: u64 = 0x4000 + 12 * 256;

impl Session {
    /// `site` is where in generated code the guest stands, or 0 between blocks.
    pub fn take_snapshot(&self, name: &str, site: usize) {
        let position = self.qemu.position_at(site);
        let mut snapshot = Snapshot {
            name: name.to_owned(),
            guest_ns: position.ns,
            instructions: position.instructions,
            rows: Vec::new(),
            exposures: Vec::new(),
        };
        if let Some(examiner) = &mut *self.examiner.borrow_mut() {
            if self.is_tracking.get() {
                snapshot.rows = self.checked_rows(examiner);
            }
            snapshot.exposures.push(examiner.exposure(&snapshot.rows));
        }
        self.report(&Report::Snapshot(snapshot));
    }

    /// A value that the guest holds before the secret enters is no sign of a missed copy.
    pub fn note_what_exists(&self, examiner: &mut Examiner) {
        self.for_each_area(|area, _| examiner.note_existing(area.bytes));
    }

    fn checked_rows(&self, examiner: &mut Examiner) -> Vec<Row> {
        let (mut rows, mut partly_tainted) = self.rows(examiner);
        // The root image is large, so it is searched only once there is a copy to explain.
        let suspicious = partly_tainted > 0 || rows.iter().any(|row| !row.tracked);
        if suspicious && !self.has_searched_image.replace(true) {
            let image = &self.hardware.root_disk;
            if let Err(error) = Disk::scan_image(image, |bytes| examiner.note_existing(bytes)) {
                self.end(Some(format!("cannot read {}: {error}", image.display())));
            }
            (rows, partly_tainted) = self.rows(examiner);
        }
        for _ in 0..partly_tainted {
            self.lose("copy that lost part of its taint");
        }
        rows
    }

    fn rows(&self, examiner: &Examiner) -> (Vec<Row>, u64) {
        let (mut rows, mut partly_tainted) = (Vec::new(), 0);
        self.for_each_area(|area, region| {
            let examined = examiner.examine(area);
            partly_tainted += examined.partly_tainted_copies;
            rows.extend(examined.rows.into_iter().map(|mut row| {
                row.holder.region = match area.place {
                    Place::Nic if row.address < NIC_RING_START => Some("tx-buffer".to_owned()),
                    _ => region.map(str::to_owned),
                };
                if matches!(area.place, Place::Nic | Place::Vga) {
                    row.holder.owner = Some(Owner::Device);
                }
                row
            }));
        });
        (rows, partly_tainted)
    }

    /// Visits each with the name of its region, if that is plain from the hardware.
    fn for_each_area(&self, mut visit: impl FnMut(&Area, Option<&str>)) {
        let mut area = |place, address, bytes: &[u8], tags: &[u8], region: Option<&str>| {
            let public = if place == Place::Ram {
                &self.public[..]
            } else {
                &[]
            };
            visit(
                &Area {
                    place,
                    address,
                    bytes,
                    tags,
                    public,
                },
                region,
            );
        };
        for (address, bank) in self.board.banks() {
            area(Place::Ram, address, bank.bytes(), bank.tags(), None);
        }

        let cpu = self.board.cpu();
        for (name, range) in cpu.layout.registers() {
            let (start, size) = (range.start, range.len());
            area(
                Place::Register,
                0,
                cpu.bytes(start, size),
                cpu.tags(start, size),
                Some(&name),
            );
        }

        let (devices, video) = (self.devices.borrow(), &self.board.video);
        area(
            Place::Nic,
            0,
            self.qemu.nic(),
            &devices.nic,
            Some("rx-ring"),
        );
        let text = Screen::text(video.bytes());
        area(
            Place::Vga,
            Screen::ADDRESS,
            &text,
            &devices.screen.tags,
            Some("text"),
        );
        area(
            Place::Vga,
            0,
            video.bytes(),
            video.tags(),
            Some("framebuffer"),
        );
        for (disk, name) in devices.disks.iter().zip(DISK_NAMES) {
            for (offset, bytes, tags) in disk.written() {
                area(Place::Disk, offset, bytes, tags, Some(name));
            }
        }
    }
}
