//! Prints a leak in the style of a compiler's diagnostic, with the lines that wrote and freed it.

use std::collections::BTreeSet;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use linger_queries::StoredFrame;
use linger_queries::wording::ranges;
use linger_records::Medium;

use super::cures;
use super::leak::Leak;
use super::sources::{self, Sources};
use crate::output::{count, escape_controls, wrap};

const FRAMES_SHOWN: usize = 10;
const SNAPSHOTS_SHOWN: usize = 3;
const NOTE_WIDTH: usize = 88;
const KERNEL: &str = "vmlinux";
/// The functions through which the C, Rust and Go runtimes call `main`.
const RUNTIME: [&str; 3] = [
    "__libc_start_",
    "__rust_begin_short_backtrace",
    "runtime.main",
];

impl Leak {
    fn title(&self) -> String {
        let row = self.row();
        let positions = BTreeSet::from_iter(self.rows.iter().flat_map(|it| &it.positions).copied());
        let what = match positions.len() {
            _ if !row.readable => format!("data {} from `{}` is", row.form.name(), row.secret),
            1 => format!("byte {} of `{}` is", ranges(&positions), row.secret),
            _ => format!("bytes {} of `{}` are", ranges(&positions), row.secret),
        };
        let spelling = row.encoding.as_ref().map(|it| format!(", as {it},"));
        format!(
            "{what} left{} in {}",
            spelling.unwrap_or_default(),
            self.location().words()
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

    pub fn render(&self, sources: &Sources) -> String {
        let mut group =
            Group::with_title(Level::ERROR.primary_title(escape_controls(&self.title())));
        let verb = if self.row().holder.place == Medium::Register {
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
        group = group.element(Level::HELP.message(fitted(cures::of(self).advice)));
        Renderer::plain().render(&[group])
    }
}

/// Formats a call stack for the program's author. It omits the kernel's frames, the C library's
/// unnamed frames, inlined library functions, and the runtime's frames that lead up to `main`.
fn stack(frames: &[StoredFrame], sources: &Sources) -> String {
    let in_kernel = frames.iter().take_while(|it| it.object == KERNEL).count();
    let is_runtime = |frame: &&StoredFrame| RUNTIME.iter().any(|it| frame.function.contains(it));
    let is_informative = |frame: &&StoredFrame| {
        !frame.function.starts_with("libc.so.6+")
            && (!frame.inlined || sources.own_line(std::slice::from_ref(frame)).is_some())
    };
    let own = frames[in_kernel..]
        .iter()
        .take_while(|it| !is_runtime(it))
        .filter(is_informative);
    let mut names = Vec::from_iter((in_kernel > 0).then_some("the kernel"));
    names.extend(own.map(|it| &*it.function));
    if names.len() > FRAMES_SHOWN {
        names.splice(FRAMES_SHOWN.., ["..."]);
    }
    names.join(" < ")
}
