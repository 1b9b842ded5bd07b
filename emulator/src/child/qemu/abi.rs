//! The Rust side of `qemu/overlay/linger/abi.h`, which documents all of it.
//!
//! `build.rs` has the C compiler measure that header. From the answers it generates the header's
//! constants, and a check of every struct, field and enum below, so a mismatch does not compile.
#![allow(unsafe_code, reason = "this is the C boundary")]

use std::ffi::{CStr, c_char, c_int};
use std::ptr::NonNull;

use linger_journal::Position;
use linger_taint_engine::cpu::Layout;
use linger_taint_engine::flows::{Permit, Sampling};

include!(concat!(env!("OUT_DIR"), "/abi.rs"));

/// The generated checks use this to measure a field.
const fn size_of_field<S, F>(_: fn(&S) -> &F) -> usize {
    size_of::<F>()
}

const _: () = {
    assert!(MAX_ARGS == linger_taint_engine::ir::MAX_ARGS);
    assert!(Sampling::Nothing as u32 == SAMPLE_NOTHING);
    assert!(Sampling::Noise as u32 == SAMPLE_NOISE);
    assert!(Sampling::All as u32 == SAMPLE_ALL);
    assert!(Permit::Nothing as u32 == PERMIT_NOTHING);
    assert!(Permit::Erase as u32 == PERMIT_ERASE);
    assert!(Permit::Write as u32 == PERMIT_WRITE);
};

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Restart {
    Warm = RESTART_WARM,
    Cold = RESTART_COLD,
    Wake = RESTART_WAKE,
}

/// An address in generated code, from which QEMU can tell which guest instruction is running.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CodeSite(usize);

impl CodeSite {
    /// Stands for the moment between two translated blocks, or for an interrupt.
    pub const NONE: Self = Self(0);
}

/// The name of an opcode or a helper. It points into one of QEMU's static tables.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Name(NonNull<c_char>);

impl Name {
    pub fn text(self) -> String {
        // SAFETY: only QEMU makes names, and its tables end each in NUL.
        let text = unsafe { CStr::from_ptr(self.0.as_ptr()) };
        text.to_string_lossy().into_owned()
    }

    /// # Safety
    /// `constant` must be the constant of a call op that QEMU has made.
    pub unsafe fn of_call(constant: u64) -> Self {
        Self(NonNull::new(constant as *mut c_char).expect("every helper has a name"))
    }
}

#[repr(C)]
pub struct Temp {
    pub kind: u8,
    pub r#type: u8,
    pub value: i64,
}

#[repr(C)]
pub struct Op {
    pub opcode: u16,
    pub r#type: u8,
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
    pub site: CodeSite,
    pub is_store: bool,
    pub is_inline: bool,
    pub is_plain: bool,
    pub route: u16,
    pub pieces: [Piece; 2],
}

#[repr(C)]
pub struct Engine {
    pub start: extern "C" fn(&Layout),
    pub tick: extern "C" fn(),
    pub paused: extern "C" fn(),
    pub machine_stopped: extern "C" fn(),
    pub powered_down: extern "C" fn(bool),
    pub turn_ended: extern "C" fn(),
    pub instrument: extern "C" fn(&Block, bool, *mut Block),
    pub helper_needs_tracking: extern "C" fn(Name) -> bool,
    pub used_registers: extern "C" fn(&Block) -> u64,
    pub tainted_registers: extern "C" fn() -> u64,
    pub model: extern "C" fn(u32),
    pub instruction_abandoned: extern "C" fn(),
    pub access: extern "C" fn(&Access) -> bool,
    pub ram_written: extern "C" fn(*mut u8, usize),
    pub ram_read: extern "C" fn(*mut u8, usize),
    pub context_changed: extern "C" fn(),
    pub probe: extern "C" fn(u64, CodeSite),
    pub may_be_probed_function: extern "C" fn(u64) -> bool,
    pub page_is_probed: extern "C" fn(u64, u64) -> bool,
    pub request: extern "C" fn(CodeSite),
    pub port: extern "C" fn(u32, u32, u32),
    pub nic_stored: extern "C" fn(u32, i32, u32),
    pub nic_transmit: extern "C" fn(u32, u32),
    pub keyboard_port: extern "C" fn(u8),
    pub serial_sent: extern "C" fn(u8),
    pub control_read: extern "C" fn() -> u8,
    pub control_pending: extern "C" fn() -> u32,
    pub control_write: extern "C" fn(u8),
    pub disk_transfer: extern "C" fn(u32, u64, *mut u8, usize, bool) -> bool,
    pub dma: extern "C" fn(u32, u64, *mut u8, usize, bool) -> bool,
    pub wire_sent: extern "C" fn(),
}

#[derive(Default)]
#[repr(C)]
pub struct SpecialRegisters {
    pub flags: u64,
    pub fs_base: u64,
    pub mxcsr: u32,
    pub x87_control: u16,
    pub x87_status: u16,
    pub selectors: [u32; 6],
}

#[repr(C)]
pub struct Qemu {
    pub version: u32,
    pub run: unsafe extern "C" fn(c_int, *const *const c_char, &'static Engine, bool, u64) -> !,
    pub opcode_name: extern "C" fn(u32) -> Option<Name>,
    pub helper_name: extern "C" fn(u32) -> Option<Name>,
    pub cpu_state: extern "C" fn(u32) -> Option<NonNull<u8>>,
    pub running_cpu: extern "C" fn() -> u32,
    pub position: extern "C" fn(u32, CodeSite, &mut Position),
    pub now_ns: extern "C" fn() -> u64,
    pub wake_at: extern "C" fn(u64),
    pub pause_at: extern "C" fn(u64),
    pub ram_block: unsafe extern "C" fn(*const c_char, &mut usize) -> *mut u8,
    pub nic_memory: extern "C" fn(&mut usize) -> *mut u8,
    pub survey_pages: unsafe extern "C" fn(*mut u32) -> *const u8,
    pub probe_instructions: unsafe extern "C" fn(*const u64, usize),
    pub probe_functions: unsafe extern "C" fn(*const u64, usize),
    pub probe_every_instruction: extern "C" fn(),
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
    pub restart: extern "C" fn(Restart),
    pub special_registers: extern "C" fn(u32, &mut SpecialRegisters),
    pub fork: extern "C" fn() -> i32,
}
