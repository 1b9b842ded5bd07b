//! What `files`, `copy` and `with_folder` take from the host.

use std::fs;
use std::process::Command;

use linger_pipeline::{Plan, Settings};
use linger_scenario_format::FileKind;

use crate::support::*;

const MAKE_TREE: &str = "umask 022; mkdir -p tree/bin tree/lib tree/empty outside
    echo 1 >tree/lib/key; chmod 600 tree/lib/key; echo 2 >outside/far; chmod 1777 tree/empty
    echo '#!/bin/sh' >tree/bin/run; chmod 4750 tree/bin/run; ln -s tree/bin/run shortcut
    ln -s lib tree/lib64; ln -s ../outside tree/out";

fn copied(more_files: &str, scenario: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    Answer::of(
        Command::new("sh")
            .args(["-ec", &format!("{MAKE_TREE}; {more_files}")])
            .current_dir(&root),
    )
    .expect(0);
    fs::write(root.join("s.toml"), scenario).unwrap();
    let files = match Plan::load(&root.join("s.toml"), &Settings::default()) {
        Ok(plan) => plan.scenario.guest.files,
        Err(error) => return error.to_string(),
    };
    let each = files.iter().map(|file| {
        let path = file
            .path
            .strip_prefix(&root)
            .unwrap_or(&file.path)
            .display();
        match &file.kind {
            FileKind::Regular => format!("{path}:{:o}", file.mode),
            FileKind::Folder => format!("{path}/:{:o}", file.mode),
            FileKind::Symlink(target) => format!("{path}->{}", target.display()),
        }
    });
    Vec::from_iter(each).join(" ")
}

#[test]
fn by_default_only_contents_are_copied() {
    assert_eq!(
        copied("", "steps = [{ exec = ['true'], copy = 'tree:/t' }]"),
        "/t/bin/run:755 /t/lib/key:644 /t/lib64/key:644 /t/out/far:644"
    );
}

#[test]
fn preserve_keeps_modes_links_and_empty_folders() {
    let link = "ln -s /only/in/the/guest tree/gone";
    let copy = copied(
        link,
        "steps = [{ exec = ['true'], copy = 'tree:/', preserve = true }]",
    );
    assert_eq!(
        copy,
        "//:755 /bin/:755 /bin/run:4750 /empty/:1777 /gone->/only/in/the/guest /lib/:755 /lib/key:600 \
         /lib64->lib /out->../outside"
    );
    assert_eq!(
        copied(
            link,
            "steps = [{ exec = ['true'] }]\nguest = { files = 'tree', preserve = true }"
        ),
        copy
    );
}

#[test]
fn with_folder_takes_the_whole_installation_and_what_it_links_to() {
    assert_eq!(
        copied(
            "ln -s /no/such tree/gone; ln -s .. tree/lib/up",
            "steps = [{ exec = ['./shortcut'], with_folder = true }]"
        ),
        "tree/:755 tree/bin/:755 tree/bin/run:4750 tree/empty/:1777 tree/gone->/no/such tree/lib/:755 \
         tree/lib/key:600 tree/lib/up->.. tree/lib64->lib tree/out/:755 tree/out/far:644"
    );
    for (program, words) in [
        ("/usr/bin/true", "no folder of its own"),
        ("true", "the guest's own program"),
    ] {
        let message = copied(
            "",
            &format!("steps = [{{ exec = ['{program}'], with_folder = true }}]"),
        );
        assert!(message.contains(words), "{message}");
    }
}
