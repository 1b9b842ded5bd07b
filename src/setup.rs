//! Connects the pipeline's builds to the terminal.

use std::io;
use std::sync::{Arc, Once};

use linger_pipeline::{Built, Cache, DOTCONFIG_CHANGES, InstallPrompt, Plan};

use crate::failure::Result;
use crate::output::note;
use crate::progress::Stages;

/// Opens the cache so that the progress of its builds is drawn by `stages`.
pub fn open_cache(stages: &Arc<Stages>) -> Result<Arc<Cache>> {
    let stages = stages.clone();
    Ok(Cache::open(Arc::new(move |event| stages.show_build(event)))?.into())
}

/// Builds what a plan needs. If the kernel differs from the user's `.config`, this says how, once.
pub fn build(plan: &Plan, cache: &Arc<Cache>) -> Result<Built> {
    static HAS_NAMED_CHANGES: Once = Once::new();
    const SHOWN: usize = 40;
    let built = plan.build(cache, &AskUser)?;
    if let Some(changes) = (built.versions.get(DOTCONFIG_CHANGES)).filter(|it| !it.is_empty()) {
        let changes = Vec::from_iter(changes.split(' '));
        let mut shown = changes[..changes.len().min(SHOWN)].join(" ");
        if changes.len() > SHOWN {
            shown += &format!(", and {} more in `runs.versions`", changes.len() - SHOWN);
        }
        HAS_NAMED_CHANGES.call_once(|| {
            note(&format!("These options differ from your .config, for linger's needs or by Kconfig's choice: {shown}"));
        });
    }
    Ok(built)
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
