//! Judges a check on the view `faults`.

use linger_scenario_format::{Check, Expectation, View};

use crate::error::Result;
use crate::judge::{Judge, Judgement, Tally, Verdict, matching};
use crate::store::collect;

impl Judge<'_> {
    /// It sees the faults up to its snapshot.
    pub(crate) fn judge_faults(&self, check: &Check) -> Result<Judgement> {
        let (connection, at) = (self.connection, [self.run, &check.at]);
        let sql = include_str!("../sql/read/judged_faults.sql");
        let mut found: Vec<i64> = collect(connection, sql, at, |row| row.get(0))?;
        let sql = include_str!("../sql/read/guarded.sql");
        let guarded: u64 = connection.query_one(sql, at, |row| row.get(0))?;

        let (mut is_vacuous, mut remarks) = (false, String::new());
        if let Some(condition) = &check.condition {
            let ids = matching(connection, self.run, View::Faults, condition)?;
            is_vacuous = ids.is_empty() && !check.may_be_empty;
            found.retain(|id| ids.contains(id));
        }
        for allowance in &check.allowances {
            let ids = matching(connection, self.run, View::Faults, &allowance.condition)?;
            let reason = &allowance.reason;
            remarks += &match found.extract_if(.., |id| ids.contains(id)).count() {
                0 => format!("; unused allowance: {reason}"),
                count => format!("; {count} allowed: {reason}"),
            };
        }

        let plural = |is_one: bool| if is_one { "" } else { "s" };
        let counts = format!(
            "found {} fault{} in {guarded} guarded allocation{}",
            found.len(),
            plural(found.len() == 1),
            plural(guarded == 1)
        );
        let (verdict, reason) = match (check.expect, found.is_empty()) {
            (Expectation::None, false) => (Verdict::Fail, &*counts),
            _ if !self.run_has_verdict => (Verdict::Undecided, "the run has no verdict"),
            (_, true) if guarded == 0 => (
                Verdict::Undecided,
                "no allocation was guarded; that takes the kernel `secure`, and code that is built \
                 with -DKEFENCE",
            ),
            (Expectation::None, true) if is_vacuous => (Verdict::Undecided, crate::judge::VACUOUS),
            (Expectation::Some, true) => (Verdict::Fail, &*counts),
            _ => (Verdict::Pass, &*counts),
        };
        Ok(Judgement {
            verdict,
            message: format!("{reason}{remarks}"),
            tally: Tally::of_faults(found),
        })
    }
}
