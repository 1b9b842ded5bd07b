//! The agent that zeroes what a JVM's collector leaves behind.

use std::path::PathBuf;
use std::process::Command;

use include_dir::{Dir, include_dir};
use linger_build_cache::{Apt, Cache, Key, Result, files};

use super::{guest_file, guest_program};
use crate::{GuestFile, embedded};

static SOURCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../defences/zero-jvm");
const AGENT: &str = "libzero-jvm.so";
const LAUNCHER: &str = include_str!("java.sh");

pub const GUEST_PACKAGES: [&str; 1] = ["openjdk-21-jre-headless"];

/// It runs on the host too.
pub fn agent(cache: &Cache) -> Result<PathBuf> {
    let key = embedded::add_to_key(Key::new("layer", AGENT), &SOURCE);
    let folder = cache.artefact(&key, "Building the JVM layer", |stage| {
        embedded::extract(&SOURCE, stage.output())?;
        let headers = stage.scratch().join("headers");
        Apt::new(stage)?.unpack(&["openjdk-21-jdk-headless"], &headers)?;
        let home = headers.join("usr/lib/jvm/java-21-openjdk-amd64");
        let mut make = Command::new("make");
        make.arg("CC=gcc").env("JAVA_HOME", home);
        stage.run(make.current_dir(stage.output()))
    })?;
    Ok(folder.join(AGENT))
}

/// The agent, and a `java` that loads it and comes first on the path.
pub fn files(cache: &Cache) -> Result<Vec<GuestFile>> {
    Ok(vec![
        guest_file(&format!("/usr/lib/{AGENT}"), files::read(&agent(cache)?)?),
        guest_program("/usr/local/bin/java", LAUNCHER),
    ])
}
