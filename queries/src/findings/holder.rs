//! Names the kind of place that holds a row, without what changes from build to build or seed to seed.

use linger_records::{Flow, Frame, Holder, Owner, Place, Region, Row, State};

use crate::store::Masks;
use crate::store::write::is_in_kernel;

/// Linux cuts a process's name to this length.
const PROCESS_NAME_BYTES: usize = 15;
/// Files in these folders tend to have random names.
const TEMPORARY_FOLDERS: [&str; 2] = ["/tmp/", "/var/tmp/"];

pub struct Whereabouts<'a> {
    row: &'a Row,
    /// For memory that was freed, this is who held it at the write. Who gets it next is chance.
    holder: &'a Holder,
    is_freed: bool,
    has_writer: bool,
}

impl<'a> Whereabouts<'a> {
    pub fn of(row: &'a Row, flow: Option<&'a Flow>, is_release: bool) -> Self {
        let now = &row.holder;
        let is_freed = !is_release
            && (now.owner == Some(Owner::Free)
                || matches!(now.state, Some(State::Freed | State::Reused)));
        let is_known = |it: &&Holder| !matches!(it.owner, None | Some(Owner::Unknown));
        // A process's own freed block has not changed hands.
        let has_moved_on =
            is_freed && !(now.owner == Some(Owner::Process) && now.state == Some(State::Freed));
        let then = flow.map(|it| &it.holder).filter(is_known);
        Self {
            row,
            holder: then
                .filter(|it| has_moved_on && (it.owner, it.pid) != (now.owner, now.pid))
                .unwrap_or(now),
            is_freed,
            has_writer: flow.is_some(),
        }
    }

    pub fn is_in_registers(&self) -> bool {
        self.row.place == Place::Register || self.holder.region == Some(Region::SavedRegisters)
    }

    pub fn is_of_process(&self) -> bool {
        self.holder.owner == Some(Owner::Process)
            || self.row.holder.in_program
            || self.is_in_registers()
    }

    /// Whether this call, the first to free the bytes, came before the row was seen. While a process
    /// has the page, the kernel has not freed it.
    pub fn was_freed_by(&self, stack: &[Frame]) -> bool {
        self.is_in_returned_page() || self.is_freed && !stack.first().is_some_and(is_in_kernel)
    }

    /// Whether the bytes were freed, and their page is not with a process that had them.
    pub fn is_in_returned_page(&self) -> bool {
        let now = &self.row.holder;
        self.is_freed && !(now.owner == Some(Owner::Process) && now.pid == self.holder.pid)
    }

    /// As in `heap (freed)`, `kernel pipe` or `stack (dead) of sshd`. The name of `program` is left out.
    pub fn words(&self, program: &str, masks: &Masks) -> String {
        let mut words = match self.is_in_registers() {
            true => vec!["registers".to_owned()],
            false => self.memory(program, masks),
        };
        let state = match self.row.holder.state {
            _ if self.is_in_registers() => None,
            _ if self.is_freed => Some("freed"),
            Some(State::DeadStack) => Some("dead"),
            _ => None,
        };
        let remarks = Vec::from_iter(state.map(str::to_owned).into_iter().chain(self.sizes()));
        words.extend((!remarks.is_empty()).then(|| format!("({})", remarks.join(", "))));
        let short_name = &program.as_bytes()[..program.len().min(PROCESS_NAME_BYTES)];
        let other = (self.holder.process.as_ref())
            .filter(|it| self.is_of_process() && it.as_bytes() != short_name);
        words.extend(other.map(|it| format!("of {}", masks.apply(it.clone()))));
        words.join(" ")
    }

    fn memory(&self, program: &str, masks: &Masks) -> Vec<String> {
        let holder = self.holder;
        let owner = match (self.row.place, holder.owner) {
            (Place::Ram, Some(Owner::Process)) if holder.region.is_some() => None,
            (Place::Ram, owner) => Some(owner.unwrap_or(Owner::Unknown).name()),
            (place, _) => Some(place.name()),
        };
        let region = holder.region.as_ref().map(|region| match region {
            _ if let Some(strings) = holder.process_strings => strings.name().to_owned(),
            _ if region.is_in_java_heap() => Region::JavaHeap.name().to_owned(),
            Region::Slab(cache) if cache.name().starts_with("kmalloc") => "slab:kmalloc".to_owned(),
            _ => masks.apply(region.name().to_owned()),
        });
        let is_mapping = holder.region == Some(Region::Data);
        let path = holder.path.as_ref().and_then(|path| {
            let masked = masks.apply(path.clone());
            match TEMPORARY_FOLDERS.iter().find(|it| path.starts_with(**it)) {
                _ if is_mapping && path.rsplit('/').next() == Some(program) => None,
                // A library is copied to the guest with the path that it has on this host.
                _ if is_mapping && path.contains(".so") => {
                    masked.rsplit('/').next().map(str::to_owned)
                }
                Some(folder) => Some(format!("{folder}*")),
                None => Some(masked),
            }
        });
        [owner.map(str::to_owned), region, path]
            .into_iter()
            .flatten()
            .collect()
    }

    /// Bytes that have no writer have no call path, so their sizes must tell them apart.
    fn sizes(&self) -> impl Iterator<Item = String> {
        let remarks = self.row.holder.detail.iter().flat_map(|it| it.split("; "));
        let block = remarks.filter_map(|it| {
            it.split_once(" bytes at ")?
                .0
                .rsplit(' ')
                .next()?
                .parse::<u64>()
                .ok()
        });
        let own = (!self.row.is_recoverable()).then(|| format!("{} bytes long", self.row.length));
        let all = own.into_iter().chain(
            block
                .take(1)
                .map(|size| format!("in a block of {size} bytes")),
        );
        all.filter(|_| !self.has_writer)
    }
}
