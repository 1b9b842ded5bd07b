//! Times QEMU as people run it: without our patches, and without `-icount`.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use linger_emulator::Job;
use linger_guest_images::{RUN_DISK_BYTES, RUN_DISK_OFFSET};
use linger_support::bench::{gaps, peak_mib};
use serde_json::{Value, json};

use crate::Result;
use crate::foreign::{Foreign, Process, Terminal};

pub struct Played {
    /// The time that the guest's CPU was busy in each step. linger skips the rest.
    pub steps: Vec<Duration>,
    /// The wall-clock time from power-on to the end.
    pub whole: Duration,
    pub peak_mib: f64,
}

struct Monitor {
    socket: RefCell<BufReader<UnixStream>>,
    dump: PathBuf,
}

impl Monitor {
    fn ask(&self, command: &str, arguments: Value) -> Value {
        let socket = &mut *self.socket.borrow_mut();
        let request = json!({ "execute": command, "arguments": arguments }).to_string();
        (socket.get_mut().write_all(request.as_bytes())).expect("QEMU is running");
        let mut replies =
            (socket.lines()).map(|line| line.expect("QEMU is running").parse::<Value>());
        let answer = |reply: Value| {
            assert!(reply.get("error").is_none(), "QEMU answered {reply}");
            reply.get("return").cloned()
        };
        (replies.find_map(|reply| answer(reply.ok()?))).expect("QEMU answers")
    }
}

impl Terminal for Monitor {
    fn key(&self, scancode: u16, down: bool) {
        let [prefix, code] = scancode.to_be_bytes();
        let key = json!({ "type": "number", "data": code | prefix & 0x80 });
        let event = json!({ "type": "key", "data": { "down": down, "key": key } });
        self.ask("input-send-event", json!({ "events": [event] }));
    }

    fn cells(&self) -> Vec<u8> {
        let window = json!({ "val": 0xb8000, "size": 0x8000, "filename": self.dump });
        self.ask("pmemsave", window);
        let text = fs::read(&self.dump).expect("QEMU has written it");
        text.into_iter().step_by(2).collect()
    }
}

pub fn write_run_disk(job: &Job, path: &Path) -> Result<()> {
    let mut disk = File::create(path)?;
    io::copy(&mut File::open(&job.hardware.module_disk)?, &mut disk)?;
    disk.set_len(RUN_DISK_BYTES)?;
    Ok(disk.write_all_at(&job.hardware.run_disk, RUN_DISK_OFFSET)?)
}

pub fn play(qemu: &Path, job: &Job) -> Result<Played> {
    let folder = tempfile::tempdir()?;
    let here = |name| folder.path().join(name);
    write_run_disk(job, &here("run"))?;
    std::os::unix::fs::symlink(&job.hardware.root_disk, here("root"))?;
    let (serial, monitor) = (
        UnixListener::bind(here("serial"))?,
        UnixListener::bind(here("qmp"))?,
    );
    let network = UnixDatagram::bind(here("peer"))?;

    let mut arguments = job.hardware.qemu_arguments();
    let card = arguments
        .iter_mut()
        .find(|it| it.to_string_lossy().starts_with("ne2k_pci"));
    card.ok_or("the machine has no card")?.push(",netdev=peer");
    let own = "-serial unix:serial -qmp unix:qmp \
        -drive format=raw,snapshot=on,file=root,index=0 -drive format=raw,file=run,index=1 \
        -netdev dgram,id=peer,local.type=unix,local.path=card,remote.type=unix,remote.path=peer";
    let start = Instant::now();
    let mut command = Command::new(qemu);
    command
        .args(arguments)
        .args(own.split(' '))
        .stdin(Stdio::null());
    let process = Process(command.current_dir(folder.path()).spawn()?);

    let serial = serial.accept()?.0;
    let monitor = Monitor {
        socket: BufReader::new(monitor.accept()?.0).into(),
        dump: here("screen"),
    };
    monitor.ask("qmp_capabilities", json!({}));
    let thread = &monitor.ask("query-cpus-fast", json!({}))[0]["thread-id"];
    let statistics = format!("/proc/{}/task/{thread}/schedstat", process.0.id());
    let busy = || {
        let text = fs::read_to_string(&statistics).expect("QEMU is running");
        let ns = text.split(' ').next().and_then(|ns| ns.parse().ok());
        Duration::from_nanos(ns.expect("it starts with a time"))
    };
    network.connect(here("card"))?;
    network.set_nonblocking(true)?;
    serial.set_nonblocking(true)?;
    let mut machine = Foreign::new(Box::new(serial), Some(network), Some(Box::new(monitor)));
    let marks = machine.play(&job.script, busy)?;
    Ok(Played {
        steps: gaps(&marks),
        whole: start.elapsed(),
        peak_mib: peak_mib(process.0.id()).ok_or("QEMU has ended")?,
    })
}
