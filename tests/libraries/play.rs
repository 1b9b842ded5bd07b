//! Runs a driver under linger.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use linger_emulator::Event;
use linger_pipeline::{Plan, RunName, Settings};
use linger_support::{Site, ask, cache, linger_path};

use crate::catalogue::{Driver, Kind, Operation, PYTHON_PACKAGES};
use crate::kernel;

pub struct Play {
    pub site: Site,
    /// What the driver printed.
    pub output: String,
    pub has_failed: bool,
    /// The SQL condition for the rows that the check has counted.
    pub counted: &'static str,
}

impl Play {
    /// `mode` is `careless` or `careful`. With `saves_ram`, the machine is saved at each snapshot.
    pub fn of(
        driver: &Driver,
        operation: Operation,
        mode: &str,
        key: &Path,
        saves_ram: bool,
    ) -> Self {
        let site = Site::new();
        site.write("scenario.toml", scenario(driver, operation, mode, key));
        println!("linger check {}", site.path("scenario.toml").display());
        let plan = Plan::load(&site.path("scenario.toml"), &Settings::default()).unwrap();
        let mut built = plan.build(&Arc::new(cache(&[])), &ask).unwrap();
        built.job.child_program = linger_path();
        built.job.save_machines_in = saves_ram.then(|| site.path("machines"));

        let mut output = Vec::new();
        let outcome = built.play(&mut |event| {
            if let Event::Written { bytes, .. } = event {
                output.extend(bytes);
            }
        });
        let output = String::from_utf8_lossy(&output).trim().to_owned();
        let name = RunName::Numbered("driver");
        plan.store(&built, &outcome.unwrap(), &site.path("linger.db"), name)
            .unwrap();

        // A check can fail in a run that has gone wrong, and that would prove nothing.
        let failure: Option<String> = site.value("SELECT failure FROM runs");
        assert_eq!(failure, None, "{output}");
        let verdicts: Vec<String> = site.column("SELECT verdict FROM checks");
        let messages: Vec<String> = site.column("SELECT message FROM checks");
        assert!(verdicts == ["pass"] || verdicts == ["fail"], "{messages:?}");
        Self {
            site,
            output,
            has_failed: verdicts == ["fail"],
            counted: match driver.library.kind {
                Kind::Kernel => "snapshot = 'exit' AND recoverable AND NOT readable",
                _ => "snapshot = 'exit' AND recoverable AND in_program",
            },
        }
    }

    pub fn ram(&self) -> PathBuf {
        self.site.path("machines/exit/ram")
    }

    /// The distinct values of an SQL expression over the rows that the check has counted.
    pub fn distinct(&self, expression: &str) -> Vec<String> {
        let counted = self.counted;
        self.site.column(&format!(
            "SELECT DISTINCT {expression} FROM residue WHERE {counted} ORDER BY 1"
        ))
    }

    /// Whether linger has found a key in this part of the guest's RAM.
    pub fn has_key_in(&self, Range { start, end }: &Range<u64>) -> bool {
        let overlap = format!("place = 'ram' AND address < {end} AND address + length > {start}");
        self.site
            .bytes(&format!("snapshot = 'exit' AND recoverable AND {overlap}"))
            > 0
    }
}

fn scenario(driver: &Driver, operation: Operation, mode: &str, key: &Path) -> String {
    let (name, program) = (operation.name, &driver.program);
    let exec =
        format!("[[steps]]\nexec = [{program:?}, {name:?}, {mode:?}]\nstdin = '{{{{key}}}}'");
    let start = format!("secrets.key.file = {key:?}\nguest.memory_mib = 256");
    match driver.library.kind {
        // The pipe that brought the key's text is no part of the crypto API, so that text is let off.
        Kind::Kernel => format!(
            "{start}\nguest.files = {:?}\nguest.scratch_disk_mib = 1\n\
             [[steps]]\nrun = {:?}\n{exec}\ncheck = false\n\
             [[checks]]\nat = 'exit'\nexpect = 'none'\nwhere = 'NOT readable'\nmay_be_empty = true\n",
            driver.site.path("files"),
            kernel::set_up(name),
        ),
        Kind::Python => format!(
            "{start}\n{exec}\npackage = {PYTHON_PACKAGES:?}\nenv.CRYPTOGRAPHY_OPENSSL_NO_LEGACY = '1'\n"
        ),
        // The witness runs the driver with the host's C library, so linger does too.
        Kind::C { .. } | Kind::Rust => format!("{start}\n{exec}\nhost_libc = true\n"),
        Kind::Go => format!("{start}\n{exec}\n"),
    }
}
