//! The mirror of `qemu/overlay/linger/abi.h`, which documents these.

use std::ffi::{c_char, c_int};

use linger_taint_engine::cpu::Layout;
use linger_taint_engine::flows::{Permit, Sampling};
use linger_taint_engine::ir::MAX_ARGS;

pub const VERSION: u32 = 5;
pub const SHADOW_OFFSET: usize = 9 << 30;
pub const OP_MODEL: u16 = 0xffff;
pub const OP_TRACK: u16 = 0xfffe;

pub const BUFFER_NIC: u32 = 0;
pub const BUFFER_UART: u32 = 1;
pub const BUFFER_IDE: u32 = 2;

#[repr(C)]
pub struct Temp {
    pub kind: u8,
    pub ty: u8,
    pub value: i64,
}

#[repr(C)]
pub struct Op {
    pub opcode: u16,
    pub ty: u8,
    pub vece: u8,
    pub outputs: u8,
    pub inputs: u8,
    pub constants: u8,
    pub before: u32,
    pub args: [u64; MAX_ARGS],
}

#[repr(C)]
pub struct Block {
    pub temps: *const Temp,
    pub temp_count: usize,
    pub ops: *const Op,
    pub op_count: usize,
}

#[repr(C)]
pub struct Piece {
    pub host: *mut u8,
    pub physical: u64,
    pub size: u32,
}

#[repr(C)]
pub struct Access {
    pub vaddr: u64,
    pub site: usize,
    pub is_store: bool,
    pub is_inline: bool,
    pub is_plain: bool,
    pub route: u16,
    pub pieces: [Piece; 2],
}

#[repr(C)]
pub struct Engine {
    pub start: extern "C" fn(*mut u8, &Layout),
    pub tick: extern "C" fn(),
    pub machine_stopped: extern "C" fn(),
    pub instrument: extern "C" fn(&Block, bool, *mut Block),
    pub helper_needs_tracking: extern "C" fn(*const c_char) -> bool,
    pub used_registers: extern "C" fn(&Block) -> u64,
    pub tainted_registers: extern "C" fn() -> u64,
    pub model: extern "C" fn(u32),
    pub instruction_abandoned: extern "C" fn(),
    pub access: extern "C" fn(&Access) -> bool,
    pub ram_written: extern "C" fn(*mut u8, usize),
    pub context_changed: extern "C" fn(),
    pub probe: extern "C" fn(u64, usize),
    pub page_is_probed: extern "C" fn(u64, u64) -> bool,
    pub request: extern "C" fn(usize),
    pub port: extern "C" fn(u32, u32, u32),
    pub nic_stored: extern "C" fn(u32, i32, u32),
    pub nic_transmit: extern "C" fn(u32, u32),
    pub keyboard_port: extern "C" fn(u8),
    pub serial_sent: extern "C" fn(u8),
    pub control_read: extern "C" fn() -> u8,
    pub control_pending: extern "C" fn() -> u32,
    pub control_write: extern "C" fn(u8),
    pub disk_transfer: extern "C" fn(u32, u64, *mut u8, usize, bool, bool) -> bool,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Position {
    pub pc: u64,
    pub instructions: u64,
    pub ns: u64,
}

#[repr(C)]
pub struct Qemu {
    pub version: u32,
    pub run: unsafe extern "C" fn(c_int, *const *const c_char, &'static Engine, bool) -> !,
    pub opcode_name: extern "C" fn(u32) -> *const c_char,
    pub helper_name: extern "C" fn(u32) -> *const c_char,
    pub position: extern "C" fn(usize, &mut Position),
    pub wake_at: extern "C" fn(u64),
    pub ram_block: unsafe extern "C" fn(*const c_char, &mut usize) -> *mut u8,
    pub nic_memory: extern "C" fn(&mut usize) -> *mut u8,
    pub read_virtual: unsafe extern "C" fn(u64, *mut u8, usize) -> bool,
    pub probe_instruction: extern "C" fn(u64),
    pub probed_pages_changed: extern "C" fn(),
    pub probe_page: unsafe extern "C" fn(*mut u8),
    pub met_taint: extern "C" fn(),
    pub shadow_changed: unsafe extern "C" fn(*mut u8, bool),
    pub set_sampling: extern "C" fn(Sampling, u8),
    pub set_permit: unsafe extern "C" fn(*mut u8, Permit),
    pub restore: unsafe extern "C" fn(*const c_char) -> bool,
    pub save: unsafe extern "C" fn(*const c_char) -> bool,
    pub start_tracking: extern "C" fn(),
    pub receive_frame: unsafe extern "C" fn(*const u8, usize) -> bool,
    pub receive_serial: extern "C" fn(u8) -> i32,
    pub ring_doorbell: extern "C" fn(),
    pub key: extern "C" fn(u32, bool),
    pub reset: extern "C" fn(),
}
