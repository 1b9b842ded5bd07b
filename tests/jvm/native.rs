//! Runs the programs of `programs/` on the host, and searches their heaps.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use linger_build_cache::Cache;
use linger_guest_images::layers::jvm;
use linger_support::jdk::Jdk;
use memchr::memmem;

pub const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/jvm/programs");
pub const COLLECTORS: [&str; 2] = ["-XX:+UseSerialGC", "-XX:+UseG1GC"];

pub struct Host {
    pub cache: Cache,
    pub jdk: Jdk,
    agent: PathBuf,
    pub classes: PathBuf,
}

pub static HOST: LazyLock<Host> = LazyLock::new(|| {
    let cache = linger_support::cache(&jvm::HOST_PACKAGES);
    let jdk = Jdk::new(&cache, 21);
    let classes = linger_support::scratch_folder().join("jvm-classes");
    jdk.compile(PROGRAMS.as_ref(), &classes);
    Host {
        agent: jvm::agent(&cache).unwrap(),
        cache,
        jdk,
        classes,
    }
});

impl Host {
    /// The JVM's option that loads the agent.
    pub fn agent(&self, options: &str) -> String {
        format!("-agentpath:{}={options}", self.agent.display())
    }

    /// `agent` holds the agent's options, if it is to be loaded.
    pub fn java(&self, agent: Option<&str>, line: &str) -> Command {
        let mut java = self.jdk.java();
        java.args(agent.map(|options| self.agent(options)));
        java.current_dir(&self.classes).args(["-cp", "."]);
        java.args(["-Xms64m", "-Xmx64m"]).args(line.split(' '));
        println!("{java:?}");
        java
    }
}

/// A program that has done its work, and waits for its input to end.
pub struct Waiting(Child);

impl Waiting {
    pub fn start(java: &mut Command) -> Self {
        let java = java.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = java.spawn().unwrap();
        let output = BufReader::new(process.stdout.as_mut().unwrap()).lines();
        let mut said = Vec::new();
        let is_ready = output.map(Result::unwrap).any(|line| {
            said.push(line);
            said.last().unwrap() == "ready"
        });
        assert!(is_ready, "{said:#?}");
        Self(process)
    }

    /// Counts the marks of `Marked.java` in the heap. HotSpot puts a small heap below 4 GiB.
    pub fn marks(&self) -> usize {
        let mark = Vec::from_iter(0x80..0x90);
        let memory = File::open(format!("/proc/{}/mem", self.0.id())).unwrap();
        let maps = fs::read_to_string(format!("/proc/{}/maps", self.0.id())).unwrap();
        let writable = maps.lines().filter_map(|line| line.split_once(" rw"));
        let extents = writable.map(|(extent, _)| {
            let (start, end) = extent.split_once('-').unwrap();
            [start, end].map(|it| u64::from_str_radix(it, 16).unwrap())
        });
        let counts = extents.filter(|it| it[0] < 1 << 32).map(|[start, end]| {
            let mut bytes = vec![0; (end - start) as usize];
            memory.read_exact_at(&mut bytes, start).unwrap();
            memmem::find_iter(&bytes, &mark).count()
        });
        counts.sum()
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let status = self.0.wait().unwrap();
        assert!(status.success() || std::thread::panicking(), "{status}");
    }
}
