//! Reduces a call stack to the part that a rebuild, another seed or another C library leaves alone.

use std::rc::Rc;

use linger_records::{Frame, Language, ReleaseKind};

use super::short_hash;
use crate::store::Masks;
use crate::store::write::{freer_depth, is_copy_code, is_in_c_library, is_in_kernel};
use crate::wording::starts_program;

/// What called these functions was only interrupted, and had nothing to do with their work.
const INTERRUPT_ENTRIES: [&str; 4] = [
    "asm_common_interrupt",
    "asm_sysvec_",
    "handle_softirqs",
    "__do_softirq",
];
/// The user cannot change a file whose path has one of these.
const FOREIGN_SOURCES: [&str; 7] = [
    "/usr/include/",
    "/usr/lib/",
    "/usr/local/go/",
    "/rustc/",
    "/.cargo/registry/",
    "/.rustup/",
    "/linger.h",
];
/// In a longer path, a file's name stands for each series of its unnamed functions.
const STEPS_SHOWN: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    /// `is_of_process` tells whether the bytes went to a process's memory or registers.
    Writer {
        is_of_process: bool,
    },
    Freer(ReleaseKind),
}

pub struct CallPath {
    /// A hash of every step.
    pub key: String,
    /// The steps for people, innermost first, and with secrets masked.
    pub text: String,
    /// The innermost `FILE:LINE` that the user can change.
    pub source_line: Option<Rc<str>>,
}

impl PartialEq for CallPath {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

struct Step {
    key: String,
    text: String,
    /// The file's name, if the function has none.
    unnamed_in: Option<String>,
}

impl CallPath {
    pub fn of_device(name: &str) -> Self {
        Self {
            key: name.to_owned(),
            text: format!("the device {name}"),
            source_line: None,
        }
    }

    /// `program` is the name of the run's scenario.
    pub fn of(stack: &[Frame], role: Role, (program, masks): (&str, &Masks)) -> Self {
        let (stack, is_of_process) = match role {
            Role::Writer { is_of_process } => (stack, is_of_process),
            Role::Freer(kind) => (&stack[freer_depth(stack, kind)..], !kind.is_in_kernel()),
        };
        let frames = essential_frames(stack, is_of_process);
        let mut steps = Vec::<Step>::new();
        for (depth, frame) in frames.iter().enumerate() {
            let is_caller = (frames[..depth].iter()).any(|it| it.object == frame.object);
            steps.push(match is_of_process && is_in_kernel(frame) {
                true => Step::named("the kernel"),
                false => Step::of(frame, is_caller, (program, masks)),
            });
        }
        // This merges recursion, and a function with the part of it that the compiler has split off.
        steps.dedup_by(|a, b| a.key == b.key);
        let is_own = |it: &&&Frame| {
            let is_foreign = |file: &str| FOREIGN_SOURCES.iter().any(|it| file.contains(it));
            !(is_in_c_library(it) || is_of_process && is_in_kernel(it))
                && (it.source.as_ref()).is_some_and(|(file, line)| *line > 0 && !is_foreign(file))
        };
        let own = (frames.iter().find(|it| it.is_own_script_line())).or(frames.iter().find(is_own));
        let source = own.and_then(|it| it.source.clone());
        Self {
            key: short_hash(&Vec::from_iter(steps.iter().map(|it| &*it.key)).join("\0")),
            text: text_of(&steps),
            source_line: source.map(|(file, line)| format!("{}:{line}", masks.apply(file)).into()),
        }
    }
}

/// Of each visit to the C library this keeps only the function that was called, and so it does with the
/// kernel if that worked for a process. It drops copy routines, which a compiler may inline or not, and
/// the code that starts a program or a thread.
fn essential_frames(stack: &[Frame], is_of_process: bool) -> Vec<&Frame> {
    let is_last = |it: &Frame| {
        let is_entry = |name: &&str| it.function.starts_with(name);
        is_in_kernel(it) && !is_of_process && INTERRUPT_ENTRIES.iter().any(is_entry)
    };
    let is_main = |it: &Frame| it.shape.is_some_and(|it| it.is_main);
    let end = (stack.iter().position(is_last)).or(stack.iter().rposition(is_main));
    let stack = &stack[..end.map_or(stack.len(), |it| it + 1)];
    let start_up = stack.iter().position(|it| starts_program(&it.function));
    let stack = &stack[..start_up.filter(|&it| it > 0).unwrap_or(stack.len())];

    let is_one_visit = |a: &Frame, b: &Frame| {
        is_in_c_library(a) && is_in_c_library(b)
            || is_of_process && is_in_kernel(a) && is_in_kernel(b)
    };
    let mut frames = Vec::from_iter(stack.chunk_by(is_one_visit).filter_map(<[Frame]>::last));
    if frames.len() > 1 {
        frames.pop_if(|it| is_in_c_library(it));
    }
    let first = frames.iter().position(|it| !only_copies(it));
    frames.split_off(first.unwrap_or(frames.len().saturating_sub(1)))
}

/// A program's own `get_user_password` or `memcpy_key` only looks like a variant of a copy routine.
fn only_copies(frame: &Frame) -> bool {
    let name = &frame.function;
    let may_be_own = !is_in_c_library(frame)
        && !is_in_kernel(frame)
        && name.contains('_')
        && !name.starts_with('_')
        && !name.contains("::");
    is_copy_code(frame) && !may_be_own
}

impl Step {
    fn named(name: &str) -> Self {
        Self {
            key: name.to_owned(),
            text: name.to_owned(),
            unnamed_in: None,
        }
    }

