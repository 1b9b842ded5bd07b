//! The rows that failed a program's checks, as a compiler's diagnostics.

mod cures;
mod sources;

use std::collections::BTreeSet;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use linger_queries::words::ranges;
use linger_queries::{Masks, Run, Store, StoredFrame, StoredRow, Verdict};

use crate::failure::Result;
use crate::output::{count, escape_controls, wrap};
pub use sources::Sources;

const LEAKS_SHOWN: usize = 10;
const FRAMES_SHOWN: usize = 10;
const SNAPSHOTS_SHOWN: usize = 3;
/// Past this many rows, the rest are only counted.
const ROWS_READ: usize = 20_000;
const NOTE_WIDTH: usize = 88;
const KERNEL: &str = "vmlinux";
/// What calls `main`.
const RUNTIME: [&str; 3] = [
    "__libc_start_",
    "__rust_begin_short_backtrace",
    "runtime.main",
];

/// Rows that the same calls wrote, and freed, in the same kind of place.
struct Leak {
    /// The first is the one that gives most away.
    rows: Vec<StoredRow>,
    written: Vec<StoredFrame>,
    freed: Vec<StoredFrame>,
    writer_pid: Option<u32>,
    instruction: Option<String>,
}

pub fn leaks(store: &Store, run: &Run, masks: &Masks, sources: &Sources) -> Result<String> {
    let mut rows = Vec::new();
    for check in store
        .checks(run, masks)?
        .iter()
        .filter(|it| it.verdict == Verdict::Fail)
    {
        rows.extend(store.found_by(run, check, masks)?);
    }
    rows.sort_by_key(|row| std::cmp::Reverse(row.positions.len()));
    let (mut leaks, mut unshown) = (Vec::<Leak>::new(), rows.len().saturating_sub(ROWS_READ));
    for row in rows.into_iter().take(ROWS_READ) {
        let leak = Leak::of(store, row, masks)?;
        match leaks.iter().position(|known| known.is_like(&leak, sources)) {
            Some(known) => leaks[known].rows.extend(leak.rows),
            None if leaks.len() < LEAKS_SHOWN => leaks.push(leak),
            None => unshown += 1,
        }
    }
    let mut text = String::from_iter(leaks.iter().map(|leak| leak.render(sources) + "\n\n"));
    if unshown > 0 {
        let rest = count(unshown as u64, "more row");
        text += &format!("And {rest}; the view check_rows has them all.\n\n");
    }
    Ok(text)
}

impl Leak {
    fn of(store: &Store, row: StoredRow, masks: &Masks) -> Result<Self> {
        let (mut written, mut freed) = (Vec::new(), Vec::new());
        if let Some(flow) = row.flow_id {
            written = store.frames(flow, masks)?;
            if row.state.as_deref() != Some("live") {
                freed = store.freeing_frames(flow, masks)?;
            }
        }
        let flow = store.flows(row.flow_id.as_slice(), masks)?.pop();
        let (writer_pid, instruction) = flow
            .map(|it| (it.task_pid, it.instruction))
            .unwrap_or_default();
        let rows = vec![row];
        Ok(Self {
            rows,
            written,
            freed,
            writer_pid,
            instruction,
        })
    }

    fn row(&self) -> &StoredRow {
        &self.rows[0]
    }

    /// One call of `memcpy` writes with many instructions, and fills many registers.
    fn is_like(&self, other: &Self, sources: &Sources) -> bool {
        let key = |leak: &Self| {
            let line = |frames: &[StoredFrame]| sources.own_line(frames).map(str::to_owned);
            let row = leak.row();
            let author = line(&leak.written).or(row.caller.clone());
            (
                row.secret.clone(),
                row.holder.pid,
                leak.place(),
                author,
                line(&leak.freed),
                cures::by_writer(leak),
            )
        };
        key(self) == key(other)
    }

    fn is_given_back(&self) -> bool {
        self.row().holder.owner.as_deref() != Some("process") && !self.is_in_register()
    }

    fn is_in_register(&self) -> bool {
        let holder = &self.row().holder;
        holder.place == "register" || holder.region.as_deref() == Some("saved-registers")
    }

    fn has_detail(&self, text: &str) -> bool {
        self.row()
            .detail
            .as_ref()
            .is_some_and(|it| it.contains(text))
    }

    fn is_in_java_heap(&self) -> bool {
        let region = self.row().holder.region.as_deref().unwrap_or_default();
        matches!(region, "eden" | "survivor" | "old" | "java-heap") || region.starts_with("g1:")
    }

