//! The script of a run's twin. It is made only when a twin is played, as a new RSA key takes time.

use std::fmt;

use linger_container_images::Image;

use crate::document::{Document, Origin};
use crate::error::Parsed;
use crate::exec::PartialScenario;
use crate::fields::Table;
use crate::folder::Folder;
use crate::guest::Guest;
use crate::launch::{FindHostProgram, Launch};
use crate::script::{Script, Secret};
use crate::template::Expander;
use crate::{on_disk, steps, twin};

/// What it takes to read a scenario's steps again, with other secrets.
#[derive(Clone)]
pub struct TwinScript {
    pub(crate) source: String,
    pub(crate) document: Document,
    pub(crate) folder: Folder,
    pub(crate) seed: u64,
    pub(crate) find_host_program: Option<FindHostProgram>,
    pub(crate) launches: Vec<Launch>,
    pub(crate) image: Option<Image>,
    /// The twins that the user has given.
    pub(crate) given: Vec<Secret>,
    pub(crate) unsent_passphrases: Vec<Secret>,
}

impl TwinScript {
    /// Gives the twin of `own`, or `None` if the steps cannot take the values that were made up.
    pub fn of(&self, own: &Script) -> Option<Script> {
        self.read(own).ok()
    }

    pub(crate) fn read(&self, own: &Script) -> Parsed<Script> {
        let root = Table::new(&self.document, Origin::Unknown);
        let unchanged = [&own.watched[..], &self.unsent_passphrases].concat();
        let secrets = twin::of_each(&own.secrets, &unchanged, &self.given, self.seed);
        let mut expander = Expander::new(&self.source, &secrets, self.seed);
        let files = root.optional("on_disk", |field| on_disk::read(field, &mut expander))?;
        let guest = Guest {
            image: self.image.clone(),
            ..Guest::default()
        };
        let mut partial = PartialScenario {
            on_disk: files.unwrap_or_default(),
            known_launches: Some(self.launches.clone().into_iter()),
            ..PartialScenario::new(&self.folder, self.find_host_program, guest)
        };
        let steps = root.optional("steps", |it| steps::read(it, &mut expander, &mut partial))?;
        Ok(Script {
            steps: steps.unwrap_or_default(),
            on_disk: partial.on_disk,
            secrets,
            ..own.clone()
        })
    }
}

impl fmt::Debug for TwinScript {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("TwinScript").finish_non_exhaustive()
    }
}
