//! Programs from Debian 13's source, built by the host's GCC with the stack layer and without it.

use std::env;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use linger_build_cache::{Apt, Cache, Key, files};
use linger_guest_images::layers::stack;
use linger_support::bench::Result;

const COMMON_SCRIPT: &str = include_str!("build/common.sh");
const HOST_PACKAGES: [&str; 5] = [
    "autoconf",
    "libexpat1-dev",
    "libncurses-dev",
    "libpcre2-dev",
    "texinfo",
];

pub struct Program {
    name: &'static str,
    script: &'static str,
    sources: &'static [&'static str],
    /// Binary packages, for files that take long to generate.
    data: &'static [&'static str],
}

pub const LUA: Program = Program {
    name: "lua",
    script: include_str!("build/lua.sh"),
    sources: &["lua5.4"],
    data: &[],
};
pub const BZIP2: Program = Program {
    name: "bzip2",
    script: include_str!("build/bzip2.sh"),
    sources: &["bzip2"],
    data: &[],
};
pub const APACHE: Program = Program {
    name: "apache",
    script: include_str!("build/apache.sh"),
    sources: &["apache2", "apr", "apr-util"],
    data: &[],
};
pub const EMACS: Program = Program {
    name: "emacs",
    script: include_str!("build/emacs.sh"),
    sources: &["emacs"],
    data: &["emacs-common"],
};

/// `$TARBALLS` may list files such as `/tmp/apache2_2.4.68.orig.tar.gz`, to measure other releases.
fn own_tarball(source: &str) -> Option<PathBuf> {
    let is_its = |name: &OsStr| name.to_string_lossy().starts_with(&format!("{source}_"));
    env::split_paths(&env::var_os("TARBALLS")?).find(|it| it.file_name().is_some_and(is_its))
}

impl Program {
    /// Builds the program into a folder to lay over a guest's root. It also runs on the host.
    pub fn build(&self, cache: &Cache, has_layer: bool) -> Result<PathBuf> {
        linger_pipeline::ensure_host_packages(&HOST_PACKAGES, &linger_support::ask)?;
        let plugin = stack::plugin_for_host(cache, linger_support::ask)?;
        let (mut name, mut flags) = (self.name.to_owned(), "-O2 -g".to_owned());
        if has_layer {
            name += ", with the stack layer";
            flags += &format!(" -fplugin={}", plugin.display());
        }
        let own_tarballs = Vec::from_iter(self.sources.iter().map(|it| own_tarball(it)));
        let paths = own_tarballs.iter().flatten();
        let script = [COMMON_SCRIPT, self.script].concat();
        let key = Key::new("program", &name).inputs([&script, &flags]);
        let key = key.inputs(paths.map(|it| it.as_os_str().as_encoded_bytes()));
        Ok(cache.artefact(&key, &format!("Building {name}"), |stage| {
            let apt = Apt::new(stage)?;
            for (source, own) in self.sources.iter().zip(&own_tarballs) {
                match own {
                    Some(path) => stage.run(Command::new("cp").arg(path).arg(stage.scratch()))?,
                    None => apt.download_source(source, stage.scratch())?,
                }
            }
            if !self.data.is_empty() {
                apt.unpack(self.data, &stage.scratch().join("data"))?;
            }
            files::write(&stage.scratch().join("build.sh"), &script)?;
            let mut build = Command::new("bash");
            stage.run(
                build
                    .arg("build.sh")
                    .env("ROOT", stage.output())
                    .env("CFLAGS", &flags),
            )
        })?)
    }
}
