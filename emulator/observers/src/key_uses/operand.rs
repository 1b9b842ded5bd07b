//! The expressions that say where a key's pointer and length are.

use crate::arguments::Convention;
use crate::scene::{PAGE, Scene};

const OSSL_PARAM_SIZE: u64 = 40;
const MAX_OSSL_PARAMS: u64 = 32;

enum Start {
    Number(u64),
    Argument(usize),
    /// The address of the `OSSL_PARAM` with this name, in the array that the argument points to.
    Parameter(usize, &'static str),
}

struct Path {
    start: Start,
    /// Each of these is added to the value, and the word at that address is the next value.
    offsets: Vec<u64>,
}

/// Its value is that of the first path that can be read and does not give zero.
pub struct Operand {
    paths: Vec<Path>,
    pub is_in_bits: bool,
}

impl Operand {
    pub fn parse(text: &'static str) -> Option<Self> {
        let bits = text.strip_suffix("/8");
        let paths = bits.unwrap_or(text).split('|').map(Path::parse);
        Some(Self {
            paths: paths.collect::<Option<_>>()?,
            is_in_bits: bits.is_some(),
        })
    }

    pub fn read(&self, convention: Convention, scene: &mut Scene) -> Option<u64> {
        let mut values = self.paths.iter().map(|it| it.read(convention, scene));
        values.find_map(|value| value.filter(|&it| it != 0))
    }
}

impl Path {
    fn parse(text: &'static str) -> Option<Self> {
        let mut parts = text.split("->");
        let first = parts.next()?;
        let number = |text: &str| text.parse().ok().filter(|it| (1..=16).contains(it));
        let start = match first.strip_prefix("arg") {
            None => Start::Number(first.parse().ok()?),
            Some(rest) => match rest.split_once('{') {
                None => Start::Argument(number(rest)?),
                Some((array, name)) => Start::Parameter(number(array)?, name.strip_suffix('}')?),
            },
        };
        let offsets = parts.map(|it| it.parse().ok()).collect::<Option<_>>()?;
        Some(Self { start, offsets })
    }

    fn read(&self, convention: Convention, scene: &mut Scene) -> Option<u64> {
        let guest = scene.inspector();
        let start = match self.start {
            Start::Number(number) => number,
            Start::Argument(number) => convention.argument(number, &guest)?,
            Start::Parameter(number, name) => {
                find_parameter(convention.argument(number, &guest)?, name, scene)?
            }
        };
        (self.offsets.iter()).try_fold(start, |at, &offset| word(at.wrapping_add(offset), scene))
    }
}

/// Each element starts with a pointer to its name, and a null pointer there ends the array.
fn find_parameter(array: u64, name: &str, scene: &mut Scene) -> Option<u64> {
    let mut text = vec![0; name.len() + 1];
    for index in 0..MAX_OSSL_PARAMS {
        let element = array.wrapping_add(index * OSSL_PARAM_SIZE);
        let pointer = word(element, scene).filter(|&it| it != 0)?;
        let is_read = read(pointer, &mut text, scene).is_some();
        if is_read && text.strip_suffix(&[0]) == Some(name.as_bytes()) {
            return Some(element);
        }
    }
    None
}

/// A parameter's name or a cipher's description is a constant, whose page may not be in RAM yet.
fn read(address: u64, buffer: &mut [u8], scene: &mut Scene) -> Option<()> {
    (address >= PAGE).then_some(())?;
    let disk = scene.cpu.root_disk;
    (scene.inspector().read(address, buffer)).or_else(|| {
        (scene.journal.contexts).read_mapped_file(scene.cpu.view(), disk, address, buffer)
    })
}

fn word(address: u64, scene: &mut Scene) -> Option<u64> {
    let mut bytes = [0; 8];
    read(address, &mut bytes, scene)?;
    Some(u64::from_le_bytes(bytes))
}
