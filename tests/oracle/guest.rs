//! Runs cases in linger, with `programs/guest.c`, and reads from the store which bytes were tainted.

use std::ops::Range;

use linger_support::{Answer, Site};

use crate::plan::{self, Code, Plan};

/// As in `guest.c`.
const FLOWS_SIZE: usize = 96 << 20;
const ALARMS_SIZE: usize = 16 << 20;
const ALARM_COUNT: usize = 4;

/// One run of a case.
pub struct Trial {
    /// Ascending bytes of the state, to taint.
    pub inputs: Vec<u16>,
    /// Ascending bytes to look at afterwards.
    pub outputs: Vec<u16>,
    /// Whether to look at all others too.
    pub is_exact: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trap {
    /// `#UD`.
    Undefined,
    /// `#GP`.
    Forbidden,
    Other,
}

#[derive(Default)]
pub struct Experiment {
    plan: Plan,
    flow_count: usize,
    alarm_count: usize,
}

/// The results of an experiment. They must be read in the order of its cases and trials.
pub struct Report {
    tainted: Vec<bool>,
    next_flow: usize,
    next_alarm: usize,
}

impl Experiment {
    pub fn add(&mut self, code: &Code, state: &[u8], trials: &[Trial]) {
        let mut words = Vec::new();
        for trial in trials {
            words.push(trial.is_exact.into());
            for bytes in [&trial.inputs, &trial.outputs] {
                let ranges = || bytes.chunk_by(|a, b| a + 1 == *b);
                words.push(ranges().count() as u16);
                words.extend(ranges().flat_map(|range| [range[0], range.len() as u16]));
            }
            self.flow_count += trial.outputs.len();
            self.alarm_count += usize::from(trial.is_exact);
        }
        self.alarm_count += ALARM_COUNT;
        self.plan.add(code, state, trials.len(), &words);
    }

    pub fn run(self, site: Site, broken_rule: Option<&str>) -> Report {
        assert!(self.flow_count <= FLOWS_SIZE && self.alarm_count <= ALARMS_SIZE);
        site.write("scenario.toml", include_str!("scenario.toml"));
        site.write("files/plan", self.plan.into_bytes());
        let mut gcc = plan::compiler();
        // Above the addresses that machine.h fixes.
        gcc.args(["-Wl,-Ttext-segment=0x70000000", "guest.c", "step.S"]);
        plan::succeed(gcc.arg("-o").arg(site.path("files/guest")));

        let arguments = ["run", "scenario.toml"];
        let answer = match broken_rule {
            Some(rule) => Answer::of(site.command(&arguments).env("LINGER_BREAK_RULE", rule)),
            None => site.linger(&arguments),
        };
        answer.expect(0);
        // A helper with no model taints everything, and would pass.
        let losses = site.column::<String>("SELECT kind FROM losses WHERE kind LIKE '%helper%'");
        assert_eq!(losses, [""; 0]);

        let mut tainted = vec![false; FLOWS_SIZE + ALARMS_SIZE];
        for range in tainted_ranges(&site) {
            tainted[range].fill(true);
        }
        Report {
            tainted,
            next_flow: 0,
            next_alarm: FLOWS_SIZE,
        }
    }
}

/// All taint comes from the secret's first byte, and must still say so.
fn tainted_ranges(site: &Site) -> Vec<Range<usize>> {
    let garbled = "place = 'disk' AND (form != 'transformed' OR positions != '[0]')";
    assert_eq!(site.bytes(garbled), 0, "a rule has changed a tag");
    let store = site.store();
    let query = "SELECT address, address + length FROM residue WHERE place = 'disk'";
    let mut statement = store.prepare(query).unwrap();
    let rows = statement.query_map([], |row| Ok(row.get(0)?..row.get(1)?));
    rows.unwrap().map(Result::unwrap).collect()
}

impl Report {
    /// Whether the next case tainted an output when no input was tainted, and which trap it raised.
    pub fn next_case(&mut self) -> (bool, Option<Trap>) {
        let is_tainted = self.next_alarm();
        let traps = [Trap::Undefined, Trap::Forbidden, Trap::Other];
        let traps = traps.map(|trap| self.next_alarm().then_some(trap));
        (is_tainted, traps.into_iter().flatten().next())
    }

    /// Whether each of the trial's outputs was tainted, and whether any other byte was.
    pub fn next_trial(&mut self, trial: &Trial) -> (&[bool], bool) {
        let has_extra = trial.is_exact && self.next_alarm();
        let start = self.next_flow;
        self.next_flow += trial.outputs.len();
        (&self.tainted[start..self.next_flow], has_extra)
    }

    fn next_alarm(&mut self) -> bool {
        self.next_alarm += 1;
        self.tainted[self.next_alarm - 1]
    }
}
