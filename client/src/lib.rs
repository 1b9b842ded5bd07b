//! Lets a program tell linger about secrets that it creates, such as generated keys.
//!
//! Outside linger these calls have no effect. A name is 1 to 64 letters, digits, `_` or `-`.
//!
//! ```
//! let mut key = [7; 32];
//! linger_client::taint(&mut key, "key");
//! linger_client::snapshot("in-use");
//! linger_client::declare_public(&key[..4]);
//! assert_eq!(key, [7; 32]);
//! ```
#![no_std]

/// The extra byte lets linger detect and reject a name that is too long.
const NAME_BYTES: usize = 65;

/// This must match `struct linger_request` in `linger.h`.
#[repr(C)]
struct Request {
    kind: u64,
    address: u64,
    size: u64,
    name: [u8; NAME_BYTES],
}

/// Starts tracking these bytes as the secret `name`. The call does not modify them. It takes
/// `&mut` so that the compiler reloads them afterwards, instead of reusing an untainted copy.
pub fn taint(secret: &mut [u8], name: &str) {
    send(1, secret.as_mut_ptr(), secret.len(), name);
}

/// Removes the taint from bytes that are safe to reveal, such as a ciphertext.
pub fn declare_public(bytes: &[u8]) {
    send(2, bytes.as_ptr(), bytes.len(), "");
}

/// Takes a snapshot called `name`, which records every copy of each secret at this point.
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
