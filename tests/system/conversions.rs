//! Common tools keep the taint of what they convert.

use linger_support::COMMON_TOOLS;
use linger_support::rig::{Rig, clean, own, whole};

const UNESCAPE: &str = "perl -pe 's/%(..)/chr hex $1/ge'";
const ESCAPE: &str = "perl -pe 's/(.)/sprintf q(%%%02X), ord $1/ge'";
const AES: &str = "openssl enc -aes-128-ctr -iv 00000000000000000000000000000001";
const KEY: &str = "-K 000102030405060708090a0b0c0d0e0f";

#[test]
fn conversions_keep_the_taint() {
    let mut rig = Rig::new(&[]);
    for (name, command) in [
        ("base64", "base64"),
        ("base64 and back", "base64 | base64 -d"),
        ("od", "od -An -tx1"),
        ("tr", "tr a-zA-Z0-9 b-zA-Z0-9a"),
        ("iconv", "iconv -f utf-8 -t utf-16le"),
        ("gzip", "gzip"),
        ("gzip and back", "gzip | gunzip"),
        ("uc", "perl -pe '$_ = uc'"),
        ("unpack", "perl -ne 'print unpack q(H*)'"),
        ("escape", ESCAPE),
        ("unescape", &format!("{ESCAPE} | {UNESCAPE}")),
        ("sha256sum", "sha256sum"),
        ("counter mode", &format!("{AES} {KEY}")),
        (
            "block mode",
            &format!("openssl enc -aes-128-ecb -nopad {KEY}"),
        ),
        (
            "as a key",
            &format!("key=$(od -An -tx1 | tr -d ' '); echo 0123456789abcde | {AES} -K $key"),
        ),
        ("nothing", "wc -c"),
    ] {
        rig.filter(name, command);
    }
    rig.snapshot("end");
    rig.play(&format!("packages = {COMMON_TOOLS}"));

    for (name, spelling) in [
        ("base64", "base64"),
        ("base64 and back", "plain"),
        ("iconv", "utf-16"),
        ("gzip and back", "plain"),
        ("unpack", "hex"),
        ("escape", "url"),
        ("unescape", "plain"),
    ] {
        let sql = format!(
            "SELECT coalesce(encoding, form) FROM residue WHERE {} AND secret_bytes = 16",
            rig.in_slot(name)
        );
        assert_eq!(rig.site.column::<String>(&sql), [spelling], "{name}");
    }

    for name in ["tr", "uc", "unescape", "counter mode"] {
        assert_eq!(rig.kept(name), whole(), "{name}");
    }
    let spaced_digits = (0..16).flat_map(|position| [clean(1), own([position; 2])].concat());
    assert_eq!(rig.kept("od"), spaced_digits.collect::<Vec<_>>());
    assert_eq!(rig.kept("nothing"), b"");

    let bytes = |name, forms| {
        rig.site
            .bytes(&format!("{} AND form IN ({forms})", rig.in_slot(name)))
    };
    assert_eq!(bytes("counter mode", "'transformed'"), 16);
    assert_eq!(bytes("block mode", "'derived'"), 16);
    assert_eq!(bytes("as a key", "'derived'"), 16);
    // Two of the hash's bytes are under 16, and `printf` pads them with a constant zero.
    assert_eq!(bytes("sha256sum", "'derived'"), 64 - 2);
    assert!(bytes("gzip", "'derived', 'transformed'") >= 16);

    // This also shows that no copy in a slot lost a part of its taint.
    assert_eq!(rig.site.losses(), [""; 0]);
}
