//! Tabulates what real programs leave, and for how long. Runs are deterministic, so one is enough.

use std::fs;
use std::path::Path;
use std::process::Command;

use linger_build_cache::Cache;
use linger_support::bench::{Result, linger, output_of};
use tempfile::TempDir;

use crate::programs::{APACHE, EMACS};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A title, and whether it has the heap layer, the stack layer and the kernel's wiping of stacks.
const LAYERS: [(&str, [bool; 3]); 5] = [
    ("none", [false, false, false]),
    ("heap", [true, false, false]),
    ("stack", [false, true, false]),
    ("periodic", [false, false, true]),
    ("all", [true, true, true]),
];

/// The name of the process, and its steps.
const LIFETIMES: [(&str, &str); 6] = [
    ("apache2", include_str!("lifetimes/apache.toml")),
    ("ssh", include_str!("lifetimes/ssh.toml")),
    ("sshd-session", include_str!("lifetimes/ssh.toml")),
    ("python3", include_str!("lifetimes/python.toml")),
    ("emacs", include_str!("lifetimes/emacs.toml")),
    ("ls", include_str!("lifetimes/ls.toml")),
];

pub fn residue(cache: &Cache) -> Result<()> {
    let folder = TempDir::new()?;
    let files = folder.path().join("files");
    let copy = |from: &Path| output_of(Command::new("cp").arg("-r").arg(from).arg(&files));
    for (name, program, scenario) in [
        ("apache", APACHE, include_str!("apache.toml")),
        ("emacs", EMACS, include_str!("emacs.toml")),
    ] {
        fs::write(folder.path().join(format!("{name}.toml")), scenario)?;
        for (title, [heap, stack, periodic]) in LAYERS {
            eprintln!("{name}, {title}...");
            fs::create_dir(&files)?;
            copy(&program.build(cache, stack)?.join("usr"))?;
            copy(&Path::new(ROOT).join("scenarios/apache-login/."))?;
            let line = format!(
                "run {name}.toml --name {name}-{title} --append secure_dealloc.user_stacks={}{}",
                u8::from(periodic),
                if heap { " --layer heap" } else { "" }
            );
            linger(folder.path(), &Vec::from_iter(line.split(' ')))?;
            fs::remove_dir_all(&files)?;
        }
    }
    println!(
        "{}",
        linger(folder.path(), &["query", "--", include_str!("residue.sql")])?
    );
    println!("The runs are in {}/linger.db\n", folder.keep().display());
    Ok(())
}

pub fn lifetimes(_: &Cache) -> Result<()> {
    let folder = TempDir::new()?;
    for (process, steps) in LIFETIMES {
        eprintln!("{process}...");
        let scenario = [steps, include_str!("lifetimes/afterwards.toml")].concat();
        fs::write(folder.path().join("work.toml"), scenario)?;
        linger(
            folder.path(),
            &[
                "run",
                "work.toml",
                "--name",
                process,
                "--lifetimes",
                process,
            ],
        )?;
    }
    println!(
        "{}",
        linger(
            folder.path(),
            &["query", "--", include_str!("lifetimes/table.sql")]
        )?
    );
    println!("The runs are in {}/linger.db\n", folder.keep().display());
    Ok(())
}
