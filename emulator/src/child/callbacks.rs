//! Where QEMU calls in.
#![allow(unsafe_code, reason = "this is the C boundary")]

use std::cell::RefMut;
use std::ffi::c_char;
use std::slice;
use std::sync::{Mutex, OnceLock};

use linger_records::Direction;
use linger_taint_engine::cpu::{Layout, RSP};
use linger_taint_engine::elastic;

use super::Preparation;
use super::abi::{self, Engine};
use super::memory::{Access, Piece};
use super::qemu::{Board, Span};
use super::session::Session;
use super::translator::Translator;

struct VcpuOnly(Session);
// SAFETY: the main thread makes the session before the guest runs, and then sleeps for ever.
// From there on only the vCPU thread touches it.
unsafe impl Sync for VcpuOnly {}
// SAFETY: as above.
unsafe impl Send for VcpuOnly {}

static PREPARATION: Mutex<Option<Preparation>> = Mutex::new(None);
static SESSION: OnceLock<VcpuOnly> = OnceLock::new();

/// The callbacks, which start a session from `preparation` once QEMU has built the machine.
pub fn engine(preparation: Preparation) -> &'static Engine {
    *PREPARATION.lock().expect("no other thread has run") = Some(preparation);
    &Engine {
        start,
        tick,
        machine_stopped,
        instrument,
        helper_needs_tracking,
        used_registers,
        tainted_registers,
        model,
        instruction_abandoned,
        access,
        ram_written,
        context_changed,
        probe,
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
    }
}

fn session() -> &'static Session {
    &SESSION.get().expect("QEMU calls `start` first").0
}

extern "C" fn start(env: *mut u8, layout: &Layout) {
    let preparation = PREPARATION
        .lock()
        .ok()
        .and_then(|mut waiting| waiting.take());
    let preparation = preparation.expect("QEMU starts once");
    // SAFETY: QEMU has just described `env`.
    let board = unsafe { Board::new(preparation.qemu, env, *layout) };
    SESSION.get_or_init(|| VcpuOnly(Session::new(preparation, board)));
    session().begin();
}

extern "C" fn tick() {
    session().tick();
}

extern "C" fn machine_stopped() {
    session().end(Some(
        "the guest powered off, reset itself or crashed".to_owned(),
    ));
}

/// Gives the translator, with the block in it.
fn import(block: &abi::Block) -> RefMut<'static, Translator> {
    let mut translator = session().translator.borrow_mut();
    // SAFETY: QEMU gives two arrays with their lengths.
    let (temps, ops) = unsafe {
        let temps = slice::from_raw_parts(block.temps, block.temp_count);
        (temps, slice::from_raw_parts(block.ops, block.op_count))
    };
    or_end(translator.import(temps, ops));
    translator
}

fn or_end<T>(result: Result<T, String>) -> T {
    result.unwrap_or_else(|problem| {
        session().end(Some(format!("taint cannot be followed, as {problem}")))
    })
}

extern "C" fn instrument(block: &abi::Block, samples: bool, additions: *mut abi::Block) {
    let mut translator = import(block);
    or_end(translator.instrument(samples, &mut session().sites.borrow_mut()));
    // SAFETY: QEMU gives room for the answer, and reads it before it translates another block.
    unsafe {
        additions.write(abi::Block {
            temps: translator.temps.as_ptr(),
            temp_count: translator.temps.len(),
            ops: translator.ops.as_ptr(),
            op_count: translator.ops.len(),
        });
    }
}

extern "C" fn helper_needs_tracking(name: *const c_char) -> bool {
    or_end(session().translator.borrow_mut().helper(name as u64)).needs_tracking()
}

extern "C" fn used_registers(block: &abi::Block) -> u64 {
    import(block).used_registers(&session().board.layout).bits()
}

extern "C" fn tainted_registers() -> u64 {
    elastic::tainted_registers(&mut session().board.cpu()).bits()
}

extern "C" fn model(site: u32) {
    session().run_model(site);
}

extern "C" fn instruction_abandoned() {
    session().transfers.borrow_mut().abandon();
}

