//! Plays a folder of the audit's scenarios, and says which findings it has shown.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs, thread};

use linger_scenario_format::{Options, Scenario};
use linger_support::{Answer, ROOT, Site};

use crate::table::{self, Row, finding_id};

pub const KERNEL: &str = "audit/kernel";
pub const PROGRAMS: &str = "audit/programs";

/// The paths count from the top of the repository.
pub fn files_in(folder: &str, extension: &str) -> Vec<String> {
    let entries = fs::read_dir(Path::new(ROOT).join(folder)).unwrap();
    let paths = entries.map(|it| format!("{folder}/{}", it.unwrap().file_name().display()));
    Vec::from_iter(paths.filter(|it| it.ends_with(extension) && !it.ends_with("/baseline.toml")))
}

pub fn load(path: &str) -> Scenario {
    Scenario::load(&Path::new(ROOT).join(path), &Options::default()).unwrap()
}

/// The id of each check of a finding, with the path of its scenario.
pub fn declared_findings(folder: &str) -> Vec<(String, String)> {
    let mut findings = Vec::new();
    for path in files_in(folder, "toml") {
        let names = load(&path).checks.into_iter().filter_map(|it| it.name);
        findings.extend(names.filter_map(|it| Some((finding_id(&it)?.into(), path.clone()))));
    }
    findings
}

pub struct Played(pub Site);

impl Played {
    pub fn against_baseline(folder: &str, options: &[&str]) -> (Self, Answer) {
        let baseline = format!("--baseline={ROOT}/{folder}/baseline.toml");
        Self::new(folder, &[options, &[&baseline]].concat())
    }

    /// Checks that expect no secret may fail. Any other failure would make a pass worthless.
    pub fn with(folder: &str, options: &[&str]) -> Self {
        let (played, answer) = Self::new(folder, options);
        assert!(matches!(answer.status, 0 | 1), "{}", answer.stderr);
        let unsound: Vec<String> = played.0.column(
            "SELECT name FROM runs WHERE status != 0 UNION SELECT run || ': ' || check_name FROM checks
             WHERE verdict = 'no-verdict' OR verdict = 'fail' AND expect = 'some'",
        );
        assert_eq!(unsound, [""; 0]);
        played
    }

    fn new(folder: &str, options: &[&str]) -> (Self, Answer) {
        let (site, folder) = (Site::new(), format!("{ROOT}/{folder}"));
        let jobs = thread::available_parallelism().unwrap().to_string();
        let shard = env::var("LINGER_TEST_SHARD").unwrap_or("1/1".into());
        let check = ["check", &folder, "--jobs", &jobs, "--shard", &shard];
        let answer = Answer::of(&mut site.command(&[&check, options].concat()));
        (Self(site), answer)
    }

    /// The rows of the table whose scenario was played.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        let played: Vec<String> = self.0.column("SELECT '/' || scenario || '.toml' FROM runs");
        let rows = table::rows().into_iter();
        rows.filter(move |row| played.iter().any(|it| row.scenario.ends_with(it)))
    }

    /// The ids of the findings whose checks have found something, whether or not a baseline accepts it.
    pub fn found(&self) -> BTreeSet<String> {
        let names: Vec<String> =
            (self.0).column("SELECT check_name FROM checks JOIN check_findings USING (run, seq)");
        BTreeSet::from_iter(names.iter().filter_map(|it| Some(finding_id(it)?.into())))
    }

    pub fn assert_finds(&self, is_expected: impl Fn(&Row) -> bool) {
        let expected = self.rows().filter(is_expected).map(|it| it.id);
        assert_eq!(self.found(), BTreeSet::from_iter(expected));
    }
}
