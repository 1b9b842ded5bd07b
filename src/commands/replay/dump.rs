//! `linger dump` goes back to a snapshot or a time, and writes the core of the machine or of one process.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path};

use linger_debugger::{Core, HostFiles, Replay, export_code};
use linger_emulator::conversation::{Followed, INSTRUCTION_NS};
use linger_introspection::Process;
use linger_queries::{Masks, Run, Store};

use super::rebuild::Rebuilt;
use crate::arguments::{Dump, Shared};
use crate::failure::{Failure, Result};
use crate::output::{PrivateFile, count, note, print};

/// The kernel keeps this many bytes of a process's name.
const NAME_BYTES: usize = 15;

struct Moment {
    name: String,
    ns: u64,
    /// The run has counted its instructions only up to each snapshot.
    instructions: Option<u64>,
}

impl Moment {
    fn chosen(arguments: &Dump, store: &Store, run: &Run) -> Result<Self> {
        let Some(ns) = arguments.time else {
            let snapshot = store.snapshot_position(run, arguments.at.as_deref())?;
            return Ok(Self {
                name: format!("`{}`", snapshot.name),
                ns: snapshot.ns,
                instructions: Some(snapshot.instructions),
            });
        };
        if ns > run.ended_ns {
            return Err(Failure::bad_input(format!(
                "--time: the run `{}` ended at {} ns",
                run.name, run.ended_ns
            )));
        }
        Ok(Self {
            name: format!("{ns} ns"),
            ns,
            instructions: None,
        })
    }
}

pub fn execute(arguments: &Dump, shared: &Shared) -> Result {
    let store = Store::open(&shared.store)?;
    let run = store.run(shared.run.as_deref())?;
    let moment = Moment::chosen(arguments, &store, &run)?;
    if arguments.output == Path::new("-") {
        return Err(Failure::bad_input("a core needs a file; name one with -o"));
    }
    let output = PrivateFile::create(&arguments.output, &shared.store)?;
    let code = arguments.code.as_deref().map(path::absolute).transpose();
    let code = code.map_err(|cause| Failure::bad_input(format!("--code: {cause}")))?;
    if let Some(folder) = code.as_ref().filter(|it| it.symlink_metadata().is_ok()) {
        return Err(Failure::bad_input(format!(
            "--code: {} exists; name a new folder",
            folder.display()
        )));
    }

    let rebuilt = Rebuilt::new(&store, &run, &arguments.replay)?;
    let failure = |error| rebuilt.failure(error);
    let mut replay = rebuilt.replay(Followed::Nothing, |replay| replay.advance(moment.ns))?;
    match moment.instructions {
        Some(count) if count != replay.now.instructions => return Err(rebuilt.divergence()),
        None if replay.now.ns.abs_diff(moment.ns) >= INSTRUCTION_NS => {
            return Err(Failure::bad_input(format!(
                "--time: the run cannot be stopped at {} ns; the nearest time is {} ns",
                moment.ns, replay.now.ns
            )));
        }
        _ => {}
    }
    let masks = store.masks(&run, false)?;
    let process = (arguments.process.as_deref())
        .map(|wanted| find_process(wanted, &mut replay, (&moment.name, &masks)))
        .transpose()?;
    let core = match &process {
        Some(process) => Core::of_process(&mut replay, process),
        None => Core::of_machine(&mut replay),
    };
    let core = core.map_err(failure)?;
    let unreadable = output.write_with(|file| core.write(&mut replay, file).map_err(failure))?;
    if unreadable > 0 {
        let amount = count(unreadable, "byte");
        note(&format!(
            "warning: {amount} of mappings could not be read, and are zeros in the core"
        ));
    }

    let (name, vmlinux) = (word(&arguments.output), &rebuilt.built.job.hardware.vmlinux);
    let command = match (process, code) {
        (Some(process), Some(folder)) => {
            (DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&folder))
            .map_err(|cause| {
                Failure::no_verdict(format!("cannot create {}: {cause}", folder.display()))
            })?;
            let host = HostFiles {
                vmlinux,
                find_debug_files: &|path, contents| rebuilt.debug_files(path, contents),
            };
            let script = export_code(&mut replay, &process, &folder, host).map_err(failure)?;
            format!("gdb -c {name} -x {}", word(&script))
        }
        (Some(_), None) => {
            note("For stacks that pass through the guest's libraries, add --code FOLDER.");
            format!("gdb -iex 'set auto-solib-add off' PROGRAM {name}")
        }
        (None, _) => {
            if !core.has_kernel_dwarf {
                note(
                    "warning: this kernel has no DWARF, so drgn will know no types or variables; make the run with --kernel-lines, or on a kernel that linger compiles",
                );
            }
            format!("drgn -c {name} -s {}", word(vmlinux))
        }
    };
    print(format!(
        "Wrote the core at {}. To open it:\n  {command}\n",
        moment.name
    ))
}

/// Among processes of one name, this takes the one on the CPU, or else the oldest.
fn find_process(
    wanted: &str,
    replay: &mut Replay,
    (moment, masks): (&str, &Masks),
) -> Result<Process> {
    let all = replay.processes().map_err(Failure::no_verdict)?;
    let short = &wanted.as_bytes()[..wanted.len().min(NAME_BYTES)];
    let matching = all
        .iter()
        .filter(|it| it.name.as_bytes() == short || it.pid.to_string() == wanted);
    let pids = Vec::from_iter(matching.map(|it| it.pid));
    let running = replay.now.thread.as_ref().map(|it| it.pid);
    let Some(pid) = running
        .filter(|it| pids.contains(it))
        .or(pids.first().copied())
    else {
        let names = all
            .iter()
            .map(|it| format!("{}[{}]", masks.apply(it.name.clone()), it.pid));
        return Err(Failure::bad_input(format!(
            "there is no process `{wanted}` at {moment}; there are: {}",
            Vec::from_iter(names).join(", ")
        )));
    };
    if pids.len() > 1 {
        note(&format!(
            "The processes {pids:?} all have that name. This is {pid}; give --process a pid for another."
        ));
    }
    let process = replay.process(pid).map_err(Failure::no_verdict)?;
    process.ok_or_else(|| Failure::no_verdict(format!("cannot read the mappings of process {pid}")))
}

/// Writes a path as one word for a shell.
fn word(path: &Path) -> String {
    let text = path.to_string_lossy();
    match text
        .chars()
        .all(|it| it.is_ascii_alphanumeric() || "/._+-".contains(it))
    {
        true => text.into_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
