//! Sources of instructions to measure the catalogue by: the guest's programs, and the opcode maps.

use std::fs;
use std::process::Command;

use linger_build_cache::Cache;
use linger_guest_images::GuestSpec;
use object::{Object, ObjectSection, SectionKind};

const ON_THE_ROOT_DISK: [(&str, &str); 4] = [
    ("libc", "/usr/lib/x86_64-linux-gnu/libc.so.6"),
    ("libcrypto", "/usr/lib/x86_64-linux-gnu/libcrypto.so.3"),
    ("Perl", "/usr/bin/perl"),
    ("Emacs", "/usr/bin/emacs-nox"),
];

/// The name and the executable sections of each program, from the guest of `emacs-su`.
pub fn of_the_guest(cache: &Cache) -> Vec<(&'static str, Vec<Vec<u8>>)> {
    let packages = vec!["emacs-nox".to_owned()];
    let guest = linger_guest_images::build(
        cache,
        &GuestSpec {
            packages,
            ..GuestSpec::default()
        },
    )
    .unwrap();
    let programs = ON_THE_ROOT_DISK.map(|(name, path)| {
        let mut debugfs = Command::new("/sbin/debugfs");
        debugfs.args(["-R", &format!("cat {path}")]);
        (name, debugfs.arg(&guest.root_disk).output().unwrap().stdout)
    });
    let kernel = ("kernel", fs::read(&guest.vmlinux).unwrap());
    let all = [kernel].into_iter().chain(programs).map(|(name, bytes)| {
        let elf = object::File::parse(&*bytes).unwrap_or_else(|error| panic!("{name}: {error}"));
        let code = elf.sections().filter(|it| it.kind() == SectionKind::Text);
        (name, code.map(|it| it.data().unwrap().to_vec()).collect())
    });
    all.collect()
}

/// Every opcode of the legacy and VEX maps, with each prefix and size, on registers and on `[rax]`.
/// Zeros follow, for an immediate.
pub fn every_opcode() -> impl Iterator<Item = Vec<u8>> {
    let mut starts = Vec::new();
    for prefix in [&[][..], &[0x66], &[0xf2], &[0xf3]] {
        for rex in [&[][..], &[0x48]] {
            for map in [&[][..], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]] {
                starts.push([prefix, rex, map].concat());
            }
        }
    }
    for map in 1..=3 {
        for wide in [0, 0x80] {
            starts.extend(
                (0..8).map(|size_and_prefix| vec![0xc4, 0xe0 | map, wide | 0x78 | size_and_prefix]),
            );
        }
    }
    starts.into_iter().flat_map(|start| {
        let operands = || (0..0x40).step_by(8).chain(0xc0..=0xff);
        let ends = (0..=0xff).flat_map(move |opcode| operands().map(move |it| [opcode, it]));
        ends.map(move |end| [&start, &end[..], &[0; 8]].concat())
    })
}
