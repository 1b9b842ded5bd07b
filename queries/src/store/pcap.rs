//! Exports a run's packets for Wireshark and tcpdump.

use std::fmt::Display;
use std::time::Duration;

use pcap_file::pcap::{PcapHeader, PcapPacket, PcapTsResolution, PcapWriter};

use super::file::Store;
use super::read::runs::Run;
use crate::error::{Error, Result};

impl Store {
    /// Returns the contents of a pcap file. A packet's timestamp is its guest time, added to the epoch.
    pub fn pcap(&self, run: &Run) -> Result<Vec<u8>> {
        let sql = sql!("read/packets");
        let frames: Vec<(u64, Vec<u8>)> = self.all(sql, [&run.name], |row| row.try_into())?;
        let header = PcapHeader {
            ts_resolution: PcapTsResolution::NanoSecond,
            ..PcapHeader::default()
        };
        let mut writer = PcapWriter::with_header(Vec::new(), header).map_err(failed)?;
        for (guest_ns, frame) in frames {
            let time = Duration::from_nanos(guest_ns);
            let packet = PcapPacket::new(time, frame.len() as u32, frame).map_err(failed)?;
            writer.write_packet(&packet).map_err(failed)?;
        }
        Ok(writer.into_inner())
    }
}

fn failed(cause: impl Display) -> Error {
    Error::Pcap(cause.to_string())
}
