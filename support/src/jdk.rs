//! Runs Debian 13's OpenJDK on the host. It brings its own libc, as the host may be an older system.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use linger_build_cache::{Apt, Cache, DEBIAN_SUITE, Key};

const LIBRARIES: [&str; 4] = ["libc6", "libgcc-s1", "libstdc++6", "zlib1g"];

pub struct Jdk {
    root: PathBuf,
    release: u32,
}

impl Jdk {
    /// Unpacks the headless runtime, which includes the compiler as a module.
    pub fn new(cache: &Cache, release: u32) -> Self {
        let runtime = format!("openjdk-{release}-jre-headless");
        let key = Key::new("host-jdk", format!("{runtime} of {DEBIAN_SUITE}"));
        let root = cache.artefact(&key, "Unpacking OpenJDK", |stage| {
            let packages = [&LIBRARIES[..], &[&runtime]].concat();
            Apt::new(stage)?.unpack(&packages, stage.output())?;
            keep_links_inside(stage.output(), Path::new("."));
            Ok(())
        });
        let root = root.unwrap();
        Self { root, release }
    }

    pub fn java(&self) -> Command {
        let libraries = self.root.join("usr/lib/x86_64-linux-gnu");
        let home = format!("usr/lib/jvm/java-{}-openjdk-amd64", self.release);
        let mut java = Command::new(libraries.join("ld-linux-x86-64.so.2"));
        java.arg("--library-path").arg(libraries);
        java.arg(self.root.join(home).join("bin/java"));
        for options in ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"] {
            java.env_remove(options);
        }
        java
    }

    /// Compiles every Java file in the folder `sources`.
    pub fn compile(&self, sources: &Path, classes: &Path) {
        let files = fs::read_dir(sources).unwrap().map(|it| it.unwrap().path());
        let sources = files.filter(|it| it.extension() == Some("java".as_ref()));
        let mut javac = self.java();
        javac.args(["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]);
        javac.args(["-m", "jdk.compiler/com.sun.tools.javac.Main"]);
        javac.args(["-Xlint:all", "-Werror", "-proc:none", "-d"]);
        assert!(javac.arg(classes).args(sources).status().unwrap().success());
    }
}

/// Makes absolute links relative, because the JDK's configuration is a set of links into `/etc`.
/// `up` is the path from `folder` to the unpacked root.
fn keep_links_inside(folder: &Path, up: &Path) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let path = entry.path();
        if entry.file_type().unwrap().is_dir() {
            keep_links_inside(&path, &up.join(".."));
        } else if let Ok(target) = fs::read_link(&path)
            && let Ok(from_root) = target.strip_prefix("/")
        {
            fs::remove_file(&path).unwrap();
            symlink(up.join(from_root), &path).unwrap();
        }
    }
}
