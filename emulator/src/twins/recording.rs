//! Keeps what plays have recorded. The bytes go to a temporary file, each distinct block only once,
//! so that the host's memory holds only an index.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::hash::BuildHasher;
use std::io;
use std::os::unix::fs::FileExt;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::evidence::{Block, Evidence, Home, Moment, Occasion, Site};
use crate::job::{Event, Outcome};

const MAX_SPOOL_BYTES: u64 = 4 << 30;
/// This bounds the index, for all plays together. An entry takes about 150 bytes.
const MAX_ENTRIES: usize = 1 << 21;
/// How much of each kind of public text one play keeps. The rest is not taken to be public.
const MAX_PUBLIC_BYTES: usize = 4 << 20;

/// Bytes in the spool. Equal handles have equal bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Handle {
    offset: u64,
    pub size: usize,
}

#[derive(Default)]
pub struct Spool {
    /// The file has no name, and is made only when it is needed.
    file: Option<File>,
    size: u64,
    by_hash: FxHashMap<u64, Handle>,
    entries: usize,
    /// Why some evidence is missing, if any is.
    pub problem: Option<String>,
}

impl Spool {
    pub fn read(&self, handle: Handle) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; handle.size];
        if let Some(file) = &self.file {
            file.read_exact_at(&mut bytes, handle.offset)?;
        }
        Ok(bytes)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<Handle> {
        let hash = FxBuildHasher.hash_one(bytes);
        if let Some(&known) = self.by_hash.get(&hash)
            && self.read(known)? == bytes
        {
            return Ok(known);
        }
        let (offset, size) = (self.size, bytes.len());
        if offset + size as u64 > MAX_SPOOL_BYTES {
            return Err(io::Error::other(format!(
                "it is over {} GiB",
                MAX_SPOOL_BYTES >> 30
            )));
        }
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile()?),
        };
        file.write_all_at(bytes, offset)?;
        self.size += size as u64;
        self.by_hash.insert(hash, Handle { offset, size });
        Ok(Handle { offset, size })
    }

    fn count_entry(&mut self) -> io::Result<()> {
        self.entries += 1;
        match self.entries > MAX_ENTRIES {
            true => Err(io::Error::other(format!(
                "it has over {MAX_ENTRIES} pages and freed blocks"
            ))),
            false => Ok(()),
        }
    }
}

pub struct KeptBlock {
    pub site: Site,
    pub bytes: Handle,
    pub tags: Handle,
}

pub struct KeptMoment {
    pub moment: Moment,
    /// How often the same occasion has come before.
    pub count: usize,
    pub blocks: BTreeMap<Home, KeptBlock>,
}

/// What a program has written to one stream.
#[derive(Clone, Default)]
pub struct Output {
    pub bytes: Vec<u8>,
    /// The same, with `*` for each tainted byte.
    pub masked: Vec<u8>,
}

/// Standard output and standard error.
#[derive(Default)]
pub struct Outputs(pub [Output; 2]);

impl Outputs {
    pub fn hear(&mut self, event: &Event) {
        if let Event::Written {
            is_error,
            bytes,
            masked,
        } = event
        {
            let output = &mut self.0[usize::from(*is_error)];
            let kept = bytes.len().min(MAX_PUBLIC_BYTES - output.bytes.len());
            output.bytes.extend(&bytes[..kept]);
            output.masked.extend(&masked[..kept]);
        }
    }
}

/// The evidence of one play.
#[derive(Default)]
pub struct Recording {
    /// The secret that the play has followed.
    pub secret: String,
    pub moments: Vec<KeptMoment>,
    /// For each occasion, the indices of its moments.
    by_occasion: HashMap<Occasion, Vec<usize>>,
    pub outputs: Outputs,
    pub declared_public: Vec<Vec<u8>>,
    declared_bytes: usize,
}

impl Recording {
    pub fn of(secret: String) -> Self {
        Self {
            secret,
            ..Self::default()
        }
    }

    pub fn keep(&mut self, evidence: Evidence, spool: &mut Spool) {
        if spool.problem.is_none()
            && let Err(cause) = self.try_to_keep(evidence, spool)
        {
            spool.problem = Some(cause.to_string());
        }
    }

    fn try_to_keep(&mut self, evidence: Evidence, spool: &mut Spool) -> io::Result<()> {
        spool.count_entry()?;
        match evidence {
            Evidence::Moment(moment) => {
                let earlier = self.by_occasion.entry(moment.occasion.clone()).or_default();
                let (count, blocks) = (earlier.len(), BTreeMap::new());
                earlier.push(self.moments.len());
                self.moments.push(KeptMoment {
                    moment,
                    count,
                    blocks,
                });
            }
            Evidence::Block(Block {
                home,
                site,
                bytes,
                tags,
            }) => {
                let (bytes, tags) = (spool.write(&bytes)?, spool.write(&tags)?);
                let moment = self
                    .moments
                    .last_mut()
                    .expect("a moment comes before its blocks");
                moment.blocks.insert(home, KeptBlock { site, bytes, tags });
            }
            Evidence::Public(mut bytes) => {
                bytes.truncate(MAX_PUBLIC_BYTES - self.declared_bytes);
                self.declared_bytes += bytes.len();
                self.declared_public.push(bytes);
            }
        }
        Ok(())
    }

    /// Finds the moment that corresponds to one of another play.
    pub fn counterpart(&self, other: &KeptMoment) -> Option<&KeptMoment> {
        let index = self
            .by_occasion
            .get(&other.moment.occasion)?
            .get(other.count)?;
        Some(&self.moments[*index])
    }
}

/// A script that has been played once for each of its secrets.
#[derive(Default)]
pub struct Played {
    pub outcome: Outcome,
    pub recordings: Vec<Recording>,
}

impl Played {
    /// Finds the play that has followed the same secret as one of another run.
    pub fn counterpart(&self, other: &Recording) -> Option<&Recording> {
        self.recordings.iter().find(|it| it.secret == other.secret)
    }

    /// Gives standard output and standard error, masked where any secret has tainted them.
    pub fn outputs(&self) -> [Output; 2] {
        std::array::from_fn(|stream| {
            let mut plays = self.recordings.iter().map(|it| &it.outputs.0[stream]);
            let mut all = plays.next().cloned().unwrap_or_default();
            for play in plays {
                let pairs = all.masked.iter_mut().zip(&play.masked);
                pairs
                    .filter(|(_, it)| **it == b'*')
                    .for_each(|(it, _)| *it = b'*');
            }
            all
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_blocks_are_kept_once() {
        let mut spool = Spool::default();
        let handles = [b"one", b"two", b"one"].map(|it| spool.write(it).unwrap());
        assert_eq!(spool.size, 6);
        assert_eq!(
            handles.map(|it| spool.read(it).unwrap()),
            [b"one", b"two", b"one"]
        );
    }

    #[test]
    fn evidence_past_the_limit_is_a_problem() {
        let mut spool = Spool {
            entries: MAX_ENTRIES - 1,
            ..Spool::default()
        };
        let mut recording = Recording::default();
        recording.keep(Evidence::Public(vec![1]), &mut spool);
        assert_eq!(spool.problem, None);
        recording.keep(Evidence::Public(vec![2]), &mut spool);
        assert!(spool.problem.is_some() && recording.declared_public.len() == 1);
    }
}
