// SHIM: this whole file.

use crate::{Result, host_packages};

const USUAL: &str = "bzip2 e2fsprogs gcc libc6-dev libglib2.0-dev lz4 make mmdebstrap ninja-build \
    patch pkg-config python3 python3-setuptools python3-tomli python3-venv rsync util-linux \
    xz-utils zlib1g-dev zstd";

fn with_usual<'a>(extra: &[&'a str]) -> Vec<&'a str> {
    USUAL.split(' ').chain(extra.iter().copied()).collect()
}

pub fn missing_host_packages<'a>(extra: &[&'a str]) -> Result<Vec<&'a str>> {
    host_packages::missing(&with_usual(extra))
}

pub fn ensure_host_packages_and(extra: &[&str], ask: impl FnOnce(&str) -> bool) -> Result<()> {
    host_packages::ensure(&with_usual(extra), ask)
}
