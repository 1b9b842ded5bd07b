//! Connects the pipeline's builds to the terminal.

use std::io;
use std::sync::Arc;

use linger_pipeline::{Cache, InstallPrompt};

use crate::failure::Result;
use crate::output::note;
use crate::progress::Stages;

/// Opens the cache so that the progress of its builds is drawn by `stages`.
pub fn open_cache(stages: &Arc<Stages>) -> Result<Arc<Cache>> {
    let stages = stages.clone();
    Ok(Cache::open(Arc::new(move |event| stages.show_build(event)))?.into())
}

/// Asks on standard error whether to install host packages, and reads the answer from standard input.
pub struct AskUser;

impl InstallPrompt for AskUser {
    fn announce(&self, missing: &[&str]) {
        note(&format!(
            "Setting this host up with {}...",
            missing.join(", ")
        ));
    }

    fn confirm(&self, command: &str) -> bool {
        note(&format!("Run this now? [y/N]\n  {command}"));
        let mut answer = String::new();
        io::stdin().read_line(&mut answer).is_ok()
            && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
    }
}
