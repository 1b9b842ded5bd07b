//! The scenario that `exec` plays, and the file that `--save` writes for it.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use clap::Parser;
use linger_pipeline::{Plan, Settings};
use linger_scenario_format::Document;

use super::scenario::from_flags;
use crate::arguments::{Arguments, Command};
use crate::failure::{Result, Status};

fn words(line: &str) -> Vec<OsString> {
    line.split(' ').map(OsString::from).collect()
}

fn document(flags: Vec<OsString>, folder: &Path) -> Result<Document> {
    let arguments = Arguments::try_parse_from([words("linger exec"), flags].concat());
    let Command::Exec(arguments) = arguments.unwrap().command else {
        unreachable!("the command is `exec`");
    };
    from_flags(&arguments, folder)
}

fn plan(document: &Document, folder: &Path) -> Result<Plan> {
    Ok(Plan::from_document(
        "case",
        document,
        folder,
        &Settings::default(),
    )?)
}

/// Returns the saved text, after checking that it loads as the scenario that is played.
#[track_caller]
fn saved_text(flags: Vec<OsString>) -> String {
    let folder = tempfile::tempdir().unwrap();
    let document = document(flags, folder.path()).unwrap();
    let played = plan(&document, folder.path()).unwrap().scenario;

    let (path, text) = (folder.path().join("case.toml"), document.to_toml());
    fs::write(&path, &text).unwrap();
    let loaded = Plan::load(&path, &Settings::default()).unwrap().scenario;
    assert_eq!(played.script, loaded.script);
    let twin = |it: &linger_scenario_format::Scenario| it.twin_script.as_ref()?.of(&it.script);
    assert_eq!(twin(&played), twin(&loaded));
    assert_eq!(played.checks, loaded.checks);
    assert!(
        played.guest == loaded.guest,
        "the guests differ for:\n{text}"
    );
    text
}

#[test]
fn every_flag_is_saved_as_its_key() {
    let flags = [
        r"--secret pw=Zq7vK2xW9pLm4RtY --secret-file key=/etc/passwd --watch made=0102030405060708",
        r"--stdin {{pw}}\n --tty a\r --prompt Password: --tty {{pw}} --env A=b=c --env B.C={{key|sha256}}",
        r"--file etc/key={{key}} --copy /etc/group:groups --package gzip --host-libc --at main",
        r"--check after --check releases --strict --twin pw=Hq3vT8xW1pLm6RzY --forms plain,derived --where pid>1 --may-be-empty --allow region='heap'",
        r"--status 3 --expect done\e --timeout 5s --memory-mib 512 --cpus 2 --cpu max --disk virtio --nic virtio --kernel stock --append a --append b=1",
        r"--secret-from born=Vault::make:return:result:32 --layer heap --lifetimes gzip -- gzip -k {{pw|hex}}",
    ];
    let text = saved_text(words(&flags.join(" ")));
    assert_eq!(text, include_str!("every_flag.toml"));
}

#[test]
fn a_saved_program_from_the_host_is_the_one_that_is_played() {
    let text = saved_text(words("--secret pw=x --host-libc /bin/true"));
    assert!(text.contains(r#"exec = ["/bin/true"]"#), "{text}");
}

#[test]
fn a_run_that_only_measures_has_no_check() {
    assert!(saved_text(words("--lifetimes sh sh")).contains("check = false"));
    assert!(!saved_text(words("--lifetimes sh --secret pw=x sh")).contains("check"));
}

#[test]
fn awkward_bytes_are_saved_exactly() {
    let awkward = "\"'\\\\ \u{7f}\u{85}\u{202e}\u{feff}é密\r\n[secrets] #";
    let flags = [
        "--secret".into(),
        OsString::from_vec(b"binary=\xff\x01".to_vec()),
        format!("--secret=text={awkward}").into(),
        format!("--stdin=\\0{awkward}").into(),
        format!("--env={awkward}={awkward}").into(),
        "sh".into(),
        awkward.into(),
    ];
    assert!(saved_text(flags.into()).contains(r#"binary = { hex = "ff01" }"#));
}

#[test]
fn an_error_starts_with_the_flag_that_caused_it() {
    for (flags, start) in [
        ("--secret a=1 --secret a=2", "--secret: a is given twice"),
        ("--secret a=1 --watch a=01", "--watch: a is given twice"),
        ("--secret a=", "--secret: `a`: the secret is empty"),
        ("--secret-file a=absent", "--secret-file: cannot read"),
        ("--watch a=xyz", "--watch: this is not hex"),
        ("--stdin {{pw}}", "--stdin: unknown secret `pw`"),
        (
            r"--stdin C:\Users",
            "--stdin: the text has an unknown escape",
        ),
        ("--prompt a --tty {{pw}}", "--tty: unknown secret"),
        ("--prompt {{pw}} --tty a", "--prompt: unknown secret"),
        ("--env A=1 --env A=2", "--env: A is given twice"),
        ("--env =1", "--env: `` cannot name a variable"),
        ("--file ../a=1", "--file: /root/../a"),
        ("--copy absent", "--copy: cannot copy"),
        ("--package Bad", "--package: `Bad` is not"),
        (
            "--at f --at f",
            "--at: an earlier snapshot is also named `f`",
        ),
        ("--check=", "--check: `check` is empty"),
        ("--twin a", "--twin needs NAME=VALUE"),
        ("--secret a=1 --twin b=2", "--twin: a twin needs the name"),
        ("--secret a=1 --twin a=1", "--twin: the twin of `a` is the"),
        ("--secret a=1 --twin a=", "--twin: `a`: the secret is empty"),
        ("--secret a=1 --twin a=2 --twin a=3", "--twin: a is given"),
        ("--forms plane", "--forms: `forms` cannot be `plane`"),
        ("--where pdi=1", "--where: "),
        ("--allow pdi=1", "--allow: "),
        ("--expect=", "--expect: `expect` is empty"),
        ("--timeout soon", "--timeout: `timeout` is not a duration"),
        ("--memory-mib 1", "--memory-mib: `memory_mib` must be from"),
        ("--append \x07", "--append: kernel arguments cannot"),
        ("sh {{pw}}", "the program's arguments: unknown secret"),
        ("./absent", "cannot run ./absent"),
    ] {
        let here = Path::new("");
        let result = document(words(&format!("{flags} sh")), here).and_then(|it| plan(&it, here));
        let failure = result.err().unwrap_or_else(|| panic!("accepted: {flags}"));
        assert_eq!(failure.status, Status::BadInput, "{flags}");
        assert!(
            failure.message.starts_with(start),
            "{flags}: {}",
            failure.message
        );
    }
}
