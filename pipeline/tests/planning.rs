//! Planning finds the programs of the host, and refuses bad input before anything is built.

use std::fs;

use linger_pipeline::{Error, Plan, Result, Settings};
use linger_scenario_format::script::{Action, Exec};

/// Plans a scenario whose second line is `step`, in a folder that also holds `files`.
fn plan(step: &str, files: &[(&str, &str)]) -> Result<Plan> {
    let folder = tempfile::tempdir().unwrap();
    for (name, contents) in files {
        fs::write(folder.path().join(name), contents).unwrap();
    }
    let path = folder.path().join("case.toml");
    fs::write(&path, format!("steps = [\n{step},\n]\n")).unwrap();
    Plan::load(&path, &Settings::default())
}

fn exec_of(plan: &Plan) -> &Exec {
    match &plan.scenario.script.steps[0].action {
        Action::Exec(exec) => exec,
        other => panic!("{other:?} is not an `exec` step"),
    }
}

#[track_caller]
fn refusal(step: &str) -> String {
    match plan(step, &[("nameless", "#!\n")]) {
        Err(Error::BadInput(message)) => message,
        other => panic!("{step} was not refused as bad input: {:?}", other.err()),
    }
}

#[test]
fn a_program_that_cannot_run_is_refused_at_its_name() {
    for (program, words) in [
        ("./absent", "cannot run"),
        ("/etc/passwd", "neither a program"),
        ("/etc/", "not a file"),
        ("./nameless", "does not name an interpreter"),
    ] {
        let message = refusal(&format!("{{ exec = ['{program}'] }}"));
        assert!(message.contains("case.toml:2:11\n"), "{message}");
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_bad_condition_and_a_missing_function_are_bad_input() {
    assert!(refusal("{ exec = ['ls'], where = 'pdi = 1' }").contains("no such column: pdi"));
    assert!(refusal("{ exec = ['/bin/true'], at = 'absent' }").contains("`absent`"));
}

#[test]
fn a_script_runs_on_the_interpreter_from_debian() {
    let script = ("tool", "#!/usr/bin/env python3.9 -u\n");
    let plan = plan("{ exec = ['./tool', 'x'] }", &[script]).unwrap();
    let exec = exec_of(&plan);
    let arguments = exec.arguments.iter();
    let arguments = Vec::from_iter(arguments.map(|it| str::from_utf8(&it.bytes).unwrap()));
    assert_eq!(exec.program, "python3");
    assert_eq!(arguments, ["python3", "-u", "/root/tool", "x"]);
    assert_eq!(exec.host_code, ["/root/tool"]);
    assert_eq!(plan.scenario.guest.packages, ["python3"]);
}

#[test]
fn host_libc_brings_the_loader_and_the_c_library() {
    let plan = plan("{ exec = ['/bin/true'], host_libc = true }", &[]).unwrap();
    let exec = exec_of(&plan);
    assert_eq!(exec.program, "/opt/host-libraries/true/loader/true");
    assert_eq!(exec.host_code[0], "/root/true");
    let libc = ["/opt/host-libraries/true/libc.so.6".to_owned()];
    assert!(plan.scenario.guest.contents_of(&libc)[0].starts_with(b"\x7fELF"));
}
