//! Turns Bochs's answers into trials for linger, and compares the two.

use std::collections::BTreeSet;
use std::fmt;

use linger_support::Site;

use crate::bochs::{Answered, Case, Flow};
use crate::exceptions::Exception;
use crate::guest::{Experiment, Report, Trap, Trial};
use crate::state;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Missed {
        input: u16,
        flow: Flow,
    },
    /// A move spread taint too far: from one input, or (`None`) from bytes that it should not touch.
    Extra {
        input: Option<u16>,
    },
    TaintFromNowhere,
    /// The guest trapped where Bochs did not, or the reverse.
    Trap(Option<Trap>),
}

#[derive(Default)]
pub struct Verdict {
    /// Each form that has faults which no exception excuses, with those faults.
    pub faults: Vec<(String, Vec<Fault>)>,
    /// How many faults each exception has excused.
    pub excused: Vec<usize>,
    pub forms: usize,
    pub moves: usize,
    pub cases: usize,
    pub trials: usize,
    /// Pairs of an input and an output byte, without the bytes that just stay where they are.
    pub flows: usize,
}

/// A trial, with the flow that Bochs saw to each of its outputs; `None` for bytes that stay.
type Expectation<'a> = (Trial, Option<&'a [Flow]>);

pub fn judge(all: &[Answered], exceptions: &[Exception], broken_rule: Option<&str>) -> Verdict {
    let mut experiment = Experiment::default();
    for answered in all {
        for (case, expectations) in expectations(answered) {
            let trials: Vec<_> = expectations.into_iter().map(|(trial, _)| trial).collect();
            experiment.add(&answered.code, &case.state, &trials);
        }
    }
    let mut report = experiment.run(Site::in_both_modes(), broken_rule);

    let mut verdict = Verdict {
        excused: vec![0; exceptions.len()],
        ..Verdict::default()
    };
    for answered in all {
        let (text, mut faults) = (&answered.form.text, verdict.compare(answered, &mut report));
        for (exception, count) in exceptions.iter().zip(&mut verdict.excused) {
            if !faults.is_empty() && exception.concerns(text) {
                *count += faults.extract_if(.., |it| exception.excuses(it)).count();
            }
        }
        if !faults.is_empty() {
            verdict.faults.push((answered.form.to_string(), faults));
        }
    }
    verdict
}

/// A form is a move if the catalogue says so, or if all that Bochs saw it do was to copy bytes.
fn is_move(answered: &Answered) -> bool {
    let inputs = answered.cases.iter().flat_map(|case| &case.inputs);
    let mut flows = inputs.flat_map(|input| input.flows.iter().flatten());
    answered.form.is("moves") || flows.all(|flow| flow.is_copy)
}

fn expectations<'a>(
    answered: &'a Answered,
) -> impl Iterator<Item = (&'a Case, Vec<Expectation<'a>>)> {
    let (is_move, steering) = (is_move(answered), answered.form.ranges("steered"));
    let inputs = answered.cases.iter().flat_map(|case| &case.inputs);
    let touched: BTreeSet<usize> = inputs.map(|input| input.byte.into()).collect();
    answered.cases.iter().enumerate().map(move |(index, case)| {
        // Registers that play no part in any case are looked at in the first alone.
        let mut stays = vec![false; case.state.len()];
        for (_, range) in state::places(stays.len()) {
            let is_wanted = index == 0 || touched.range(range.clone()).next().is_some();
            stays[range].fill(is_wanted);
        }
        let steers = |byte: usize| steering.iter().any(|range| range.contains(&byte));

        let mut expectations = Vec::new();
        for input in &case.inputs {
            let (output, is_copy) = (input.byte, true);
            let flows = input.flows.as_deref();
            let is_exact = is_move && flows.is_some() && !steers(input.byte.into());
            let only_stays = !is_exact && flows == Some(&[Flow { output, is_copy }]);
            stays[usize::from(input.byte)] = only_stays;
            let flows = flows.unwrap_or_default();
            if is_exact || !only_stays && !flows.is_empty() {
                let trial = Trial {
                    inputs: vec![input.byte],
                    outputs: flows.iter().map(|flow| flow.output).collect(),
                    is_exact,
                };
                expectations.push((trial, Some(flows)));
            }
        }
        let staying = (0..stays.len()).filter(|&byte| stays[byte] && !steers(byte));
        let staying: Vec<u16> = staying.map(|byte| byte as u16).collect();
        let trial = Trial {
            inputs: staying.clone(),
            outputs: staying,
            is_exact: is_move,
        };
        expectations.push((trial, None));
        (case, expectations)
    })
}

impl Verdict {
    fn compare(&mut self, answered: &Answered, report: &mut Report) -> Vec<Fault> {
        self.forms += 1;
        self.moves += usize::from(is_move(answered));
        let mut faults = Vec::new();
        for (_, expectations) in expectations(answered) {
            self.cases += 1;
            let (is_tainted, trap) = report.next_case();
            faults.extend(is_tainted.then_some(Fault::TaintFromNowhere));
            if trap.is_some() != answered.form.is("traps") {
                faults.push(Fault::Trap(trap));
            }
            for (trial, flows) in expectations {
                self.trials += 1;
                self.flows += flows.map_or(0, <[Flow]>::len);
                let (tainted, has_extra) = report.next_trial(&trial);
                let clean = (0..tainted.len()).filter(|&index| !tainted[index]);
                faults.extend(clean.map(|index| {
                    let (output, is_copy) = (trial.outputs[index], true);
                    let (input, flow) = match flows {
                        Some(flows) => (trial.inputs[0], flows[index]),
                        None => (output, Flow { output, is_copy }),
                    };
                    Fault::Missed { input, flow }
                }));
                let input = flows.map(|_| trial.inputs[0]);
                faults.extend(has_extra.then_some(Fault::Extra { input }));
            }
        }
        faults
    }

    /// A line for each form that has faults.
    pub fn describe_faults(&self) -> String {
        let lines = self.faults.iter().map(|(form, faults)| {
            let samples = faults.iter().step_by(faults.len().div_ceil(6));
            let samples: Vec<_> = samples.map(Fault::to_string).collect();
            format!("{form}: {}, like {}\n", faults.len(), samples.join(", "))
        });
        lines.collect()
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = |byte: u16| state::name_of(byte.into());
        match *self {
            Self::Missed { input, flow } => {
                let how = if flow.is_copy { "copy" } else { "flow" };
                write!(f, "{how} {}>{}", name(input), name(flow.output))
            }
            Self::Extra { input: Some(input) } => write!(f, "extra from {}", name(input)),
            Self::Extra { input: None } => write!(f, "extra from a bystander"),
            Self::TaintFromNowhere => write!(f, "taint from nowhere"),
            Self::Trap(trap) => write!(f, "trap {trap:?}"),
        }
    }
}
