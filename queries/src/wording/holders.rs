//! Names the holders and writers of copies, and the routes that copies took.

use std::collections::HashSet;
use std::fmt;

use linger_records::{Form, Medium, Owner};

use crate::store::{Holder, Masked, StoredCallSite, StoredFlow, StoredRow, Unmatched};

const HOLDERS_SHOWN: usize = 16;

impl Holder {
    /// Names who holds the bytes, as in `perl[230]`, `kernel`, `free (perl[230])` and `NIC`.
    pub fn who(&self) -> String {
        let process = task_name(self.process.as_deref(), self.pid);
        let kind = match (self.place, self.owner) {
            (Medium::Ram, Some(Owner::Process) | None) if process.is_some() => "",
            (Medium::Ram, owner) => owner.unwrap_or(Owner::Unknown).name(),
            (Medium::Register, _) => "CPU",
            (Medium::Nic, _) => "NIC",
            (Medium::Vga, _) => "VGA",
            (place, _) => place.name(),
        };
        match (kind, process) {
            ("", Some(process)) => process,
            (kind, Some(process)) => format!("{kind} ({process})"),
            (kind, None) => kind.to_owned(),
        }
    }

    /// Names the region and the file, as in `heap` and `page-cache /etc/key`, if they are known.
    pub fn what(&self) -> String {
        let parts = [self.region.as_ref().map(Masked::text), self.path.as_deref()];
        Vec::from_iter(parts.into_iter().flatten()).join(" ")
    }

    pub fn label(&self) -> String {
        format!("{} {}", self.who(), self.what()).trim_end().into()
    }
}

/// Names a task, as in `perl[230]`.
pub fn task_name(name: Option<&str>, pid: Option<u32>) -> Option<String> {
    name.map(|name| match pid {
        Some(pid) => format!("{name}[{pid}]"),
        None => name.to_owned(),
    })
}

/// Names a row's encoding, as in `hex`, or its form if it has no encoding.
pub fn spelling(form: Form, encoding: Option<&str>) -> &str {
    encoding.unwrap_or(form.name())
}

/// This stands for the region of a row that is marked `agent_pipe`.
pub const AGENT_PIPE: &str = "agent's pipe";

impl StoredRow {
    /// Like [`Holder::label`], for where the row's `detail` is not shown.
    pub fn holder_label(&self) -> String {
        match self.agent_pipe {
            true => format!("{} {AGENT_PIPE}", self.holder.who()),
            false => self.holder.label(),
        }
    }

    /// Names the row's material or encoding, or its form if it has neither.
    pub fn spelling(&self) -> &str {
        spelling(
            self.form,
            self.material.as_deref().or(self.encoding.as_deref()),
        )
    }
}

impl fmt::Display for StoredCallSite {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let place = [self.source_line.as_deref(), self.module.as_deref()];
        let place = Vec::from_iter(place.into_iter().flatten()).join(", in ");
        write!(formatter, "{} ({place})", self.function)
    }
}

impl fmt::Display for Unmatched {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{} at {}, in {}",
            self.secret, self.snapshot, self.run
        )
    }
}

/// Names the function that wrote a copy and the one that asked for it, as in `memcpy under parse`.
pub fn author(writer: Option<&str>, caller: Option<&str>) -> String {
    match (writer, caller) {
        (Some(writer), Some(caller)) if writer != caller => format!("{writer} under {caller}"),
        _ => writer.unwrap_or_default().to_owned(),
    }
}

/// Lists the holders that a chain of copies passed through, as in `NIC > kernel socket > perl[230] heap`.
/// A long route names each holder only the first time, but always ends with the final holder.
/// Stacks and registers are skipped unless `with_scratch` is set.
pub fn route(chain: &[&StoredFlow], with_scratch: bool) -> String {
    let is_named = |flow: &&&StoredFlow| with_scratch || !flow.holder.is_scratch();
    let named = chain.iter().filter(is_named).chain(chain.last());
    let mut labels = Vec::from_iter(named.map(|flow| flow.holder.label()));
    labels.dedup();
    if labels.len() > HOLDERS_SHOWN || with_scratch {
        let (last, mut seen) = (labels.pop(), HashSet::new());
        labels.retain(|label| seen.insert(label.clone()));
        labels.extend(last);
        labels.dedup();
    }
    if labels.len() > HOLDERS_SHOWN {
        let middle = HOLDERS_SHOWN / 2..labels.len() - HOLDERS_SHOWN / 2;
        labels.splice(middle, ["…".to_owned()]);
    }
    labels.join(" > ")
}
