//! Times Debian's Bochs with no tracking. No taint tracker that is built on Bochs can be faster.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use linger_emulator::Job;
use linger_support::bench::gaps;

use crate::Result;
use crate::foreign::{Foreign, Process};
use crate::unpatched::write_run_disk;

/// `script`, from bsdutils, provides the terminal that Bochs's display needs.
const PACKAGES: [&str; 8] = [
    "bochs",
    "bochs-term",
    "bochsbios",
    "vgabios",
    "bsdutils",
    "isolinux",
    "syslinux-common",
    "genisoimage",
];
/// Bochs's only CPU with SHA also has AVX-512, which would change the guest's choice of routines.
const KERNEL_ARGS: &str = "clearcpuid=avx512f";

fn make_boot_disc(job: &Job, folder: &Path) -> Result<()> {
    let (disc, hardware) = (folder.join("disc"), &job.hardware);
    fs::create_dir(&disc)?;
    for (from, name) in [
        (hardware.kernel.as_path(), "linux"),
        (&hardware.initramfs, "initrd"),
        ("/usr/lib/ISOLINUX/isolinux.bin".as_ref(), "isolinux.bin"),
        (
            "/usr/lib/syslinux/modules/bios/ldlinux.c32".as_ref(),
            "ldlinux.c32",
        ),
    ] {
        fs::write(disc.join(name), fs::read(from)?)?;
    }
    let menu = format!(
        "default linux initrd=initrd {} {KERNEL_ARGS}\n",
        hardware.kernel_args
    );
    fs::write(disc.join("isolinux.cfg"), menu)?;
    let options =
        "-quiet -o boot.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table disc";
    let mut command = Command::new("genisoimage");
    match command
        .args(options.split(' '))
        .current_dir(folder)
        .status()?
        .success()
    {
        true => Ok(()),
        false => Err("genisoimage failed".into()),
    }
}

/// The host's time for each step.
pub fn play(job: &Job) -> Result<Vec<Duration>> {
    linger_pipeline::ensure_host_packages(&PACKAGES, &linger_support::ask)?;
    let folder = tempfile::tempdir()?;
    let here = |name| folder.path().join(name);
    make_boot_disc(job, folder.path())?;
    write_run_disk(job, &here("run"))?;
    // Bochs locks a disk with a file beside it, so it gets a copy of the cached disk.
    let mut copy = Command::new("cp");
    copy.arg("--sparse=always").arg(&job.hardware.root_disk);
    linger_support::bench::output_of(copy.arg("--no-preserve=mode").arg(here("root")))?;

    let serial = TcpListener::bind("127.0.0.1:0")?;
    let settings = format!(
        "{}megs: {}\ncom1: enabled=1, mode=socket-client, dev={}\n",
        include_str!("bochsrc"),
        job.hardware.memory_mib,
        serial.local_addr()?
    );
    fs::write(here("bochsrc"), settings)?;
    fs::write(here("debugger.rc"), "c\n")?;
    let bochs = "exec setpriv --pdeathsig KILL bochs -f bochsrc -rc debugger.rc";
    let mut command = Command::new("script");
    command.args(["--quiet", "--command", bochs, "/dev/null"]);
    command.env("TERM", "vt100").current_dir(folder.path());
    let _process = Process(
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()?,
    );

    let serial = serial.accept()?.0;
    serial.set_nonblocking(true)?;
    let marks = Foreign::new(Box::new(serial), None, None).play(&job.script, Instant::now)?;
    Ok(gaps(&marks))
}
