//! The functions that QEMU calls. `abi.h` documents each of them.
#![allow(unsafe_code, reason = "this is the C boundary")]

use std::cell::{RefCell, RefMut};
use std::slice;
use std::sync::{Mutex, OnceLock};

use linger_journal::{DiskId, Space};
use linger_scenario_format::script::SleepState;
use linger_taint_engine::cpu::Layout;
use linger_taint_engine::elastic;

use super::play::Play;
use super::reentry::{self, Notice};
use super::session::{Preparation, Session};
use crate::child::machine::{Machine, Span};
use crate::child::qemu::abi::{self, CodeSite, Engine};
use crate::child::tracker::{Access, DiskTransfer, Dma, Endpoint, Piece};

struct VcpuOnly(RefCell<Session>);
// SAFETY: the main thread makes the session before the guest runs, and then sleeps for ever.
// From there on only the vCPU thread touches it.
unsafe impl Sync for VcpuOnly {}
// SAFETY: as above.
unsafe impl Send for VcpuOnly {}

static PREPARATION: Mutex<Option<Preparation>> = Mutex::new(None);
static SESSION: OnceLock<VcpuOnly> = OnceLock::new();

/// Gives the callbacks. They start a session from `preparation` once QEMU has built its machine.
pub fn callbacks(preparation: Preparation) -> &'static Engine {
    *PREPARATION.lock().expect("no other thread has run") = Some(preparation);
    &Engine {
        start,
        tick,
        paused,
        machine_stopped,
        powered_down,
        turn_ended,
        instrument,
        helper_needs_tracking,
        used_registers,
        tainted_registers,
        model,
        instruction_abandoned,
        access,
        ram_written,
        ram_read,
        context_changed,
        probe,
        may_be_probed_function,
        page_is_probed,
        request,
        port,
        nic_stored,
        nic_transmit,
        keyboard_port,
        serial_sent,
        control_read,
        control_pending,
        control_write,
        disk_transfer,
        dma,
        wire_sent,
    }
}

/// Returns `None` if QEMU has called while another callback is under way.
fn free_session() -> Option<RefMut<'static, Session>> {
    let session = SESSION.get().expect("QEMU calls `start` first");
    session.0.try_borrow_mut().ok()
}

fn session() -> RefMut<'static, Session> {
    free_session().expect("only a `Notice` comes while another callback is under way")
}

fn play() -> RefMut<'static, Play> {
    RefMut::map(session(), |session| &mut session.play)
}

/// Does work that may fail, and ends the play if it does.
fn or_end<T>(work: impl FnOnce(&mut Play) -> Result<T, String>) -> T {
    let mut session = session();
    work(&mut session.play).unwrap_or_else(|problem| session.end(Some(problem)))
}

fn notice(notice: Notice) {
    match free_session() {
        Some(mut session) => {
            (session.play.handle(notice)).unwrap_or_else(|it| session.end(Some(it)))
        }
        None => reentry::hold_back(notice),
    }
}

extern "C" fn start(layout: &Layout) {
    let waiting = PREPARATION.lock().ok().and_then(|mut it| it.take());
    let Preparation {
        qemu,
        request,
        kernel,
        devices,
        reporter,
    } = waiting.expect("QEMU starts once");
    // SAFETY: QEMU has just built its machine, and calls this only once. The `RefCell` lends the
    // session out for one callback at a time, during which the guest does not run.
    let machine = unsafe { Machine::new(qemu, *layout, devices) };
    SESSION.get_or_init(|| VcpuOnly(Session::new(request, kernel, machine, reporter).into()));
    session().begin();
}

extern "C" fn tick() {
    session().tick();
}

extern "C" fn paused() {
    session().pause_if_due();
}

extern "C" fn machine_stopped() {
    session().end(Some(linger_player::STOPPED.into()));
}

extern "C" fn powered_down(keeps_ram: bool) {
    session().powered_down(if keeps_ram {
        SleepState::Ram
    } else {
        SleepState::Disk
    });
}

extern "C" fn turn_ended() {
    let play = &mut *play();
    play.settle_births();
    play.tracker.end_turn(&mut play.machine);
}

/// Like `or_end`, for work on a translated block.
fn translate<T>(work: impl FnOnce(&mut Play) -> Result<T, String>) -> T {
    or_end(|play| work(play).map_err(|problem| format!("taint cannot be followed, as {problem}")))
}

extern "C" fn instrument(block: &abi::Block, samples: bool, additions: *mut abi::Block) {
    // SAFETY: the block is QEMU's. QEMU gives room for the answer, and reads that before it
    // translates another block.
    translate(|play| unsafe {
        play.translator.import(block)?;
        additions.write(
            play.translator
                .instrument(samples, &mut play.tracker.sites)?,
        );
        Ok(())
    });
}

extern "C" fn helper_needs_tracking(name: abi::Name) -> bool {
    translate(|play| play.translator.helper(name)).needs_tracking()
}

extern "C" fn used_registers(block: &abi::Block) -> u64 {
    translate(|play| {
        // SAFETY: the block is QEMU's.
        unsafe { play.translator.import(block)? };
        Ok(play
            .translator
            .used_registers(play.machine.cpus.layout())
            .bits())
    })
}

extern "C" fn tainted_registers() -> u64 {
    let cpus = &mut play().machine.cpus;
    elastic::tainted_registers(&mut cpus.registers(cpus.running())).bits()
}

extern "C" fn model(site: u32) {
    or_end(|play| match play.tracker.sites.get(site).last_aes_round() {
        Some((key, is_decryption)) => play.note_last_aes_round(key, is_decryption),
        None => {
            play.tracker.run_model(&mut play.machine, site);
            Ok(())
        }
    });
}

