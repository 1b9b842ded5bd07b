//! Asks Bochs which output bytes depend on which input bytes.

use std::process::Command;

use linger_build_cache::{Cache, Key, Result, Stage, files};
use linger_support::need_host_packages;

use crate::catalogue::{Form, Group};
use crate::plan::{self, Code, Plan};

/// `script`, from bsdutils, provides the terminal that Bochs's display needs.
const PACKAGES: [&str; 5] = ["bochs", "bochs-term", "bochsbios", "vgabios", "bsdutils"];
/// A fault in the program would leave Bochs running for ever.
const TIMEOUT: &str = "20m";

const END: u16 = 0xffff;
const UNKNOWN: u16 = 0xfffe;
const COPY: u16 = 0x8000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flow {
    pub output: u16,
    /// The output was equal to the input in every run.
    pub is_copy: bool,
}

pub struct Input {
    pub byte: u16,
    /// The outputs that depend on the byte, or `None` if every change to it made the code fault.
    pub flows: Option<Vec<Flow>>,
}

pub struct Case {
    pub state: Vec<u8>,
    /// The input bytes that had an effect. Every other byte stayed as it was, and affected nothing.
    pub inputs: Vec<Input>,
}

pub struct Answered<'a> {
    pub form: &'a Form,
    pub code: Code,
    pub cases: Vec<Case>,
}

/// Runs a group in Bochs. Cases that fault by chance, like a division that overflows, are left out.
pub fn ask<'a>(cache: &Cache, group: &'a Group) -> Vec<Answered<'a>> {
    need_host_packages(&PACKAGES);
    let codes = plan::assemble(&group.forms);
    let states: Vec<_> = group.forms.iter().map(Form::states).collect();
    let mut plan = Plan::default();
    for (code, states) in codes.iter().zip(&states) {
        (states.iter()).for_each(|state| plan.add(code, state, 0, &[]));
    }
    let answers = answers(cache, &group.name, &plan.into_bytes()).unwrap();
    let mut words = (answers.as_chunks().0.iter()).map(|word| u16::from_le_bytes(*word));

    let all = group.forms.iter().zip(codes).zip(states);
    let all = all.map(|((form, code), states)| {
        let cases = states.into_iter().filter_map(|state| {
            let has_trapped = words.next().expect("Bochs answers every case") != 0;
            let inputs = read_inputs(&mut words, form);
            (has_trapped == form.is("traps")).then_some(Case { state, inputs })
        });
        let cases = cases.collect();
        Answered { form, code, cases }
    });
    let all: Vec<_> = all.collect();
    assert_eq!(words.next(), None);
    let unrun = all.iter().filter(|it| it.cases.is_empty());
    let unrun: Vec<_> = unrun.map(|it| &it.form.text).collect();
    assert!(unrun.is_empty(), "Bochs ran no case of {unrun:#?}");
    all
}

fn read_inputs(words: &mut impl Iterator<Item = u16>, form: &Form) -> Vec<Input> {
    let noisy = form.ranges("noisy");
    let is_noise = |flow: &Flow| noisy.iter().any(|it| it.contains(&flow.output.into()));
    let mut inputs = Vec::new();
    while let Some(byte) = words.next().filter(|&word| word != END) {
        let outputs: Vec<u16> = words.take_while(|&word| word != END).collect();
        let flows = outputs.iter().map(|word| Flow {
            output: word & !COPY,
            is_copy: word & COPY != 0,
        });
        let flows = (outputs != [UNKNOWN]).then(|| flows.filter(|it| !is_noise(it)).collect());
        inputs.push(Input { byte, flows });
    }
    inputs
}

fn answers(cache: &Cache, name: &str, plan: &[u8]) -> Result<Vec<u8>> {
    let mut version = Command::new("dpkg-query");
    let version = version.args(["--show", "bochs"]).output().unwrap().stdout;
    let mut key = Key::new("bochs-answers", name).input(version).input(plan);
    for path in files::list(&plan::programs())? {
        if !path.ends_with("guest.c") {
            key = key.input(files::read(&path)?);
        }
    }
    let folder = cache.artefact(&key, "Asking Bochs", |stage| run(stage, plan))?;
    files::read(&folder.join("answers.bin"))
}

fn run(stage: &Stage, plan: &[u8]) -> Result<()> {
    let here = |name| stage.scratch().join(name);
    for (output, inputs) in [
        ("reset.bin", &["-Wl,-e0", "reset.S"][..]),
        ("program.bin", &["-Tboot.ld", "boot.S", "step.S", "bochs.c"]),
    ] {
        let mut gcc = plan::compiler();
        gcc.args(["-nostdlib", "-ffreestanding"]).args(inputs);
        gcc.arg("-Wl,--oformat=binary,--build-id=none");
        plan::succeed(gcc.arg("-o").arg(here(output)));
    }
    for name in ["bochsrc", "debugger.rc"] {
        files::copy(&plan::programs().join(name), &here(name))?;
    }
    files::write(&here("plan.bin"), plan)?;

    let bochs = format!("timeout --foreground -sKILL {TIMEOUT} bochs -f bochsrc -rc debugger.rc");
    let mut terminal = Command::new("script");
    terminal.env("TERM", "vt100");
    stage.run(terminal.args(["--quiet", "--return", "--command", &bochs, "/dev/null"]))?;
    files::rename(&here("answers.bin"), &stage.output().join("answers.bin"))
}
