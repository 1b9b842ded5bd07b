//! Prints a leak in the style of a compiler's diagnostic, with the lines that wrote and freed it.

use std::collections::BTreeSet;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use linger_queries::StoredFrame;
use linger_queries::wording::{
    first_few, instant, key_cure, ranges, short_stack, starts_program, twin_finding,
};
use linger_records::{Language, Medium, ReleaseKind};

use super::cures;
use super::leak::{KERNEL, Leak};
use super::sources::{self, Sources};
use crate::output::{count, escape_controls, wrap};

const FRAMES_SHOWN: usize = 10;
const INTERPRETERS_FRAMES_SHOWN: usize = 2;
const SNAPSHOTS_SHOWN: usize = 3;
const DESCRIPTIONS_SHOWN: usize = 3;
const NOTE_WIDTH: usize = 88;

impl Leak {
    fn title(&self) -> String {
        let row = self.row();
        let place = match self.release.as_ref().map(|it| it.kind) {
            None => self.location().words().to_owned(),
            Some(ReleaseKind::Free) => "a block when it is freed".to_owned(),
            Some(kind) => format!("memory when `{}` gives it back", kind.name()),
        };
        if row.is_of_key() {
            return self.title_for_key(&place);
        }
        let positions = BTreeSet::from_iter(self.rows.iter().flat_map(|it| &it.positions).copied());
        let secret = row.named_secret();
        let what = match positions.len() {
            _ if row.only_differs() => format!("data that depends on `{secret}` is"),
            _ if !row.readable => format!("data {} from `{secret}` is", row.form.name()),
            1 => format!("byte {} of `{secret}` is", ranges(&positions)),
            _ => format!("bytes {} of `{secret}` are", ranges(&positions)),
        };
        let spelling = row.encoding.as_ref().filter(|_| !row.only_differs());
        let spelling = spelling.map(|it| format!(", as {it},")).unwrap_or_default();
        let described = self.rows.iter().filter(|it| it.recoverable);
        let descriptions = described.filter_map(|it| it.description.as_ref());
        match &*first_few(descriptions, DESCRIPTIONS_SHOWN) {
            "" => format!("{what} left{spelling} in {place}"),
            words => format!("{what} left{spelling} in {place}: {words}"),
        }
    }

    /// Says when the first row was released, or which snapshots saw the rows.
    fn moment(&self) -> String {
        if let Some(release) = &self.release {
            return instant(release.guest_ns);
        }
        let mut snapshots = Vec::from_iter(self.rows.iter().map(|it| (it.id, &*it.snapshot)));
        snapshots.sort_unstable();
        snapshots.dedup_by_key(|it| it.1);
        let shown = snapshots.iter().take(SNAPSHOTS_SHOWN);
        let mut names = Vec::from_iter(shown.map(|it| format!("`{}`", it.1)));
        names.extend((snapshots.len() > SNAPSHOTS_SHOWN).then(|| "later".to_owned()));
        names.join(", ")
    }

    /// Says what became of the bytes, what twins showed, and where their history can be found.
    fn closing_notes(&self) -> impl Iterator<Item = String> {
        let row = self.row();
        let fate = (self.release.as_ref()).map(|it| format!("the bytes were {}", it.fate()));
        let twins = row.twins.filter(|_| !row.recoverable);
        let history = match (row.flow_id, &self.release) {
            (Some(flow), Some(_)) => {
                format!("`linger why --flow {flow}` shows each copy that led here")
            }
            (Some(_), None) => format!("`linger why {}` shows each copy that led here", row.id),
            (None, _) if row.only_differs() => {
                "taint did not reach these bytes, so their writer is not known".to_owned()
            }
            (None, _) => {
                "only the search for the value found this copy, so its writer is not known"
                    .to_owned()
            }
        };
        let debug = match self.release {
            Some(_) => Some(format!(
                "`linger debug --release {}` opens gdb at the release",
                row.id
            )),
            None => {
                (row.flow_id).map(|_| format!("`linger debug {}` opens gdb at the write", row.id))
            }
        };
        let twins = twins.map(|it| twin_finding(it).to_owned());
        fate.into_iter().chain(twins).chain([history]).chain(debug)
    }

    fn whereabouts(&self) -> String {
        let row = self.row();
        let mut text = format!("at {}: {}", self.moment(), row.holder.label());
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
            more if self.release.is_some() => {
                format!("{text}; and {}", count(more as u64, "more release"))
            }
            more => format!("{text}; and {}", count(more as u64, "more place")),
        }
    }

    pub fn render(&self, level: Level, sources: &Sources) -> String {
        let mut group = Group::with_title(level.primary_title(escape_controls(&self.title())));
        let verb = if self.row().holder.place == Medium::Register {
            "loaded"
        } else {
            "written"
        };
        let mut calls = [(&self.written, verb), (&self.freed, "freed")];
        if self.release.is_some() {
            calls.reverse();
        }
        let kinds = [AnnotationKind::Primary, AnnotationKind::Context];
        for ((frames, verb), kind) in calls.into_iter().zip(kinds) {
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
        let stacks = stacks.map(|(frames, verb)| format!("{verb} by {}", stack(frames, sources)));
        let notes = [self.whereabouts()]
            .into_iter()
            .chain(stacks)
            .chain(self.notes_on_key())
            .chain(self.closing_notes());
        let fitted = |text: &str| wrap("", text, NOTE_WIDTH).trim_end().to_owned();
        group = group.elements(notes.map(|note| Level::NOTE.message(fitted(&note))));
        let for_key = key_cure(self.row(), &self.written);
        let cures = for_key
            .as_deref()
            .into_iter()
            .chain([cures::of(self).advice]);
        group = group.elements(cures.map(|cure| Level::HELP.message(fitted(cure))));
        Renderer::plain().render(&[group])
    }
}

/// Formats a call stack for the program's author. It omits the kernel's frames, the C library's
/// unnamed frames, inlined library functions, and the runtime's frames that lead up to `main`.
fn stack(frames: &[StoredFrame], sources: &Sources) -> String {
    let in_kernel = frames.iter().take_while(|it| it.object == KERNEL).count();
    let is_runtime = |frame: &&StoredFrame| starts_program(&frame.function);
    let is_informative = |frame: &&StoredFrame| {
        !frame.function.starts_with("libc.so.6+")
            && (!frame.inlined
                || Language::of_object(&frame.object).is_some()
                || sources.own_line(std::slice::from_ref(frame)).is_some())
    };
    let own = frames[in_kernel..]
        .iter()
        .take_while(|it| !is_runtime(it))
        .filter(is_informative);
    let mut names = Vec::from_iter((in_kernel > 0).then_some("the kernel"));
    let own = Vec::from_iter(own);
    let is_in_script = |it: &&&StoredFrame| Language::of_object(&it.object).is_some();
    // A script's author wants its functions, and only a hint of the interpreter's.
    if let Some(first) = own.iter().position(|it| is_in_script(&it)) {
        names.extend(
            own[..first.min(INTERPRETERS_FRAMES_SHOWN)]
                .iter()
                .map(|it| &*it.function),
        );
        names.extend((first > INTERPRETERS_FRAMES_SHOWN).then_some("..."));
        let mut script = own.iter().filter(is_in_script).map(|it| &*it.function);
        names.extend(script.by_ref().take(FRAMES_SHOWN));
        names.extend(script.next().map(|_| "..."));
        return names.join(" < ");
    }
    names.extend(own.iter().map(|it| &*it.function));
    short_stack(names, FRAMES_SHOWN)
}