extern "C" fn instruction_abandoned() {
    let play = &mut *play();
    play.tracker.abandon_instruction(&play.machine);
}

extern "C" fn access(raw: &abi::Access) -> bool {
    let pieces = raw.pieces.each_ref().map(|piece| Piece {
        // SAFETY: QEMU gives a host address only for RAM, and a piece stays within a page.
        ram: (!piece.host.is_null()).then(|| unsafe { Span::new(piece.host, piece.size as usize) }),
        physical: piece.physical,
        size: piece.size as usize,
    });
    let access = Access {
        vaddr: raw.vaddr,
        site: raw.site,
        route: raw.is_inline.then_some(raw.route),
        pieces: &pieces[..if pieces[1].size == 0 { 1 } else { 2 }],
    };
    or_end(|play| {
        play.settle_births();
        // QEMU then runs the instruction again, in a block that can carry the tags.
        if raw.is_plain && !raw.is_store && access.reaches_taint(&play.machine) {
            return Ok(false);
        }
        play.access(&access, raw.is_store).map(|()| true)
    })
}

extern "C" fn ram_written(host: *mut u8, size: usize) {
    // SAFETY: QEMU reports a write to one RAM block.
    notice(Notice::RamWritten(unsafe { Span::new(host, size) }));
}

extern "C" fn ram_read(host: *mut u8, size: usize) {
    // SAFETY: QEMU reports a read of one RAM block.
    notice(Notice::RamRead(unsafe { Span::new(host, size) }));
}

extern "C" fn context_changed() {
    notice(Notice::ContextChanged);
}

extern "C" fn probe(pc: u64, site: CodeSite) {
    or_end(|play| play.probe(pc, site));
}

extern "C" fn may_be_probed_function(pc: u64) -> bool {
    play().may_be_probed_function(pc)
}

extern "C" fn page_is_probed(vaddr: u64, physical: u64) -> bool {
    play().is_page_watched(vaddr, physical)
}

extern "C" fn request(site: CodeSite) {
    or_end(|play| play.announce(linger_observers::Event::Request, site));
}

extern "C" fn port(buffer: u32, offset: u32, size: u32) {
    let space = match buffer {
        abi::BUFFER_NIC => Space::Nic,
        abi::BUFFER_UART => Space::Uart,
        drive => Space::DriveBuffer(DiskId::ALL[(drive - abi::BUFFER_IDE) as usize]),
    };
    let play = &mut *play();
    (play.tracker).port(&mut play.machine, space, offset as usize, size as usize);
}

extern "C" fn nic_stored(offset: u32, from: i32, size: u32) {
    notice(Notice::NicStored {
        range: offset as usize..(offset + size) as usize,
        from: usize::try_from(from).ok(),
    });
}

extern "C" fn nic_transmit(offset: u32, size: u32) {
    let (mut session, range) = (session(), offset as usize..(offset + size) as usize);
    let machine = &session.play.machine;
    let frame = machine.qemu.copy_nic_memory(Some(range.clone()));
    let tags = machine.devices.nic.tags(range).to_vec();
    session.frame_sent(&frame, &tags);
}

extern "C" fn wire_sent() {
    let mut session = session();
    let (frame, tags) = session.play.machine.devices.wire.take_outgoing();
    session.frame_sent(&frame, &tags);
}

extern "C" fn keyboard_port(scancode: u8) {
    let play = &mut *play();
    let key = play.machine.devices.keyboard.read(scancode);
    (play.tracker).read_port(
        &mut play.machine,
        Space::Keyboard.at(key.number),
        &[key.tag],
        true,
    );
}

extern "C" fn serial_sent(byte: u8) {
    session().serial_sent(byte);
}

extern "C" fn control_read() -> u8 {
    let play = &mut *play();
    let next = play.machine.devices.agent.queue.pop().unwrap_or_default();
    (play.tracker).read_port(
        &mut play.machine,
        Space::Agent.at(next.number),
        &[next.tag],
        true,
    );
    next.byte
}

extern "C" fn control_pending() -> u32 {
    play().machine.devices.agent.queue.count() as u32
}

extern "C" fn control_write(byte: u8) {
    session().agent_sent(byte);
}

extern "C" fn disk_transfer(
    disk: u32,
    offset: u64,
    data: *mut u8,
    size: usize,
    to_disk: bool,
) -> bool {
    let disk = DiskId::ALL[disk as usize];
    let transfer = DiskTransfer {
        disk,
        offset,
        to_disk,
    };
    // SAFETY: this is the drive's own buffer, which nothing else refers to.
    let buffer = unsafe { slice::from_raw_parts_mut(data, size) };
    let play = &mut *play();
    (play.tracker.pio(&mut play.machine, transfer, buffer)).is_some()
}

extern "C" fn dma(endpoint: u32, offset: u64, host: *mut u8, size: usize, to_device: bool) -> bool {
    let dma = Dma {
        endpoint: match endpoint {
            abi::ENDPOINT_WIRE => Endpoint::Wire,
            disk => Endpoint::Disk(DiskId::ALL[(disk - abi::ENDPOINT_DISK) as usize]),
        },
        offset,
        // SAFETY: QEMU gives bytes of one RAM block.
        ram: unsafe { Span::new(host, size) },
        to_device,
    };
    // A frame arrives while the player is running, and the card asks for no more than the frame has.
    if dma.endpoint == Endpoint::Wire && !to_device {
        notice(Notice::Received(dma));
        return true;
    }
    or_end(|play| play.dma(dma))
}
