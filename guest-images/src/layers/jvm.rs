//! The JVM layer: an agent that zeroes the memory that HotSpot's garbage collector leaves behind.

use std::path::PathBuf;

use include_dir::{Dir, include_dir};
use linger_build_cache::{Apt, Cache, Inputs, Key, Result, files};

use super::{guest_file, guest_program, prepare_make};
use crate::{GuestFile, embedded};

static SOURCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../defences/zero-jvm");
const AGENT: &str = "libzero-jvm.so";
const LAUNCHER: &str = include_str!("java.sh");

pub const HOST_PACKAGES: [&str; 3] = ["gcc", "libc6-dev", "make"];
pub const GUEST_PACKAGES: [&str; 1] = ["openjdk-21-jre-headless"];

/// The agent's shared library. It works on the host as well as in a guest.
pub fn agent(cache: &Cache) -> Result<PathBuf> {
    let key = embedded::add_to_key(Key::new("layer", AGENT), &SOURCE);
    let folder = cache.artefact(&key, "Building the JVM layer", |stage| {
        let headers = stage.scratch().join("headers");
        Apt::new(stage)?.unpack(&["openjdk-21-jdk-headless"], &headers)?;
        let home = headers.join("usr/lib/jvm/java-21-openjdk-amd64");
        stage.run(prepare_make(stage, &SOURCE)?.env("JAVA_HOME", home))
    })?;
    Ok(folder.join(AGENT))
}

/// The agent, and a `java` wrapper that loads it. The wrapper comes first on the guest's path.
pub fn files(cache: &Cache) -> Result<Vec<GuestFile>> {
    Ok(vec![
        guest_file(&format!("/usr/lib/{AGENT}"), files::read(&agent(cache)?)?),
        guest_program("/usr/local/bin/java", LAUNCHER),
    ])
}

pub fn inputs(cache: &Cache) -> Result<Inputs> {
    Ok(cache.inputs_of(&agent(cache)?))
}
