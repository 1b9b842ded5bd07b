//! Boots a kernel under QEMU as people run it: unpatched, and with a thread for each CPU. The
//! machine has two blank disks and two serial ports, and no way to the host's network or files.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};

use cpio::NewcBuilder;
use linger_build_cache::{Apt, DEBIAN_SUITE, Key, files};
use linger_support::{Answer, ROOT, need_host_packages, scratch_folder};
use rustix::fs::{MemfdFlags, memfd_create};
use tempfile::TempDir;

const QEMU_ARGUMENTS: &str = "-nodefaults -no-user-config -no-reboot -display none \
    -accel tcg,thread=multi -machine pc,memory-backend=ram -cpu max,la57=off \
    -initrd initramfs -serial file:log -serial file:output";

/// A busy host holds the guest's CPUs up for seconds, which the kernel must not take for a fault.
/// That would also spoil the calibration of the clock, so the kernel is told a usual rate.
const KERNEL_ARGUMENTS: &str = "console=ttyS0 loglevel=7 panic=-1 reboot=t no_timer_check \
    tsc=reliable tsc_early_khz=2500000 rcupdate.rcu_cpu_stall_suppress=1";

const DISK_BYTES: u64 = 128 << 20;
const SUCCESS: &str = "the test ended with status 0";
const LINES_SHOWN: usize = 60;

#[derive(Clone)]
pub struct Machine {
    pub kernel: PathBuf,
    pub cpus: u32,
    pub memory_mib: u64,
    pub kernel_arguments: String,
    /// A machine that runs for longer is taken to hang.
    pub limit_minutes: u32,
    /// What the guest has in `/bin`, besides busybox.
    pub files: Vec<(String, Vec<u8>)>,
}

/// What a machine has left behind.
pub struct Remains {
    pub output: String,
    pub kernel_log: String,
    /// The machine's RAM and its two disks, as they were when it stopped.
    pub memories: [File; 3],
    /// Holds the output and the log. It is kept if the test fails.
    folder: TempDir,
}

impl Machine {
    pub fn with_arguments(mut self, arguments: &str) -> Self {
        self.kernel_arguments += &format!(" {arguments}");
        self
    }

    pub fn with_file(mut self, path: &Path) -> Self {
        let name = path.file_name().unwrap().to_str().unwrap();
        self.files.push((name.into(), fs::read(path).unwrap()));
        self
    }

    /// Compiles a static program, which is named after the first of its sources. Those are paths
    /// from `tests`, without `.c`.
    pub fn with_program(self, sources: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let program = folder
            .path()
            .join(Path::new(sources[0]).file_name().unwrap());
        let mut gcc = Command::new("gcc");
        gcc.args(["-O1", "-static", "-s", "-Wall", "-Werror", "-Iguest", "-o"]);
        gcc.arg(&program).current_dir(format!("{ROOT}/tests"));
        Answer::of(gcc.args(sources.iter().map(|it| format!("{it}.c")))).expect(0);
        self.with_file(&program)
    }

    /// Runs a shell script as root, and fails the test unless each of its commands succeeds.
    #[track_caller]
    pub fn run(&self, script: &str) -> Remains {
        need_host_packages(&["qemu-system-x86"]);
        let folder = TempDir::with_prefix_in("real-machine-", scratch_folder()).unwrap();
        fs::write(folder.path().join("initramfs"), self.initramfs(script)).unwrap();
        let memories = [self.memory_mib << 20, DISK_BYTES, DISK_BYTES].map(|bytes| {
            let file = File::from(memfd_create("guest", MemfdFlags::CLOEXEC).unwrap());
            file.set_len(bytes).unwrap();
            file
        });
        let [ram, disks @ ..] = (memories.each_ref())
            .map(|file| format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd()));

        let (cpus, size) = (self.cpus, self.memory_mib);
        let mut qemu = Command::new("timeout");
        qemu.args(["--foreground", &format!("{}m", self.limit_minutes)]);
        qemu.arg("qemu-system-x86_64");
        qemu.args(QEMU_ARGUMENTS.split(' '));
        // Without ACPI the kernel finds one CPU in each socket.
        qemu.args(["-smp", &format!("{cpus},sockets={cpus}"), "-object"]);
        qemu.arg(format!(
            "memory-backend-file,id=ram,share=on,size={size}M,mem-path={ram}"
        ));
        for (disk, index) in disks.iter().zip([0, 2]) {
            qemu.args(["-drive", &format!("format=raw,index={index},file={disk}")]);
        }
        qemu.arg("-kernel").arg(&self.kernel).arg("-append");
        qemu.arg(format!("{KERNEL_ARGUMENTS} {}", self.kernel_arguments));
        let ending = qemu.current_dir(&folder).stdin(Stdio::null()).output();

        let text = |name| {
            let bytes = fs::read(folder.path().join(name)).unwrap_or_default();
            String::from_utf8_lossy(&bytes).replace('\r', "")
        };
        let remains = Remains {
            output: text("output"),
            kernel_log: text("log"),
            memories,
            folder,
        };
        assert!(
            remains.output.contains(SUCCESS),
            "the guest has failed, and QEMU gave {ending:?}\n{}\n{}",
            last_lines(&remains.kernel_log),
            last_lines(&remains.output)
        );
        remains
    }

    fn initramfs(&self, script: &str) -> Vec<u8> {
        let mut archive = Vec::new();
        let mut add = |path: &str, mode, contents: &[u8]| {
            let length = contents.len().try_into().unwrap();
            let mut member = NewcBuilder::new(path)
                .mode(mode)
                .write(&mut archive, length);
            member.write_all(contents).unwrap();
            member.finish().unwrap();
        };
        let (folder, program, link) = (0o040_755, 0o100_755, 0o120_777);
        add("bin", folder, &[]);
        add("bin/busybox", program, &busybox());
        add("bin/sh", link, b"busybox");
        add("bin/test.sh", program, script.as_bytes());
        add("init", program, include_bytes!("guest/init.sh"));
        for (name, contents) in &self.files {
            add(&format!("bin/{name}"), program, contents);
        }
        cpio::newc::trailer(archive).unwrap()
    }
}

impl Remains {
    /// The number on the line of the output that starts with `name`, as in `/proc/vmstat`.
    #[track_caller]
    pub fn count(&self, name: &str) -> u64 {
        let found = self.output.lines().find_map(|line| {
            let mut words = line.split([' ', ':']).filter(|word| !word.is_empty());
            (words.next()? == name).then(|| words.next()?.parse().ok())?
        });
        found.unwrap_or_else(|| panic!("the guest has printed no count of {name}"))
    }
}

impl Drop for Remains {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!(
                "The guest's log and output are in {:?}.",
                self.folder.path()
            );
        }
    }
}

fn last_lines(text: &str) -> String {
    let lines = Vec::from_iter(text.lines());
    lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n")
}

fn busybox() -> Vec<u8> {
    let key = Key::new("busybox", "static").input(DEBIAN_SUITE);
    let folder = crate::cache().artefact(&key, "Fetching busybox", |stage| {
        let unpacked = stage.scratch().join("unpacked");
        Apt::new(stage)?.unpack(&["busybox-static"], &unpacked)?;
        files::copy(
            &unpacked.join("usr/bin/busybox"),
            &stage.output().join("busybox"),
        )
    });
    fs::read(folder.unwrap().join("busybox")).unwrap()
}
