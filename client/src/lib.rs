//! Tells linger of the secrets that a program makes. On real hardware each call is a no-op.
//!
//! A name has 1 to 64 letters, digits, `_` and `-`.
//!
//! ```
//! let mut key = [7; 32];
//! linger_client::taint(&mut key, "key");
//! linger_client::snapshot("in-use");
//! linger_client::declare_public(&key[..4]);
//! assert_eq!(key, [7; 32]);
//! ```
#![no_std]

/// One more than a name may have, so that linger can refuse one that is too long.
const NAME_BYTES: usize = 65;

/// As in `linger.h`.
#[repr(C)]
struct Request {
    kind: u64,
    address: u64,
    size: u64,
    name: [u8; NAME_BYTES],
}

/// From now on these bytes are the secret `name`. They do not change, but copies that the
/// compiler holds of them must be read again, hence the `mut`.
pub fn taint(secret: &mut [u8], name: &str) {
    send(1, secret.as_mut_ptr(), secret.len(), name);
}

/// These bytes, such as a ciphertext, are no secret any more.
pub fn declare_public(bytes: &[u8]) {
    send(2, bytes.as_ptr(), bytes.len(), "");
}

/// Records all residue now.
pub fn snapshot(name: &str) {
    send(3, core::ptr::null(), 0, name);
}

fn send(kind: u64, start: *const u8, size: usize, name: &str) {
    let mut request = Request {
        kind,
        address: start as u64,
        size: size as u64,
        name: [0; NAME_BYTES],
    };
    for (to, from) in request.name.iter_mut().zip(name.bytes()) {
        *to = from;
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the instruction is a no-op, and touches no memory.
    unsafe {
        core::arch::asm!(
            "nop dword ptr [rax + 0x72676e6c]",
            in("rax") &request,
            options(nostack, preserves_flags),
        );
    }
}
