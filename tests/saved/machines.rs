//! Makes saved machines on first use, and keeps them in the artefact cache.
//!
//! A saved machine contains Debian's kernel, so none can be committed. Each takes about 90 MiB of
//! disk, so add objects to `guest/objects.c` before you add a snapshot or a scenario.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use linger_build_cache::{Cache, Key};
use linger_introspection::{Kernel, SavedMachine};
use linger_pipeline::{Plan, Settings};
use linger_support::{ROOT, Site};

static OBJECTS: LazyLock<Recording> = LazyLock::new(|| Recording::of("objects"));

/// The program `objects` has made all of its objects, and is entering the kernel's `pipe_write`.
pub static IN_SYSTEM_CALL: LazyLock<SavedMachine> = LazyLock::new(|| OBJECTS.open("system-call"));

/// A moment later: the program has released a few objects, and is entering its own `checkpoint`.
pub static IN_PROGRAM: LazyLock<SavedMachine> = LazyLock::new(|| OBJECTS.open("program"));

/// The kernel's name for the function at whose start [`IN_SYSTEM_CALL`] stands.
pub fn pipe_write() -> &'static str {
    pipe_write_of(&IN_SYSTEM_CALL.kernel)
}

fn pipe_write_of(kernel: &Kernel) -> &'static str {
    let mut names = ["anon_pipe_write", "pipe_write"].into_iter();
    names.find(|name| kernel.symbol(name).is_some()).unwrap()
}

/// The machines that one play of a scenario saved, one for each snapshot.
pub struct Recording {
    folder: PathBuf,
    /// While the cache is open, the machines and the kernel that they refer to cannot be pruned.
    _cache: Arc<Cache>,
}

impl Recording {
    /// Plays the scenario `guest/NAME.toml`, unless the cache has the result. `guest/NAME.c` is
    /// linked statically, and is put beside the scenario as `files/usr/bin/NAME`.
    pub fn of(name: &str) -> Self {
        let cache = Arc::new(linger_support::cache(&["gcc", "libc6-dev"]));
        let site = Site::new();
        compile(&site, name);
        let mut scenario = guest_source(&format!("{name}.toml"));
        // The table `[guest]` comes last.
        scenario.extend(linger_support::kernel_under_test().map(|it| format!("kernel = {it:?}")));
        let build = |scenario: &str| {
            site.write("scenario.toml", scenario);
            let plan = Plan::load(&site.path("scenario.toml"), &Settings::default()).unwrap();
            (plan.build(&cache, &linger_support::ask)).unwrap_or_else(|error| panic!("{error}"))
        };
        let vmlinux = std::fs::read(build(&scenario).job.hardware.vmlinux).unwrap();
        let function = pipe_write_of(&Kernel::load(&vmlinux).unwrap());
        let mut built = build(&scenario.replace("pipe_write", function));

        // The job holds the script and the guest's files, and names all else by content.
        let key = Key::new("saved-machines", name)
            .input(SavedMachine::FORMAT.to_le_bytes())
            .input(serde_json::to_vec(&built.job).unwrap());
        let folder = cache.artefact(&key, "Saving machines for tests", |stage| {
            built.job.child_program = env!("CARGO_BIN_EXE_linger").into();
            built.job.save_machines_in = Some(stage.output().to_owned());
            match built.play(&mut |_| {}).unwrap().failure {
                None => Ok(()),
                Some(failure) => {
                    println!("{}", String::from_utf8_lossy(&failure.console));
                    Err(stage.failure(failure.message))
                }
            }
        });
        Self {
            folder: folder.unwrap(),
            _cache: cache,
        }
    }

    pub fn open(&self, snapshot: &str) -> SavedMachine {
        SavedMachine::open(&self.folder.join(snapshot)).unwrap()
    }
}

/// The text of a file in `guest/`.
pub fn guest_source(name: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/tests/saved/guest/{name}")).unwrap()
}

fn compile(site: &Site, name: &str) {
    site.write(format!("{name}.c"), guest_source(&format!("{name}.c")));
    std::fs::create_dir_all(site.path("files/usr/bin")).unwrap();
    let mut gcc = Command::new("gcc");
    gcc.current_dir(site.path(""))
        .args(["-O1", "-g", "-Wall", "-Werror", "-static", "-pthread"])
        // The temporary folder's name would otherwise get into the program, and change the key.
        .arg("-fdebug-prefix-map=/proc/self/cwd=.")
        .env("PWD", "/proc/self/cwd")
        .args([format!("{name}.c"), format!("-ofiles/usr/bin/{name}")]);
    assert!(gcc.status().unwrap().success(), "{gcc:?}");
}

/// A file that `objects` or its scenario wrote to `/root/account`.
pub fn account_file(name: &str) -> Vec<u8> {
    let path = format!("/root/account/{name}");
    IN_PROGRAM.survey().read_file(&path, 1 << 20).expect(&path)
}

pub fn account_text(name: &str) -> String {
    String::from_utf8(account_file(name)).unwrap()
}

/// A number that `objects` wrote down under this name, such as its `pid` or an object's address.
#[track_caller]
pub fn fact(name: &str) -> u64 {
    static FACTS: LazyLock<HashMap<String, u64>> = LazyLock::new(|| {
        let parse = |line: &str| {
            let (name, value) = line.rsplit_once(' ').unwrap();
            (name.to_owned(), value.parse().unwrap())
        };
        account_text("facts").lines().map(parse).collect()
    });
    *FACTS.get(name).expect(name)
}
