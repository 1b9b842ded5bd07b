//! Assembles forms, and lays cases out as `programs/machine.h` says.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::catalogue::Form;
use crate::state::WINDOW;

const HEADER_SIZE: usize = 32;
const CODE_SIZE: usize = 96;
const FINISH_POINTER: u64 = 0xf0_0000;

pub type Code = [u8; CODE_SIZE];

pub fn programs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/oracle/programs")
}

/// The command that compiles a program in `programs/`. The caller adds the names of the files.
pub fn compiler() -> Command {
    let mut gcc = Command::new("gcc");
    gcc.current_dir(programs())
        .args(["-std=gnu11", "-O2", "-mavx2", "-Wall", "-Wextra", "-Werror"])
        .args(["-static", "-fno-pie", "-no-pie", "-fno-stack-protector"])
        .args(["-fcf-protection=none", "-fno-tree-loop-distribute-patterns"]);
    gcc
}

#[track_caller]
pub fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}\n{errors}");
}

pub fn assemble(forms: &[Form]) -> Vec<Code> {
    let mut source = include_str!("programs/case.s").to_owned();
    for (slot, form) in forms.iter().enumerate() {
        // Errors then name the form in place of a file.
        writeln!(source, "# 1 \"{}\"", form.text).unwrap();
        let text = &form.text;
        match form.is("32-bit") {
            true => writeln!(
                source,
                "begin {slot}; enter_32_bit; {text}; leave_32_bit; end"
            ),
            false => writeln!(source, "begin {slot}; {text}; end"),
        }
        .unwrap();
    }
    writeln!(source, "begin {}", forms.len()).unwrap();

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("forms");
    fs::write(path.with_extension("s"), source).unwrap();
    succeed(
        Command::new("as")
            .arg(format!("--defsym=M={WINDOW}"))
            .arg(format!("--defsym=CODE_SIZE={CODE_SIZE}"))
            .arg(format!("--defsym=FINISH_POINTER={FINISH_POINTER}"))
            .args([path.with_extension("s"), "-o".into(), path.clone()]),
    );
    let mut extract = Command::new("objcopy");
    succeed(extract.args(["-Obinary", "-j.text"]).arg(&path));
    fs::read(path).unwrap().as_chunks().0.to_vec()
}

/// `jmp [FINISH_POINTER]`, as `case.s` ends a form.
fn last_jump() -> Vec<u8> {
    [&[0xff, 0x24, 0x25], &FINISH_POINTER.to_le_bytes()[..4]].concat()
}

pub fn frame(instruction: &[u8]) -> Code {
    let mut code = [instruction, &last_jump()].concat();
    code.resize(CODE_SIZE, 0);
    code.try_into().unwrap()
}

/// Returns a form's own instructions, without the final jump and the padding.
pub fn unframe(code: &Code) -> &[u8] {
    let jump = last_jump();
    &code[..code.windows(jump.len()).rposition(|it| it == jump).unwrap()]
}

#[derive(Default)]
pub struct Plan(Vec<u8>);

impl Plan {
    pub fn add(&mut self, code: &Code, state: &[u8], trial_count: usize, trials: &[u16]) {
        let start = self.0.len();
        let size = (HEADER_SIZE + CODE_SIZE + state.len() + 2 * trials.len()).next_multiple_of(32);
        for field in [size, state.len(), trial_count] {
            self.0.extend((field as u32).to_le_bytes());
        }
        self.0.resize(start + HEADER_SIZE, 0);
        self.0.extend(code);
        self.0.extend(state);
        (self.0).extend(trials.iter().flat_map(|word| word.to_le_bytes()));
        self.0.resize(start + size, 0);
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        self.0.extend([0; HEADER_SIZE]);
        self.0
    }
}