    /// `is_caller` tells whether the frame has called another function of the same file.
    fn of(frame: &Frame, is_caller: bool, (program, masks): (&str, &Masks)) -> Self {
        let file_name = |path: &str| {
            let masked = masks.apply(path.to_owned());
            masked.rsplit('/').next().unwrap_or_default().to_owned()
        };
        let function = masks.apply(frame.function.clone());
        // Scripts have the same names, such as `<module>`, in many files.
        if Language::of_object(&frame.object).is_some() {
            let files = frame.source.iter().map(|it| &*it.0);
            let other = files.filter(|it| it.rsplit('/').next() != Some(program));
            let file = String::from_iter(other.map(|it| format!(" ({})", file_name(it))));
            return Self {
                key: format!("{}{file}", frame.function),
                ..Self::named(&(function + &file))
            };
        }
        let file = file_name(&frame.object);
        match frame.shape {
            _ if !frame.function.contains("+0x") => Self {
                key: frame.function.clone(),
                ..Self::named(&function)
            },
            _ if is_in_c_library(frame) => Self::named("the C library"),
            // Generated code is at another address in each run.
            _ if frame.object.starts_with('[') => Self::named(&frame.object),
            Some(shape) if shape.is_main && is_caller => Self::named("main"),
            Some(shape) => {
                // The place of a call stands in for the names of the functions that were inlined there.
                let place = if is_caller { shape.offset } else { 0 };
                let key = short_hash(&format!("{:x}+{place:x}", shape.function));
                Self {
                    text: format!("{file}#{}", &key[..6]),
                    unnamed_in: Some(file),
                    key,
                }
            }
            None => Self {
                key: function.clone(),
                text: function,
                unnamed_in: Some(file),
            },
        }
    }
}

fn text_of(steps: &[Step]) -> String {
    let is_long = steps.len() > STEPS_SHOWN;
    let series =
        steps.chunk_by(|a, b| is_long && a.unnamed_in.is_some() && a.unnamed_in == b.unnamed_in);
    let texts = series.map(|series| match (&series[0].unnamed_in, series.len()) {
        (Some(file), count @ 2..) => format!("{count} functions of {file}"),
        _ => series[0].text.clone(),
    });
    Vec::from_iter(texts).join(" < ")
}

#[cfg(test)]
mod tests {
    use linger_records::Shape;

    use super::*;

    const TO_PROCESS: Role = Role::Writer {
        is_of_process: true,
    };

    /// `k:` marks the kernel and `c:` the C library. `+N.M` is at offset M in the unnamed function N,
    /// and function 1 is `main`.
    fn path(stack: &str, role: Role) -> CallPath {
        let frame = |text: &str| {
            let (object, function) = match text.split_once(':') {
                Some(("k", function)) => ("vmlinux", function),
                Some((_, function)) => ("/usr/lib/libc.so.6", function),
                None => ("/root/vault", text),
            };
            let numbers = function.strip_prefix('+').and_then(|it| it.split_once('.'));
            Frame {
                function: function.replace('+', "vault+0x"),
                object: object.into(),
                shape: numbers.map(|(function, offset)| Shape {
                    function: function.parse().unwrap(),
                    offset: offset.parse().unwrap(),
                    is_main: function == "1",
                }),
                ..Frame::default()
            }
        };
        let stack = Vec::from_iter(stack.split(' ').map(frame));
        CallPath::of(&stack, role, ("vault", &Masks::default()))
    }

    #[test]
    fn a_path_keeps_what_the_programs_author_wrote() {
        let to_kernel = Role::Writer {
            is_of_process: false,
        };
        for (role, stack, expected) in [
            (
                TO_PROCESS,
                "c:memcpy c:strdup parse main c:+7 c:__libc_start_main _start",
                "parse < main",
            ),
            (
                TO_PROCESS,
                "c:memcpy c:+3 c:fgets load work c:+4 c:+5",
                "fgets < load < work",
            ),
            (
                TO_PROCESS,
                "k:rep_movs k:pipe_read c:+2 c:read main",
                "the kernel < read < main",
            ),
            (
                TO_PROCESS,
                "order c:+3 c:qsort walk walk walk main",
                "order < qsort < walk < main",
            ),
            (TO_PROCESS, "c:memcpy", "memcpy"),
            (
                to_kernel,
                "k:rep_movs k:pipe_write c:write main",
                "pipe_write < write < main",
            ),
            (
                to_kernel,
                "k:receive k:asm_common_interrupt k:idle",
                "receive < asm_common_interrupt",
            ),
            (
                Role::Freer(ReleaseKind::Free),
                "c:free logout main",
                "logout < main",
            ),
        ] {
            assert_eq!(path(stack, role).text, expected);
        }
    }

    #[test]
    fn unnamed_functions_go_by_their_shapes_and_by_where_they_call() {
        for (one, other, is_same) in [
            // Another store of the same function, and an edit to `main`.
            ("+5.10 +6.4 +1.20", "+5.14 +6.4 +1.90", true),
            ("+5.10 +6.4 +1.20", "+5.10 +7.4 +1.20", false),
            ("+5.10 +6.4 +1.20", "+5.10 +6.9 +1.20", false),
            ("+5.10 +1.20 +8.1 +9.1", "+5.10 +1.20 +3.1", true),
            // If `main` itself makes the copy, its name says nothing about the code that did.
            ("c:memcpy +1.20", "c:memcpy main", false),
        ] {
            let paths = [one, other].map(|it| path(it, TO_PROCESS));
            assert_eq!(paths[0] == paths[1], is_same, "{one} and {other}");
        }
    }
}
