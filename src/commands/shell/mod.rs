//! `linger shell` gives a root shell in a scenario's guest.
//!
//! | Module | Job |
//! |---|---|
//! | `guest` | Runs the guest, adds steps to its script, and says where the secret lives. |
//! | `session` | Passes keys and output between the user and the guest. |
//! | `keyboard`, `screen` | The user's terminal, and what the guest may do to it. |
//! | `prompt` | The commands behind Ctrl-]. |

mod guest;
mod keyboard;
mod prompt;
mod screen;
mod session;

use std::sync::Arc;

use linger_pipeline::Plan;
use linger_scenario_format::Document;
use linger_scenario_format::script::Script;

use crate::arguments::{Shared, Shell};
use crate::failure::{Failure, Result};
use crate::output::{count, note};
use crate::progress::Stages;
use crate::setup;
use guest::Guest;

pub fn execute(arguments: &Shell, shared: &Shared) -> Result {
    let mut settings = arguments.play.settings(arguments.kernel.as_ref())?;
    settings.scenario.is_draft = true;
    let mut plan = match &arguments.scenario {
        Some(path) => Plan::load(path, &settings)?,
        None => Plan::from_document("shell", &Document::default(), "".as_ref(), &settings)?,
    };
    let script = &mut plan.scenario.script;
    if arguments.steps > script.steps.len() {
        let steps = count(script.steps.len() as u64, "step");
        return Err(Failure::bad_input(format!(
            "--steps: the scenario has only {steps}"
        )));
    }
    script.steps.truncate(arguments.steps);
    let followed = followed_secret(script, arguments.follow.as_deref())?;
    linger_queries::check_can_save(&shared.store, None)?;

    let stages = Arc::new(Stages::default());
    let started = setup::open_cache(&stages).and_then(|cache| {
        let built = setup::build(&plan, &cache)?;
        Guest::start(plan, built, followed, (&arguments.play, shared))
    });
    stages.close();
    let guest = started?;
    if let Some(name) = guest.followed_name() {
        note(&format!(
            "Following the secret `{name}`. Feed it in with Ctrl-] and `type {{{{{name}}}}}`."
        ));
    }
    note("Ctrl-] opens linger's prompt, which has `where` and `help`. `exit` ends the guest.");
    session::run(guest)
}

fn followed_secret(script: &Script, wanted: Option<&str>) -> Result<Option<usize>> {
    let names = Vec::from_iter(script.secrets.iter().map(|it| &*it.name));
    match wanted.map(|wanted| names.iter().position(|it| *it == wanted)) {
        None => Ok((!names.is_empty()).then_some(0)),
        Some(None) => Err(Failure::bad_input(format!(
            "--follow needs one of the secrets that a step can send: {}",
            names.join(", ")
        ))),
        Some(index) => Ok(index),
    }
}
