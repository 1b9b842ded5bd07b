//! Secrets that are only hex or base64.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

use crate::samples::{bytes_of, decode};

#[test]
fn hex_and_base64_stand_for_their_bytes_and_stay_tainted_whole() {
    let mut random = fastrand::Rng::with_seed(1);
    for length in 16..80 {
        let bytes = Vec::from_iter((0..length).map(|_| random.u8(..)));
        let pairs = Vec::from_iter(bytes.iter().map(|byte| format!("{byte:02X}")));
        let base64 = STANDARD.encode(&bytes);
        for text in [
            hex::encode(&bytes),
            format!("0x{}\r\n", hex::encode_upper(&bytes)),
            format!("\u{feff}{}{}", pairs[0].to_lowercase(), pairs[1..].concat()),
            pairs.join(":"),
            pairs.join(" "),
            format!("0x{}", pairs.join(", 0x")),
            format!("{}\n  {}\n", &base64[..10], &base64[10..]),
            URL_SAFE_NO_PAD.encode(&bytes),
        ] {
            let decoded = decode(&text);
            assert_eq!(bytes_of(&decoded, "decoded"), [&bytes[..]], "{text}");
            assert!(decoded.public_positions.is_empty() && decoded.notices.is_empty());
        }
    }
}

#[test]
fn a_long_word_among_other_text_and_base32_stand_for_their_bytes() {
    let key = Vec::from_iter((0..20u8).map(|it| it.wrapping_mul(167) ^ 0x9e));
    for text in [
        format!(
            "DATABASE_ENCRYPTION_KEY_FOR_TESTS={}\nPORT=5432\n",
            hex::encode(&key)
        ),
        format!("untrusted comment: a key\n{}\n", STANDARD.encode(&key)),
        format!("{{\"token\": \"{}\"}}", URL_SAFE_NO_PAD.encode(&key)),
    ] {
        assert_eq!(bytes_of(&decode(&text), "decoded"), [&key[..]], "{text}");
    }
    let base32 = bytes_of(&decode("777777777777777A\n"), "decoded");
    assert!(base32.contains(&[&[0xff; 9][..], &[0xe0]].concat()));
    let header = STANDARD.encode(r#"{"alg":"HS256","typ":"JWT"}"#);
    assert_eq!(decode(format!("{header}.and more")), Default::default());
}

#[test]
fn a_number_in_hex_may_lack_its_leading_zero() {
    let value = decode("0xf3c71e8a54d").values.remove(0);
    assert_eq!(value.bytes, [0x0f, 0x3c, 0x71, 0xe8, 0xa5, 0x4d]);
    assert_eq!(value.positions[..2], [2..3, 3..5]);
}

#[test]
fn other_secrets_stand_for_nothing() {
    for text in [
        "4821",
        "hunter2",
        "correct horse battery",
        "Zq7vK2xW!pLm4RtY",
        "Zq7vK2xW9",
        "\n",
    ] {
        assert_eq!(decode(text), Default::default(), "{text}");
    }
}
