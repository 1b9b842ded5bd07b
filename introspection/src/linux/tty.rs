//! Reads terminals: their flip buffers, line disciplines, write buffers and virtual console
//! screens.

use linger_records::State;

use super::{Buffer, Guest};
use crate::VirtAddr;
use crate::machine::PAGE_SIZE;

const MAX_LINES: u64 = 256;
const MAX_BUFFER: u64 = 1 << 22;

/// Describes a ring buffer. The bytes from `tail` to `head` are live, and the rest have been
/// consumed. The live parts come first, because the earlier of two overlapping buffers wins.
fn ring(start: VirtAddr, size: u64, tail: u64, head: u64, purpose: &'static str) -> Vec<Buffer> {
    let waiting = (head as u32).wrapping_sub(tail as u32).into();
    if size == 0 || size > MAX_BUFFER {
        return Vec::new();
    } else if waiting > size {
        return vec![Buffer::new(start, size, State::Unknown, purpose)];
    }
    let before_wrap = u64::min(waiting, size - tail % size);
    vec![
        Buffer::new(start + tail % size, before_wrap, State::Live, purpose),
        Buffer::new(start, waiting - before_wrap, State::Live, purpose),
        Buffer::new(start, size, State::Freed, purpose),
    ]
}

impl Guest<'_> {
    /// The terminal behind a file, and the other end if it is a pty.
    pub fn terminals_of(&self, file: VirtAddr) -> impl Iterator<Item = VirtAddr> {
        let private = ["tty_fops", "console_fops", "ptmx_fops"]
            .into_iter()
            .find_map(|operations| self.file_data(file, operations));
        let near = private.and_then(|private| self.pointer(private, "tty_file_private.tty"));
        let far = near.and_then(|near| self.pointer(near, "tty_struct.link"));
        near.into_iter().chain(far)
    }

    /// Whether `terminal` is the task's controlling terminal, or controls no session at all, like a
    /// pty's master.
    pub fn may_control(&self, task: VirtAddr, terminal: VirtAddr) -> bool {
        let signal = self.pointer(task, "task_struct.signal");
        signal.and_then(|signal| self.pointer(signal, "signal_struct.tty")) == Some(terminal)
            || self.pointer(terminal, "tty_struct.ctrl.session").is_none()
    }

    pub fn terminal_name(&self, terminal: VirtAddr) -> Option<String> {
        self.string(self.member(terminal, "tty_struct.name")?)
    }

    pub fn terminal_buffers(&self, terminal: VirtAddr) -> Vec<Buffer> {
        let port = self.pointer(terminal, "tty_struct.port");
        let mut buffers = self.line_buffers(terminal).unwrap_or_default();
        buffers.extend(self.write_buffer(terminal));
        buffers.extend(port.map(|port| self.port_buffers(port)).unwrap_or_default());
        buffers
    }

    fn line_buffers(&self, terminal: VirtAddr) -> Option<Vec<Buffer>> {
        let discipline = self.pointer(terminal, "tty_struct.ldisc")?;
        self.points_at(discipline, "tty_ldisc.ops", "n_tty_ops")
            .then_some(())?;
        let data = self.pointer(terminal, "tty_struct.disc_data")?;
        let queue = |bytes, tail, head, purpose| {
            let bytes = self.kernel.field(bytes)?;
            let (tail, head) = (self.get(data, tail)?, self.get(data, head)?);
            Some(ring(data + bytes.offset, bytes.size, tail, head, purpose))
        };
        let mut buffers = queue(
            "n_tty_data.read_buf",
            "n_tty_data.read_tail",
            "n_tty_data.read_head",
            "read buffer",
        )?;
        buffers.extend(queue(
            "n_tty_data.echo_buf",
            "n_tty_data.echo_tail",
            "n_tty_data.echo_head",
            "echo buffer",
        )?);
        Some(buffers)
    }

    fn write_buffer(&self, terminal: VirtAddr) -> Option<Buffer> {
        let start = self.pointer(terminal, "tty_struct.write_buf")?;
        let size = self.get(terminal, "tty_struct.write_cnt")?.min(MAX_BUFFER);
        let is_idle = self.get(terminal, "tty_struct.atomic_write_lock.owner")? == 0;
        let state = if is_idle { State::Freed } else { State::Live };
        Some(Buffer::new(start, size, state, "write buffer"))
    }

    /// Every driver's ports, with their names. A port keeps its buffers after the last close.
    pub fn terminal_ports(&self) -> Option<Vec<(String, VirtAddr)>> {
        let drivers = self.list(
            self.kernel.address_of("tty_drivers")?,
            "tty_driver.tty_drivers",
        )?;
        let ports_of = |driver| {
            let ports = self.pointer(driver, "tty_driver.ports")?;
            let name = self.string(self.pointer(driver, "tty_driver.name")?)?;
            let first = self.get(driver, "tty_driver.name_base")? as u32;
            let lines = 0..self.get(driver, "tty_driver.num")?.min(MAX_LINES);
            Some(lines.filter_map(move |line| {
                let port = self.follow(ports + 8 * line)?;
                Some((format!("{name}{}", u64::from(first) + line), port))
            }))
        };
        Some(drivers.into_iter().filter_map(ports_of).flatten().collect())
    }

    pub fn port_buffers(&self, port: VirtAddr) -> Vec<Buffer> {
        let mut buffers = self.transmit_buffer(port).unwrap_or_default();
        for (first, is_queued) in [
            ("tty_port.buf.head", true),
            ("tty_port.buf.free.first", false),
        ] {
            let flips = self
                .get(port, first)
                .and_then(|f| self.linked(f, "tty_buffer.next"));
            for flip in flips.unwrap_or_default() {
                buffers.extend(self.flip_buffer(flip, is_queued).unwrap_or_default());
            }
        }
        buffers
    }

    fn flip_buffer(&self, flip: VirtAddr, is_queued: bool) -> Option<Vec<Buffer>> {
        // A flip buffer has room for a flag for each byte, and may use that room for more data
        // instead.
        let size = self.get(flip, "tty_buffer.size")?.checked_mul(2)?;
        let read = self.get(flip, "tty_buffer.read")?;
        let used = if is_queued {
            self.get(flip, "tty_buffer.used")?
        } else {
            read
        };
        let data = self.member(flip, "tty_buffer.data")?;
        Some(ring(data, size, read, used, "flip buffer"))
    }

    fn transmit_buffer(&self, port: VirtAddr) -> Option<Vec<Buffer>> {
        if self.kernel.has_field("uart_state.xmit")
            && self.points_at(port, "tty_port.ops", "uart_port_ops")
        {
            return self.uart_ring(self.container(port, "uart_state.port")?);
        }
        let start = self.pointer(port, "tty_port.xmit_buf")?;
        let size = self
            .get(port, "tty_port.xmit_fifo.kfifo.mask")?
            .checked_add(1)?;
        let tail = self.get(port, "tty_port.xmit_fifo.kfifo.out")?;
        let head = self.get(port, "tty_port.xmit_fifo.kfifo.in")?;
        Some(ring(start, size, tail, head, "transmit buffer"))
    }

    /// The transmit buffer of a serial port that does not use its `tty_port`'s.
    fn uart_ring(&self, state: VirtAddr) -> Option<Vec<Buffer>> {
        let start = self.pointer(state, "uart_state.xmit.buf")?;
        let tail = self.get(state, "uart_state.xmit.tail")?;
        // These two indices wrap at the end of the buffer.
        let waiting = self.get(state, "uart_state.xmit.head")?.wrapping_sub(tail) % PAGE_SIZE;
        Some(ring(
            start,
            PAGE_SIZE,
            tail,
            tail + waiting,
            "transmit buffer",
        ))
    }

    /// The screen buffers of each virtual console, with that console's number.
    pub fn screens(&self) -> Option<Vec<(u64, Buffer)>> {
        let consoles = (self.kernel).needed("vc_cons", self.kernel.symbol("vc_cons"))?;
        let count = (consoles.end - consoles.start) / self.kernel.size_of("vc")?;
        let mut screens = Vec::new();
        for index in 0..count.min(MAX_LINES) {
            let slot = self.element(VirtAddr(consoles.start), "vc", index)?;
            let console = self.pointer(slot, "vc.d");
            let buffers = console.and_then(|console| self.screen_buffers(console, index));
            screens.extend(
                buffers
                    .into_iter()
                    .flatten()
                    .map(|buffer| (index + 1, buffer)),
            );
        }
        Some(screens)
    }

    fn screen_buffers(&self, console: VirtAddr, index: u64) -> Option<Vec<Buffer>> {
        (self.get(console, "vc_data.vc_num")? == index).then_some(())?;
        let start = self.pointer(console, "vc_data.vc_screenbuf")?;
        let size = self
            .get(console, "vc_data.vc_screenbuf_size")?
            .min(MAX_BUFFER);
        let mut buffers = vec![Buffer::new(start, size, State::Live, "screen")];
        let path = (self.kernel).either_field("vc_data.vc_uni_screen", "vc_data.vc_uni_lines");
        let lines = self.pointer(console, path);
        if let Some(area) = lines.and_then(|lines| self.vmalloc_area_at(lines)) {
            let (start, size) = (area.extent.start, area.extent.end - area.extent.start);
            buffers.push(Buffer::new(start, size, State::Live, "Unicode screen"));
        }
        Some(buffers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ring_is_live_only_between_its_tail_and_head() {
        let states = |tail, head| -> String {
            let buffers = ring(VirtAddr(0), 8, tail, head, "");
            let state = |at| buffers.iter().find(|b| b.extent.contains(&VirtAddr(at)));
            (0..8)
                .map(|at| &state(at).unwrap().state.name()[..1])
                .collect()
        };
        assert_eq!(states(14, 17), "lfffffll");
        assert_eq!(states(5, 5), "ffffffff");
        assert_eq!(states(5, 4), "uuuuuuuu");
    }
}
