//! Who holds a copy, in the words that every answer uses.

use rusqlite::Row;

use crate::masks::Masks;

/// The columns of these names in `residue` and `flows`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Holder {
    /// A row's `place`, or a flow's `medium`.
    pub place: String,
    pub owner: Option<String>,
    pub process: Option<String>,
    pub pid: Option<u32>,
    pub path: Option<String>,
    pub region: Option<String>,
}

impl Holder {
    pub(crate) fn of(row: &Row, place_column: &str, masks: &Masks) -> rusqlite::Result<Self> {
        Ok(Self {
            place: row.get(place_column)?,
            owner: row.get("owner")?,
            process: masks.get(row, "process")?,
            pid: row.get("pid")?,
            path: masks.get(row, "path")?,
            region: masks.get(row, "region")?,
        })
    }

    /// As in `perl[230]`, `kernel`, `free (perl[230])` and `NIC`.
    pub fn who(&self) -> String {
        let process = task_name(self.process.as_deref(), self.pid);
        let kind = match (&*self.place, self.owner.as_deref()) {
            ("ram", Some("process") | None) if process.is_some() => "",
            ("ram", Some("unknown") | None) => "unknown",
            ("ram", Some(owner)) => owner,
            ("register", _) => "CPU",
            ("nic", _) => "NIC",
            ("vga", _) => "VGA",
            (place, _) => place,
        };
        match (kind, process) {
            ("", Some(process)) => process,
            (kind, Some(process)) => format!("{kind} ({process})"),
            (kind, None) => kind.to_owned(),
        }
    }

    /// As in `heap` and `page-cache /etc/key`. Empty if nothing is known.
    pub fn what(&self) -> String {
        let parts = [self.region.as_deref(), self.path.as_deref()];
        Vec::from_iter(parts.into_iter().flatten()).join(" ")
    }

    pub fn label(&self) -> String {
        format!("{} {}", self.who(), self.what()).trim_end().into()
    }

    /// Whether bytes mostly just pass through here, as arguments and saved registers do.
    pub fn is_scratch(&self) -> bool {
        self.place == "register" || matches!(self.region.as_deref(), Some("stack" | "kernel-stack"))
    }
}

pub(crate) fn task_name(name: Option<&str>, pid: Option<u32>) -> Option<String> {
    name.map(|name| match pid {
        Some(pid) => format!("{name}[{pid}]"),
        None => name.to_owned(),
    })
}
