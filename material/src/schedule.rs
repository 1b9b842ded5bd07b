//! AES's key schedule, forwards and backwards, and finding one whose key is not known.
//!
//! Most words of a schedule are the XOR of two earlier ones, so a schedule stands out from other
//! data. Any run of it that is as long as the key gives the key.

use std::ops::Range;

use aes::hazmat;

pub const BLOCK: usize = 16;
const KEY_SIZES: [usize; 3] = [16, 32, 24];

pub type Block = [u8; BLOCK];

pub fn rounds(key_bytes: usize) -> usize {
    key_bytes / 4 + 6
}

/// Applies the S-box to each byte. If all columns are equal, ShiftRows does nothing, so a round
/// without its MixColumns leaves only that.
fn substituted(word: u32) -> u32 {
    let mut block = aes::Block::from((u128::from(word) * (u128::MAX / 0xffff_ffff)).to_le_bytes());
    hazmat::cipher_round(&mut block, &aes::Block::default());
    hazmat::inv_mix_columns(&mut block);
    u128::from_le_bytes(block.into()) as u32
}

/// Gives the XOR of word `index` of a schedule with the word that is one key's length before it.
fn step(previous: u32, index: usize, key_words: usize) -> u32 {
    const ROUND_CONSTANTS: [u32; 10] = [1, 2, 4, 8, 16, 32, 64, 128, 0x1b, 0x36];
    match index % key_words {
        0 => substituted(previous.rotate_right(8)) ^ ROUND_CONSTANTS[index / key_words - 1],
        4 if key_words == 8 => substituted(previous),
        _ => previous,
    }
}

/// Computes a whole schedule from a key's length of it, which starts at word `first`.
fn completed(known: &[u8], first: usize) -> Vec<Block> {
    let key_words = known.len() / 4;
    let mut words = vec![0; 4 * (rounds(known.len()) + 1)];
    for (word, bytes) in words[first..].iter_mut().zip(known.as_chunks().0) {
        *word = u32::from_le_bytes(*bytes);
    }
    for index in (key_words..first + key_words).rev() {
        words[index - key_words] = words[index] ^ step(words[index - 1], index, key_words);
    }
    for index in first + key_words..words.len() {
        words[index] = words[index - key_words] ^ step(words[index - 1], index, key_words);
    }
    let bytes = Vec::from_iter(words.into_iter().flat_map(u32::to_le_bytes));
    bytes.as_chunks().0.to_vec()
}

pub fn round_keys(key: &[u8]) -> Vec<Block> {
    completed(key, 0)
}

pub fn last_round_key(key: &[u8]) -> Block {
    round_keys(key)[rounds(key.len())]
}

fn transformed(block: Block, transform: fn(&mut aes::Block)) -> Block {
    let mut block = block.into();
    transform(&mut block);
    block.into()
}

/// Gives the round keys of the equivalent inverse cipher, in the order of their numbers.
pub fn decryption_round_keys(key: &[u8]) -> Vec<Block> {
    let mut all = round_keys(key);
    for block in &mut all[1..rounds(key.len())] {
        *block = transformed(*block, hazmat::inv_mix_columns);
    }
    all
}

pub fn encrypt(key: &[u8], block: Block) -> Block {
    let xor = |a: Block, b: &Block| std::array::from_fn(|at| a[at] ^ b[at]);
    let keys = round_keys(key);
    let mut state = aes::Block::from(xor(block, &keys[0]));
    for key in &keys[1..keys.len() - 1] {
        hazmat::cipher_round(&mut state, &(*key).into());
    }
    hazmat::cipher_round(&mut state, &aes::Block::default());
    xor(
        transformed(state.into(), hazmat::inv_mix_columns),
        &keys[keys.len() - 1],
    )
}

fn key_of(schedule: &[Block], key_bytes: usize) -> Vec<u8> {
    schedule.as_flattened()[..key_bytes].to_vec()
}

/// Finds the key from what the last round of an encryption or a decryption takes. `others` are
/// blocks among which further round keys may be. One more than the key needs must be there, as proof.
pub fn key_with_last_operand(
    last: Block,
    is_decryption: bool,
    others: &[Block],
) -> Option<Vec<u8>> {
    let attempt = |size: usize, neighbour: &Block| {
        let key = match is_decryption {
            // Decryption ends with the key's first bytes.
            true => [last, transformed(*neighbour, hazmat::mix_columns)].concat()[..size].to_vec(),
            false => {
                let first = 4 * (rounds(size) + 1) - size / 4;
                key_of(
                    &completed(&[*neighbour, last].concat()[32 - size..], first),
                    size,
                )
            }
        };
        let all = match is_decryption {
            true => decryption_round_keys(&key),
            false => round_keys(&key),
        };
        let is_proof =
            |it: &Block| *it != last && (size < 32 || it != neighbour) && others.contains(it);
        all.iter().any(is_proof).then_some(key)
    };
    let longer = others.iter().flat_map(|it| [(32, it), (24, it)]);
    ([(16, &last)].into_iter().chain(longer)).find_map(|(size, it)| attempt(size, it))
}

