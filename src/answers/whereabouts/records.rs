//! The JSON and CSV output of `where`, which has one record for every group of rows.

use linger_queries::{Group, ResultSet, Summary, Value};

use super::Whereabouts;
use crate::answers::releases;
use crate::failure::Result;
use linger_queries::wording::{number, ranges};

const COLUMNS: &[&str] = &[
    "run",
    "snapshot",
    "secret",
    "place",
    "owner",
    "process",
    "pid",
    "path",
    "region",
    "state",
    "form",
    "encoding",
    "readable",
    "tracked",
    "caller",
    "rows",
    "whole_copies",
    "bytes",
    "secret_bytes",
    "total_bytes",
    "positions",
    "id",
    "writer",
    "content",
    "recoverable",
    "material",
    "twins",
    "holds",
    "made_from",
    "used_as",
    "first_used_by",
    "born_in",
    "agent_pipe",
];

impl Whereabouts<'_> {
    pub(super) fn records(&self) -> Result<ResultSet> {
        let mut rows = Vec::new();
        for summary in &self.summaries {
            for group in &summary.groups {
                rows.push(self.record(summary, group)?);
            }
        }
        Ok(ResultSet::new(COLUMNS, rows))
    }

    pub(super) fn release_records(&self) -> ResultSet {
        let groups = self.summaries.iter().flat_map(|it| self.releases_of(it));
        let counted = groups.map(|it| (&it.example, vec![number(it.count), number(it.uncleared)]));
        releases::records(&["times", "uncleared"], counted)
    }

    fn record(&self, summary: &Summary, group: &Group) -> Result<Vec<Value>> {
        let (key, origin) = (group.key.clone(), summary.origin.as_ref());
        Ok(vec![
            self.run.name.clone().into(),
            self.snapshot.clone().into(),
            summary.secret.clone().into(),
            key.holder.place.name().to_owned().into(),
            key.holder.owner.map(|it| it.name().to_owned()).into(),
            key.holder.process.into(),
            key.holder.pid.into(),
            key.holder.path.into(),
            key.holder.region.map(|it| it.to_string()).into(),
            key.state.map(|it| it.name().to_owned()).into(),
            key.form.name().to_owned().into(),
            key.encoding.into(),
            key.readable.into(),
            key.tracked.into(),
            key.caller.into(),
            number(group.rows),
            number(group.whole_copies),
            number(group.bytes),
            number(group.positions.len() as u64),
            number(summary.total_bytes as u64),
            ranges(&group.positions).into(),
            group.example_id.into(),
            group.writer.clone().into(),
            self.content(group)?.into(),
            key.recoverable.into(),
            key.material.into(),
            key.twins.map(|it| it.name().to_owned()).into(),
            group.description.clone().into(),
            origin.map(|it| it.made_from.clone()).into(),
            origin.map(|it| it.used_as.clone()).into(),
            origin.map(|it| it.first_used_by.clone()).into(),
            origin.and_then(|it| it.born_in.clone()).into(),
            key.agent_pipe.into(),
        ])
    }
}
