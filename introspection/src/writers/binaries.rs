//! Says exactly which programs and libraries some call stacks ran in.

use std::collections::BTreeSet;

use linger_records::Binary;
use sha2::{Digest, Sha256};

use super::debug_links::describe_code;
use super::objects::{Code, CodeAddress, CodeObjects};

impl CodeObjects {
    /// The files that hold these addresses, sorted by path.
    pub fn binaries(&self, addresses: impl Iterator<Item = CodeAddress>) -> Vec<Binary> {
        let ids = BTreeSet::from_iter(addresses.map(|it| it.object));
        let files = ids.into_iter().map(|id| self.get(id));
        let binaries = files.filter(|it| it.name.starts_with('/')).map(|file| {
            let bytes = match &file.code {
                Code::Program(program) => Some(&program.bytes),
                _ => None,
            };
            Binary {
                path: file.name.clone(),
                build_id: bytes.and_then(|it| describe_code(&file.name, it)?.build_id),
                sha256: bytes.map(|it| hex::encode(Sha256::digest(it))),
            }
        });
        Vec::from_iter(BTreeSet::from_iter(binaries))
    }
}