extern "C" fn access(raw: &abi::Access) -> bool {
    let session = session();
    let pieces = raw.pieces.each_ref().map(|piece| Piece {
        // SAFETY: QEMU gives a host address only for RAM, and a piece stays within a page.
        ram: (!piece.host.is_null()).then(|| unsafe { Span::new(piece.host, piece.size as usize) }),
        physical: piece.physical,
        size: piece.size as usize,
    });
    let pieces = &pieces[..if pieces[1].size == 0 { 1 } else { 2 }];
    let access = Access {
        vaddr: raw.vaddr,
        site: raw.site,
        route: raw.is_inline.then_some(raw.route),
        pieces,
    };

    if raw.is_plain && !raw.is_store && session.reaches_taint(&access) {
        return false;
    }

    let fired = session
        .probes
        .borrow_mut()
        .on_access(raw.vaddr, access.size());
    fired
        .iter()
        .for_each(|name| session.take_snapshot(name, raw.site));
    session.note_heap_access(&access, raw.is_store);
    if raw.is_store {
        session.store(&access);
    } else {
        session.load(&access);
    }
    true
}

extern "C" fn ram_written(host: *mut u8, size: usize) {
    // SAFETY: QEMU reports a write to one RAM block.
    let ram = unsafe { Span::new(host, size) };
    session().note_heap_overwritten(ram);
    session().clear(ram);
}

extern "C" fn context_changed() {
    session().context_changed();
}

extern "C" fn probe(pc: u64, site: usize) {
    let session = session();
    let stack_pointer = session.board.cpu().word(session.board.layout.general(RSP));
    let fired = session
        .probes
        .borrow_mut()
        .on_instruction(session.qemu, pc, stack_pointer);
    fired
        .iter()
        .for_each(|name| session.take_snapshot(name, site));
    session.follow_processes(pc, site);
    session.follow_kefence(pc, site);
}

extern "C" fn request(site: usize) {
    session().serve_request(site);
}

extern "C" fn page_is_probed(vaddr: u64, physical: u64) -> bool {
    session().probes.borrow().watches_page(vaddr) || session().is_heap_page(vaddr, physical)
}

extern "C" fn port(buffer: u32, offset: u32, size: u32) {
    session().port(buffer, offset as usize, size as usize);
}

extern "C" fn nic_stored(offset: u32, from: i32, size: u32) {
    session().nic_stored(offset as usize, usize::try_from(from).ok(), size as usize);
}

extern "C" fn nic_transmit(offset: u32, size: u32) {
    let session = session();
    let span = offset as usize..(offset + size) as usize;
    let frame = &session.qemu.nic()[span.clone()];
    session.record_packet(Direction::Out, frame, &session.devices.borrow().nic[span]);
    session.tell_player(|player| player.frame_sent(frame));
}

extern "C" fn keyboard_port(scancode: u8) {
    session().keyboard_port(scancode);
}

extern "C" fn serial_sent(byte: u8) {
    let is_tainted = session().let_byte_out();
    session().while_booting(|sent| sent.serial(byte));
    session().tell_player(|player| player.serial_sent(byte, is_tainted));
}

extern "C" fn control_read() -> u8 {
    session().control_read()
}

extern "C" fn control_pending() -> u32 {
    session().devices.borrow().control.waiting.len() as u32
}

extern "C" fn control_write(byte: u8) {
    let is_tainted = session().let_byte_out();
    session().while_booting(|sent| sent.agent(byte));
    session().tell_player(|player| player.agent_sent(byte, is_tainted));
}

extern "C" fn disk_transfer(
    disk: u32,
    offset: u64,
    data: *mut u8,
    size: usize,
    to_disk: bool,
    dma: bool,
) -> bool {
    // SAFETY: `data` holds `size` bytes, which for DMA lie in one RAM block.
    let moved = unsafe {
        if dma {
            session().dma(disk as usize, offset, Span::new(data, size), to_disk)
        } else {
            session().pio(
                disk as usize,
                offset,
                slice::from_raw_parts_mut(data, size),
                to_disk,
            )
        }
    };
    moved.is_some()
}
