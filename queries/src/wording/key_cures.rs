//! The usual cure for each kind of key material, in the terms of the library that made it.

use linger_records::{Medium, Owner, Region};

use crate::store::{StoredFrame, StoredRow};

/// Kinds of material that have the same cure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KeyKind {
    /// The bytes of a key that was found by its use.
    MadeKey,
    Decoded,
    /// The numbers of an RSA or elliptic-curve key.
    Numbers,
    /// The private bytes of an Ed25519, X25519 or ML-KEM key.
    PrivateKey,
    ExpandedSeed,
    Rearranged,
    Masked,
    CaseChanged,
    RoundKeys,
    GhashKey,
    HmacPad,
    HmacState,
    /// Bytes of a long secret whose offsets were lost, so that they could not be compared with it.
    Unplaced,
    Other,
}

impl KeyKind {
    /// Returns `None` unless the row holds key material, or a key that was found by its use.
    pub fn of(row: &StoredRow) -> Option<Self> {
        let kind = row.material.as_deref().map_or(Self::MadeKey, Self::named);
        row.is_of_key().then_some(kind)
    }

    fn named(material: &str) -> Self {
        let is_of = |families: &[&str]| families.iter().any(|it| material.starts_with(it));
        match material {
            "decoded" => Self::Decoded,
            "rearranged" => Self::Rearranged,
            "xor-masked" | "add-masked" => Self::Masked,
            "case-changed" => Self::CaseChanged,
            "aes-round-keys" => Self::RoundKeys,
            "ghash-key" => Self::GhashKey,
            "hmac-pad" => Self::HmacPad,
            "hmac-state" => Self::HmacState,
            "unplaced" => Self::Unplaced,
            "ed25519-scalar" => Self::ExpandedSeed,
            _ if is_of(&["rsa-", "ec-"]) => Self::Numbers,
            _ if is_of(&["ed25519-", "x25519-", "ml-kem-"]) => Self::PrivateKey,
            _ => Self::Other,
        }
    }

    /// The cure in any library, and the kind of object that holds such material.
    fn cure(self) -> (&'static str, Object) {
        match self {
            Self::MadeKey => (
                "wiping a secret does not wipe the keys that were made from it; wipe the output of \
                 the KDF as soon as the cipher or MAC has it, and free that context when you are done",
                Object::Buffer,
            ),
            Self::Decoded => (
                "wiping the text of a key does not wipe the bytes that it was decoded to; also wipe \
                 the buffer that received them",
                Object::Buffer,
            ),
            Self::Numbers => (
                "a parsed key keeps its private numbers until it is freed; free the key, and each \
                 number that you took from it, with a function that wipes",
                Object::PrivateKey,
            ),
            Self::PrivateKey => (
                "a parsed key keeps its private bytes until it is freed; free the key with a function \
                 that wipes, and wipe each buffer that received those bytes",
                Object::PrivateKey,
            ),
            Self::ExpandedSeed => (
                "the hash of an Ed25519 seed signs as well as the seed does; free the key, and wipe \
                 the expanded key after signing",
                Object::PrivateKey,
            ),
            Self::Rearranged => (
                "a big number, or a cipher's state, keeps the secret as words in another order; free \
                 it with a function that wipes, or wipe its words yourself",
                Object::Number,
            ),
            Self::Masked => (
                "a constant mask hides nothing; wipe the masked copy as you would the secret",
                Object::Buffer,
            ),
            Self::CaseChanged => (
                "a change of case hides little; also wipe the buffer that received the converted copy",
                Object::Buffer,
            ),
            Self::RoundKeys => (
                "the key can be computed from its round keys; free the cipher's context when you are \
                 done, or wipe the key schedule if it is in a variable of your own",
                Object::Cipher,
            ),
            Self::GhashKey => (
                "GHASH's key lets anyone forge GCM tags; free or wipe the cipher's context when you \
                 are done",
                Object::Cipher,
            ),
            Self::HmacPad => (
                "HMAC's pads are the key XORed with a constant; wipe both pads once they have been \
                 hashed, and free or wipe the MAC's context",
                Object::Mac,
            ),
            Self::HmacState => (
                "the hash states after HMAC's pads let anyone forge MACs; free or wipe the MAC's \
                 context and each copy of it when you are done",
                Object::Mac,
            ),
            Self::Unplaced => (
                "linger cannot tell these bytes from a plain piece of the secret, so treat them as one",
                Object::Buffer,
            ),
            Self::Other => (
                "these bytes give the key away; free or wipe the object that holds them when you are done",
                Object::Buffer,
            ),
        }
    }
}

#[derive(Clone, Copy)]
enum Object {
    Buffer,
    Number,
    PrivateKey,
    Cipher,
    Mac,
}

struct Library {
    name: &'static str,
    /// Parts of the paths of its files.
    files: &'static [&'static str],
    /// The starts of the names of its functions, which identify it when it is linked statically.
    functions: &'static [&'static str],
    /// What gets rid of each [`Object`], in their order.
    cures: [&'static str; 5],
}

const KERNEL: Library = Library {
    name: "the kernel",
    files: &[],
    functions: &[],
    cures: [
        "use `memzero_explicit` or `kfree_sensitive`",
        "use `mpi_free`",
        "use `crypto_free_akcipher` or `crypto_free_kpp`",
        "use `crypto_free_skcipher` or `crypto_free_aead`, or `memzero_explicit` on a `crypto_aes_ctx`",
        "use `crypto_free_shash`, and `shash_desc_zero` on a descriptor",
    ],
};