    fn place(&self) -> &'static str {
        let row = self.row();
        match (
            row.holder.region.as_deref().unwrap_or_default(),
            row.state.as_deref(),
        ) {
            _ if self.is_in_register() => "the registers",
            _ if self.is_given_back() => "a page that went back to the kernel",
            ("stack", _) if self.has_detail("arguments") => "the arguments",
            ("stack", _) if self.has_detail("environment") => "the environment",
            ("stack", Some("dead-stack")) => "a dead part of the stack",
            ("stack", _) => "the stack",
            (_, Some("freed" | "reused")) if self.is_in_java_heap() => {
                "a part of the Java heap that was collected"
            }
            _ if self.is_in_java_heap() => "the Java heap",
            ("native", _) => "the JVM's native memory",
            ("heap", Some("freed")) => "a freed block of the heap",
            ("heap", Some("reused")) => "a block of the heap that was freed and allocated again",
            ("heap", _) => "the heap",
            // Linux names a shared anonymous mapping so.
            ("data", _) if row.holder.path.as_deref() == Some("/dev/zero") => "shared memory",
            ("data", _) => "static data or a mapped file",
            ("swap" | "swap-cache", _) => "swapped-out memory",
            _ => "mapped memory",
        }
    }

    fn title(&self) -> String {
        let row = self.row();
        let positions = BTreeSet::from_iter(self.rows.iter().flat_map(|it| &it.positions).copied());
        let what = match positions.len() {
            _ if !row.readable => format!("data {} from `{}` is", row.form, row.secret),
            1 => format!("byte {} of `{}` is", ranges(&positions), row.secret),
            _ => format!("bytes {} of `{}` are", ranges(&positions), row.secret),
        };
        let spelling = row.encoding.as_ref().map(|it| format!(", as {it},"));
        format!(
            "{what} left{} in {}",
            spelling.unwrap_or_default(),
            self.place()
        )
    }

    fn whereabouts(&self) -> String {
        let row = self.row();
        let mut snapshots = Vec::from_iter(self.rows.iter().map(|it| (it.id, &*it.snapshot)));
        snapshots.sort_unstable();
        snapshots.dedup_by_key(|it| it.1);
        let mut names = Vec::from_iter(
            snapshots
                .iter()
                .take(SNAPSHOTS_SHOWN)
                .map(|it| format!("`{}`", it.1)),
        );
        names.extend((snapshots.len() > SNAPSHOTS_SHOWN).then(|| "later".to_owned()));
        let mut text = format!("at {}: {}", names.join(", "), row.holder.label());
        text.extend(
            row.vaddr
                .iter()
                .map(|it| format!(" at 0x{}", it.trim_start_matches('0'))),
        );
        text.extend(row.detail.iter().map(|it| format!("; {it}")));
        match self
            .rows
            .iter()
            .filter(|it| it.snapshot == row.snapshot)
            .count()
            - 1
        {
            0 => text,
            more => format!("{text}; and {}", count(more as u64, "more place")),
        }
    }

    fn render(&self, sources: &Sources) -> String {
        let mut group =
            Group::with_title(Level::ERROR.primary_title(escape_controls(&self.title())));
        let verb = if self.row().holder.place == "register" {
            "loaded"
        } else {
            "written"
        };
        let calls = [
            (&self.written, verb, AnnotationKind::Primary),
            (&self.freed, "freed", AnnotationKind::Context),
        ];
        for (frames, verb, kind) in calls {
            let Some((file, number)) = sources.own_line(frames).and_then(sources::file_and_line)
            else {
                continue;
            };
            let name = escape_controls(&sources::shortened(file));
            group = match sources.line(file, number) {
                Some(line) => {
                    let span = line.len() - line.trim_start().len()..line.len();
                    let mark = kind.span(span).label(format!("{verb} here"));
                    group.element(
                        Snippet::source(line)
                            .line_start(number)
                            .path(name)
                            .annotation(mark),
                    )
                }
                None => group.element(Origin::path(name).line(number)),
            };
        }
        let stacks = calls.iter().filter(|it| !it.0.is_empty());
        let stacks =
            stacks.map(|(frames, verb, _)| format!("{verb} by {}", stack(frames, sources)));
        let history = format!(
            "`linger why {}` shows each copy that led here",
            self.row().id
        );
        let notes = [self.whereabouts()]
            .into_iter()
            .chain(stacks)
            .chain([history]);
        let fitted = |text: &str| wrap("", text, NOTE_WIDTH).trim_end().to_owned();
        group = group.elements(notes.map(|note| Level::NOTE.message(fitted(&note))));
        group = group.element(Level::HELP.message(fitted(cures::of(self))));
        Renderer::plain().render(&[group])
    }
}

/// Without what says nothing to the program's authors: the kernel's frames, the C library's nameless
/// ones, what was inlined into other people's code, and all below `main`.
fn stack(frames: &[StoredFrame], sources: &Sources) -> String {
    let in_kernel = frames.iter().take_while(|it| it.object == KERNEL).count();
    let is_runtime = |frame: &&StoredFrame| RUNTIME.iter().any(|it| frame.function.contains(it));
    let is_telling = |frame: &&StoredFrame| {
        !frame.function.starts_with("libc.so.6+")
            && (!frame.inlined || sources.own_line(std::slice::from_ref(frame)).is_some())
    };
    let own = frames[in_kernel..]
        .iter()
        .take_while(|it| !is_runtime(it))
        .filter(is_telling);
    let mut names = Vec::from_iter((in_kernel > 0).then_some("the kernel"));
    names.extend(own.map(|it| &*it.function));
    if names.len() > FRAMES_SHOWN {
        names.splice(FRAMES_SHOWN.., ["..."]);
    }
    names.join(" < ")
}