/// Finds the schedules in `range`: for encryption or decryption, in either order of the round keys
/// and of the bytes in a word, and at any alignment. Gives each key with the offset of a round key.
pub fn find(bytes: &[u8], range: Range<usize>) -> Vec<(Vec<u8>, usize)> {
    // How far a word is from the one a key's length before it. A schedule for decryption usually has
    // its round keys in reverse order.
    const DISTANCES: [isize; 6] = [-16, -24, -32, 16, 8, 32];
    let word = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let (mut found, mut next) = (Vec::<(Vec<u8>, usize)>::new(), 0);
    // An odd step tries every alignment, and this one lands among the sums of each round key.
    for at in (range.start.max(4)..range.end).step_by(7) {
        let (Some(own), Some(previous)) = (word(at), word(at - 4)) else {
            break;
        };
        let is_at =
            |&distance: &isize| word(at.wrapping_add_signed(distance)) == Some(own ^ previous);
        if own == 0 || previous == 0 || own == previous || at < next || !DISTANCES.iter().any(is_at)
        {
            continue;
        }
        // The word's round key may be the first or the last of those that are needed.
        let starts = at.saturating_sub(4 * BLOCK - 1)..=at;
        let key = starts
            .rev()
            .find_map(|offset| Some((key_at(&bytes[offset..])?, offset)));
        next = at + if key.is_some() { 4 * BLOCK } else { 2 * BLOCK };
        found.extend(key.filter(|it| found.last().is_none_or(|last| last.0 != it.0)));
    }
    found
}

/// Gives the key if `bytes` start with neighbouring round keys.
fn key_at(bytes: &[u8]) -> Option<Vec<u8>> {
    KEY_SIZES.into_iter().find_map(|size| {
        // Twice the key's length includes a round constant, which tells which rounds these are.
        let blocks = bytes.get(..2 * size)?.as_chunks::<BLOCK>().0;
        [false, true].into_iter().find_map(|is_reversed| {
            let block = |at: usize| {
                blocks[if is_reversed {
                    blocks.len() - 1 - at
                } else {
                    at
                }]
            };
            let word = |at: usize| u32::from_le_bytes(block(at / 4).as_chunks().0[at % 4]);
            let is_sum =
                |at: usize| word(at) == word(at - 1) ^ word(at - size / 4) && word(at) != 0;
            // Wherever the run starts in a schedule, its odd words are plain sums.
            (size / 4 + 1..size / 2)
                .step_by(2)
                .all(is_sum)
                .then_some(())?;
            solve(&Vec::from_iter((0..blocks.len()).map(block)), size)
        })
    })
}

fn solve(blocks: &[Block], size: usize) -> Option<Vec<u8>> {
    let kept = |block: Block| block;
    let swapped = |block: Block| std::array::from_fn(|at| block[at ^ 3]);
    let mixed = |block: Block| transformed(block, hazmat::mix_columns);
    let readings: [&dyn Fn(Block) -> Block; 4] =
        [&kept, &swapped, &mixed, &|it| mixed(swapped(it))];
    readings.into_iter().find_map(|read| {
        let blocks = Vec::from_iter(blocks.iter().copied().map(read));
        (0..=rounds(size) + 1 - blocks.len()).find_map(|round| {
            let all = completed(&blocks.as_flattened()[..size], 4 * round);
            all[round..]
                .starts_with(&blocks)
                .then(|| key_of(&all, size))
        })
    })
}

#[cfg(test)]
mod tests {
    use aes::cipher::{BlockCipherEncrypt, KeyInit};

    use super::*;

    /// The keys and the last round keys are from appendix A of FIPS 197.
    #[test]
    fn the_schedule_is_the_standards() {
        for (key, last) in [
            (
                "2b7e151628aed2a6abf7158809cf4f3c",
                "d014f9a8c9ee2589e13f0cc8b6630ca6",
            ),
            (
                "8e73b0f7da0e6452c810f32b809079e562f8ead2522c6b7b",
                "e98ba06f448c773c8ecc720401002202",
            ),
            (
                "603deb1015ca71be2b73aef0857d77811f352c073b6108d72d9810a30914dff4",
                "fe4890d1e6188d0b046df344706c631e",
            ),
        ] {
            let all = round_keys(&hex::decode(key).unwrap());
            assert_eq!(hex::encode(all.last().unwrap()), last);
        }
        let mut block = [7; 16].into();
        aes::Aes256::new(&[9; 32].into()).encrypt_block(&mut block);
        assert_eq!(encrypt(&[9; 32], [7; 16]), <Block>::from(block));
    }

    fn cases() -> impl Iterator<Item = (Vec<u8>, bool, Vec<Block>, fastrand::Rng)> {
        (0..120).map(|seed| {
            let (mut random, is_decryption) = (fastrand::Rng::with_seed(seed), seed % 2 == 1);
            let key = Vec::from_iter((0..KEY_SIZES[seed as usize % 3]).map(|_| random.u8(..)));
            let all = match is_decryption {
                true => decryption_round_keys(&key),
                false => round_keys(&key),
            };
            (key, is_decryption, all, random)
        })
    }

    #[test]
    fn a_schedule_gives_its_key_in_any_layout_even_without_its_start() {
        for (key, is_decryption, mut all, mut random) in cases() {
            if is_decryption && random.bool() {
                all.reverse();
            }
            if random.bool() {
                (all.as_flattened_mut().chunks_mut(4)).for_each(<[u8]>::reverse);
            }
            let mut memory = Vec::from_iter((0..400).map(|_| random.u8(..)));
            assert_eq!(find(&memory, 0..400), []);
            let (start, left) = (random.usize(..100), all[2..].as_flattened());
            memory[start..start + left.len()].copy_from_slice(left);
            let found = find(&memory, 0..400).into_iter().map(|it| it.0);
            assert_eq!(Vec::from_iter(found), [key]);
        }
    }

    #[test]
    fn the_last_round_gives_the_key_only_with_proof() {
        for (key, is_decryption, mut all, _) in cases() {
            if !is_decryption {
                all.reverse();
            }
            let find = |others| key_with_last_operand(all[0], is_decryption, others);
            assert_eq!(find(&all[1..3]), Some(key));
            assert_eq!(find(&[[1; 16], [2; 16]]), None);
        }
    }
}