/// The first one that is anywhere on the writer's call stack decides.
const LIBRARIES: &[Library] = &[
    Library {
        name: "Python's `cryptography`",
        files: &["/cryptography/"],
        functions: &[],
        cures: ["drop every reference to the object, so that the OpenSSL inside it can wipe it"; 5],
    },
    Library {
        name: "OpenSSL",
        files: &["/libcrypto.", "/libssl."],
        functions: &["EVP_", "BN_", "AES_", "PEM_", "ossl_"],
        cures: [
            "use `OPENSSL_cleanse` or `OPENSSL_clear_free`",
            "use `BN_clear_free` and not `BN_free`",
            "use `EVP_PKEY_free` for a key, and `BN_clear_free` for a number",
            "use `EVP_CIPHER_CTX_free`, or `OPENSSL_cleanse` on an `AES_KEY`",
            "use `EVP_MAC_CTX_free` or `HMAC_CTX_free`",
        ],
    },
    Library {
        name: "libsodium",
        files: &["/libsodium."],
        functions: &["sodium_"],
        cures: ["use `sodium_memzero` on each key and state that you gave it room for"; 5],
    },
    Library {
        name: "Mbed TLS",
        files: &["/libmbed"],
        functions: &["mbedtls_"],
        cures: [
            "use `mbedtls_platform_zeroize`",
            "use `mbedtls_mpi_free`",
            "use `mbedtls_pk_free` for a key, and `mbedtls_mpi_free` for a number",
            "use `mbedtls_aes_free`, `mbedtls_gcm_free` or `mbedtls_cipher_free`",
            "use `mbedtls_md_free`",
        ],
    },
    Library {
        name: "libgcrypt",
        files: &["/libgcrypt."],
        functions: &["gcry_"],
        cures: [
            "use a buffer from `gcry_malloc_secure`, which `gcry_free` wipes",
            "use `gcry_mpi_release`",
            "keep the key in secure memory, and use `gcry_sexp_release` and `gcry_mpi_release`",
            "use `gcry_cipher_close`",
            "use `gcry_mac_close` or `gcry_md_close`",
        ],
    },
    Library {
        name: "wolfSSL",
        files: &["/libwolfssl."],
        functions: &["wc_", "wolfSSL_"],
        cures: [
            "use `explicit_bzero`",
            "use `mp_forcezero`",
            "use the key's own function, such as `wc_FreeRsaKey` or `wc_ecc_free`",
            "use `wc_AesFree`",
            "use `wc_HmacFree`",
        ],
    },
    Library {
        name: "Nettle and GMP",
        files: &["/libnettle.", "/libhogweed.", "/libgmp."],
        functions: &["nettle_", "__gmp"],
        cures: [
            "use `explicit_bzero`",
            GMP_CURE,
            GMP_CURE,
            "use `explicit_bzero` on the context",
            "use `explicit_bzero` on the context",
        ],
    },
    Library {
        name: "Rust",
        files: &[],
        functions: &["std::rt::", "core::ops::"],
        cures: ["switch on the crate's `zeroize` feature, and wrap plain arrays in `Zeroizing`"; 5],
    },
    Library {
        name: "Go",
        files: &[],
        functions: &["runtime."],
        cures: ["`crypto` cannot wipe its own objects, so keep keys in a short-lived process"; 5],
    },
];

const GMP_CURE: &str =
    "`mpz_clear` does not wipe, so give `mp_set_memory_functions` functions that do";

impl Library {
    fn is_on(&self, frames: &[StoredFrame]) -> bool {
        frames.iter().any(|frame| {
            (self.files.iter()).any(|it| frame.object.contains(it))
                || (self.functions.iter()).any(|it| frame.function.starts_with(it))
        })
    }
}

/// The cure for what a row holds, if that is key material or a key. `written` is the call stack that
/// wrote it.
pub fn key_cure(row: &StoredRow, written: &[StoredFrame]) -> Option<String> {
    let (cure, object) = KeyKind::of(row)?.cure();
    let holder = &row.holder;
    // No function that frees an object clears the registers.
    if holder.place == Medium::Register || holder.region() == Some(&Region::SavedRegisters) {
        return Some(cure.to_owned());
    }
    let library = match holder.owner {
        Some(Owner::Kernel) => Some(&KERNEL),
        _ => LIBRARIES.iter().find(|it| it.is_on(written)),
    };
    Some(match library {
        Some(it) => format!("{cure}; in {}, {}", it.name, it.cures[object as usize]),
        None => cure.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_of_material_has_its_kind() {
        for (materials, kind) in [
            ("decoded", KeyKind::Decoded),
            ("rsa-p rsa-d ec-scalar", KeyKind::Numbers),
            ("ed25519-seed x25519-key ml-kem-seed", KeyKind::PrivateKey),
            ("ed25519-scalar", KeyKind::ExpandedSeed),
            ("rearranged", KeyKind::Rearranged),
            ("xor-masked add-masked", KeyKind::Masked),
            ("case-changed", KeyKind::CaseChanged),
            ("aes-round-keys", KeyKind::RoundKeys),
            ("ghash-key", KeyKind::GhashKey),
            ("hmac-pad", KeyKind::HmacPad),
            ("hmac-state", KeyKind::HmacState),
            ("unplaced", KeyKind::Unplaced),
            ("ecb-table", KeyKind::Other),
        ] {
            for material in materials.split(' ') {
                assert_eq!(KeyKind::named(material), kind, "{material}");
            }
        }
    }
}
