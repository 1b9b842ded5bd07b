//! Reports what is only known at the end of a play, and ends the process.

use std::sync::Arc;

use linger_introspection::{Inspector, Namer, Survey};
use linger_journal::{Export, Names};
use linger_observers::Event;

use super::play::Play;
use crate::child::qemu::CodeSite;
use crate::job::Failure;
use crate::protocol::{History, Report};

/// After the last step, finds what the script has asked for but never got. A run must have no
/// verdict then, because its checks would pass without having looked.
pub fn check_nothing_was_missed(play: &mut Play) -> Result<(), String> {
    play.announce(Event::StepsEnded, CodeSite::NONE)?;
    play.snapshots.check_end()?;
    match play.secret.as_ref().filter(|_| !play.tracker.has_entered) {
        Some(name) => Err(format!(
            "the secret {name} never entered the guest: no step sent {{{{{name}}}}}"
        )),
        None => Ok(()),
    }
}

/// `problem` is why the play has failed, if it has, and `console` the end of the guest's console.
pub fn end(play: &mut Play, mut problem: Option<String>, console: Vec<u8>) -> ! {
    play.end_step(None, false);
    let has_stacks = play.observers.kefence.has_faults() || !play.snapshots.releases.is_empty();
    if play.secret.is_some() || has_stacks {
        let history = history(play);
        play.reporter.send(&Report::History(history));
        play.tracker.recorder.add_losses(&mut play.reporter.losses);
    }
    let (observers, scene) = play.scene(play.machine.position(CodeSite::NONE));
    match observers.lifetimes.finish(&scene) {
        Ok(Some(lifetimes)) => play.reporter.send(&Report::Lifetimes(lifetimes)),
        Ok(None) => {}
        Err(nothing_measured) => problem = problem.or(Some(nothing_measured)),
    }
    let lacks = Vec::from_iter(play.kernel.lacks().into_iter().map(str::to_owned));
    play.reporter.send(&Report::KernelLacks(lacks));
    play.snapshots.finish(&mut play.reporter);
    play.reporter.losses.extend(&play.tracker.losses);
    play.reporter
        .end(problem.map(|message| Failure { message, console }))
}

fn history(play: &mut Play) -> History {
    let (machine, recorder) = (&mut play.machine, &mut play.tracker.recorder);
    let ns = machine.now_ns();
    recorder.revoke_permits(&mut machine.ram, ns);

    let mut namer = Namer::new(Arc::clone(&play.kernel)).with_module_folders(&play.module_folders);
    if play.kernel.has_dwarf
        && let Ok(vmlinux) = crate::child::map_cached(&play.vmlinux)
    {
        namer = namer.with_kernel_dwarf(&vmlinux);
    }
    let mut names = Names::new(&recorder.journal.contexts, namer);
    let cpu = machine.cpus.state(machine.cpus.running(), 0);
    let export = Export {
        journal: &recorder.journal,
        secret: play.secret.as_deref().unwrap_or_default(),
        layout: machine.cpus.layout(),
        survey: &Survey::new(&play.kernel, &machine.ram, &cpu, None),
        freed_by: &|flow| play.observers.frees.freed_by(flow),
    };
    History {
        flows: export.flows(&mut names),
        faults: play.observers.kefence.faults(&mut names),
        releases: play
            .snapshots
            .releases
            .finish(&recorder.journal, &mut names),
        used_keys: Vec::from_iter(play.used_keys.iter().flat_map(|it| it.finish(&mut names))),
        births: play.births.finish(&mut names),
        code_files: names.unresolved_files(),
        stacks: names.stacks,
        binaries: recorder.journal.binaries(),
        cpu_features: (Inspector::new(&play.kernel, &machine.ram, cpu).cpu_features())
            .unwrap_or_default(),
    }
}
