//! Writes a `.BTF` section.

pub type TypeId = u32;

/// A member's name, type, offset in bits, and width if it is a bit field.
pub type Member<'a> = (&'a str, TypeId, u32, u32);

#[derive(Default)]
pub struct BtfBuilder {
    types: Vec<u32>,
    /// The string table, without its leading empty string.
    strings: Vec<u8>,
    count: u32,
}

impl BtfBuilder {
    fn string(&mut self, text: &str) -> u32 {
        if text.is_empty() {
            return 0;
        }
        let offset = 1 + self.strings.len() as u32;
        self.strings.extend(text.bytes().chain([0]));
        offset
    }

    fn add(&mut self, name: &str, kind: u32, count: usize, size: u32, body: &[u32]) -> TypeId {
        let name = self.string(name);
        self.types.extend([name, kind << 24 | count as u32, size]);
        self.types.extend(body);
        self.count += 1;
        self.count
    }

    /// The number that the next type will get, for a type that refers to itself.
    pub fn next_id(&self) -> TypeId {
        self.count + 1
    }

    pub fn integer(&mut self, size: u32) -> TypeId {
        self.add("int", 1, 0, size, &[0])
    }

    pub fn pointer(&mut self, target: TypeId) -> TypeId {
        self.add("", 2, 0, target, &[])
    }

    pub fn array(&mut self, element: TypeId, length: u32) -> TypeId {
        self.add("", 3, 0, 0, &[element, element, length])
    }

    pub fn structure(&mut self, name: &str, size: u32, members: &[Member]) -> TypeId {
        let encode =
            |&(name, id, offset, width): &Member| [self.string(name), id, width << 24 | offset];
        let body = Vec::from_iter(members.iter().flat_map(encode));
        self.add(name, 4, members.len(), size, &body)
    }

    pub fn function(&mut self, name: &str, parameters: &[TypeId]) {
        let body = Vec::from_iter(parameters.iter().flat_map(|&id| [0, id]));
        let prototype = self.add("", 13, parameters.len(), 0, &body);
        self.add(name, 12, 0, prototype, &[]);
    }

    pub fn typedef(&mut self, target: TypeId) -> TypeId {
        self.add("alias", 8, 0, target, &[])
    }

    /// Adds an enum with one value, in the 64-bit form if the value needs it.
    pub fn constant(&mut self, name: &str, value: u64) {
        let name = self.string(name);
        match u32::try_from(value) {
            Ok(value) => self.add("", 6, 1, 4, &[name, value]),
            Err(_) => self.add("", 19, 1, 8, &[name, value as u32, (value >> 32) as u32]),
        };
    }

    pub fn finish(&self) -> Vec<u8> {
        let (types, strings) = (4 * self.types.len() as u32, 1 + self.strings.len() as u32);
        let header = [0x0001_eb9f, 24, 0, types, types, strings];
        let words = header.iter().chain(&self.types);
        let bytes = words.flat_map(|word| word.to_le_bytes());
        bytes.chain([0]).chain(self.strings.clone()).collect()
    }
}
