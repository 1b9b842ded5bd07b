//! Measures what the JVM's zeroing agent costs, natively on the host.

use std::path::{Path, PathBuf};
use std::process::Command;

use comfy_table::{Table, presets};
use linger_build_cache::{Apt, Cache, DEBIAN_SUITE, Key};
use linger_guest_images::layers::jvm;
use linger_support::bench::ratios::spread;
use linger_support::bench::{Result, output_of};
use linger_support::jdk::Jdk;
use tempfile::TempDir;

use crate::worker::{Tally, Worker};

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/jvm/programs");
/// Each pair starts two new JVMs, because the JIT compiler produces different code each time.
const PAIRS: usize = 5;
/// The JVMs take short turns, so that any load on the host slows both equally.
const TURN_MS: u32 = 100;
const WARM_UP_TURNS: usize = 40;
const TURNS: usize = 25;

const WORK: [(&str, &str); 7] = [
    ("javac", "Compile"),
    ("XSLT", "Xslt"),
    ("TLS connections", "Tls"),
    ("H2 transactions", "Sql"),
    ("Counting words", "Words"),
    ("Binary trees", "Trees"),
    ("Nothing but `new`", "Garbage"),
];

/// The plain JVM, and the one with the agent.
type Pair = [Tally; 2];

pub fn measure(cache: &Cache) -> Result<()> {
    let (jdk, agent, h2) = (Jdk::new(cache, 21), jvm::agent(cache)?, h2(cache)?);
    let classes = TempDir::new()?;
    let keys = classes.path().join("keys.p12");
    jdk.compile(PROGRAMS.as_ref(), classes.path());
    make_keys(&jdk, &keys)?;
    let class_path = std::env::join_paths([classes.path(), &h2])?;

    for collector in ["Serial", "G1"] {
        let java = |has_agent: bool| {
            let mut java = jdk.java();
            java.current_dir(PROGRAMS).arg("-cp").arg(&class_path);
            java.args(["-Xms512m", "-Xmx512m", "-XX:+AlwaysPreTouch"]);
            java.arg(format!("-XX:+Use{collector}GC"));
            java.arg(format!("-Dkeys={}", keys.display()));
            java.args(has_agent.then(|| format!("-agentpath:{}", agent.display())));
            java
        };
        let mut table = Table::new();
        table.load_style(presets::ASCII_MARKDOWN).set_header([
            collector,
            "Allocates, GB/s",
            "Time",
            "Added pauses, % of time",
            "Median pause, ms",
            "Longest, ms",
        ]);
        for (title, class) in WORK {
            eprintln!("{collector}, {title}...");
            let pairs = (0..PAIRS).map(|pair| race([java(false), java(true)], class, pair % 2));
            table.add_row(row(title, &pairs.collect::<Result<Vec<_>>>()?));
        }
        println!("{table}\n");
    }
    Ok(())
}

fn race([plain, zeroing]: [Command; 2], class: &str, first: usize) -> Result<Pair> {
    let mut workers = [Worker::start(plain, class)?, Worker::start(zeroing, class)?];
    for (turns, is_warm_up) in [(WARM_UP_TURNS, true), (TURNS, false)] {
        for side in [first, 1 - first].repeat(turns) {
            workers[side].work(TURN_MS)?;
            if is_warm_up {
                workers[side].tally = Tally::default();
            }
        }
    }
    let [plain, zeroing] = workers;
    Ok([plain.finish()?, zeroing.finish()?])
}

fn row(title: &str, pairs: &[Pair]) -> [String; 6] {
    let time = |it: &Tally| it.seconds / it.units;
    let paused = |it: &Tally| it.pauses_ms.iter().sum::<f64>() / 1e3 / it.units;
    let added = |[plain, zeroing]: &Pair| 100.0 * (paused(zeroing) - paused(plain)) / time(plain);
    let total = |of: fn(&Tally) -> f64| pairs.iter().map(|[plain, _]| of(plain)).sum::<f64>();
    let pause = |quantile: f64| {
        let [plain, zeroing] = [0, 1].map(|side| {
            let mut all = Vec::from_iter(pairs.iter().flat_map(|it| &it[side].pauses_ms));
            all.sort_by(|a, b| a.total_cmp(b));
            let at = quantile * all.len().saturating_sub(1) as f64;
            all.get(at as usize).map_or(f64::NAN, |&&it| it)
        });
        format!("{plain:.1} → {zeroing:.1}")
    };
    let rate = total(|it| it.allocated_bytes) / total(|it| it.seconds) / 1e9;
    [
        title.to_owned(),
        format!("{rate:.1}"),
        spread(pairs.iter().map(|it| time(&it[1]) / time(&it[0])), "x"),
        spread(pairs.iter().map(added), ""),
        pause(0.5),
        pause(1.0),
    ]
}

fn h2(cache: &Cache) -> Result<PathBuf> {
    let key = Key::new("h2", DEBIAN_SUITE);
    let root = cache.artefact(&key, "Unpacking H2", |stage| {
        Apt::new(stage)?.unpack(&["libh2-java"], stage.output())
    })?;
    Ok(root.join("usr/share/java/h2.jar"))
}

fn make_keys(jdk: &Jdk, store: &Path) -> Result<()> {
    let line = "-m java.base/sun.security.tools.keytool.Main -genkeypair -keyalg EC \
                -groupname secp256r1 -dname CN=localhost -storepass benchmark -keystore";
    let mut keytool = jdk.java();
    output_of(keytool.args(line.split(' ')).arg(store)).map(drop)
}
