//! A ciphertext that has entered with the tags of its plaintext.

use super::*;

/// The key stream starts with a zero, so the first byte of the secret stands there as it is.
fn record() -> Memory {
    let stream = (0..).map(|at: u8| at.wrapping_mul(0x9d));
    let mut secret = plain(SECRET);
    (secret.bytes.iter_mut().zip(stream)).for_each(|(byte, key)| *byte ^= key);
    clean(b"\x91\x07\xe3\x5c") + secret + clean(b"\x44\xd0\x1b\xa8")
}

fn readable(memory: &Memory, knows_record: bool) -> String {
    let mut examiner = Examiner::new("pw", SECRET);
    if knows_record {
        examiner.note_ciphertext(&record().bytes, &record().tags);
    }
    let mut rows = memory.examine(&examiner).rows;
    rows.retain(|it| it.form.is_readable());
    summary(&rows)
}

#[test]
fn a_byte_of_it_that_equals_the_secrets_is_not_readable() {
    let reversed = Memory::from_iter(record().bytes.into_iter().zip(record().tags).rev());
    for memory in [record(), record().part(4..20), reversed] {
        assert!(readable(&memory, false).ends_with("+1 =1"));
        assert_eq!(readable(&memory, true), "");
    }
}

#[test]
fn what_is_left_of_a_decryption_in_place_is_readable() {
    for length in [2, 4, 16] {
        let memory = record().part(0..4) + plain(&SECRET[..length]) + record().part(4 + length..24);
        assert_eq!(
            readable(&memory, true),
            format!("plain 4+{length} ={length}")
        );
    }
    assert_eq!(
        readable(&(clean(&[0; 9]) + plain(b"Z")), true),
        "plain 9+1 =1"
    );
}
