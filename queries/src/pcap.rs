//! A run's packets, for Wireshark and tcpdump.

use std::fmt::Display;
use std::time::Duration;

use pcap_file::pcap::{PcapHeader, PcapPacket, PcapTsResolution, PcapWriter};

use crate::error::{Error, Result};
use crate::runs::Run;
use crate::store::{Store, collect};

impl Store {
    /// The contents of a pcap file. Its times are guest time, counted from the epoch.
    pub fn pcap(&self, run: &Run) -> Result<Vec<u8>> {
        let sql = include_str!("../sql/read/packets.sql");
        let frames: Vec<(u64, Vec<u8>)> =
            collect(&self.connection, sql, [&run.name], |row| row.try_into())?;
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
