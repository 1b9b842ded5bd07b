//! The `exec` step.

use std::collections::BTreeSet;
use std::io;
use std::path::{Component, Path, PathBuf};

use crate::checks::{self, Check, Expectation};
use crate::error::Parsed;
use crate::fields::{Field, Table};
use crate::folder::{Folder, GuestFile};
use crate::guest::{self, Guest};
use crate::launch::{FindHostProgram, Launch, Libc, WORKING_FOLDER};
use crate::script::{Exec, Secret, Text, Typing};
use crate::steps::{nonempty_text, snapshot_name};
use crate::template::Expander;
use crate::{limits, secrets};

pub(crate) const KEYS: &[&str] = &[
    "stdin",
    "tty",
    "prompt",
    "env",
    "file",
    "copy",
    "package",
    "host_libc",
    "watch",
    "at",
    "check",
    "forms",
    "where",
    "allow",
    "may_be_empty",
    "prefix",
    "status",
    "expect",
];
const TYPING_KEYS: &[&str] = &["prompt", "text"];

const ENVIRONMENT: [(&str, &str); 6] = [
    (
        "PATH",
        "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    ),
    ("HOME", "/root"),
    ("USER", "root"),
    ("LOGNAME", "root"),
    ("LANG", "C.UTF-8"),
    ("TERM", "dumb"),
];

/// The parts of a scenario that an `exec` step adds to.
pub(crate) struct Needs<'a> {
    pub folder: &'a Folder,
    pub find_host_program: Option<FindHostProgram>,
    pub guest: Guest,
    pub on_disk: Vec<(String, Text)>,
    pub watched: Vec<Secret>,
    pub checks: Vec<Check>,
}

/// Where `HOST[:GUEST]` comes from and goes to. A relative path in the guest starts at the
/// program's working folder.
pub fn copy_ends(text: &str) -> (&Path, PathBuf) {
    let (host, guest) = text.rsplit_once(':').unwrap_or((text, text));
    let mut guest = Path::new(guest);
    if host == text && guest.components().any(|it| it == Component::ParentDir) {
        guest = guest.file_name().unwrap_or_default().as_ref();
    }
    (
        host.as_ref(),
        Path::new(WORKING_FOLDER).join(guest).components().collect(),
    )
}

fn clean(text: impl Into<Vec<u8>>) -> Text {
    Text {
        bytes: text.into(),
        marks: Vec::new(),
    }
}

pub(crate) fn read(
    table: &Table,
    field: Field,
    expander: &mut Expander,
    needs: &mut Needs,
) -> Parsed<Exec> {
    let words = field.list(Ok)?;
    let Some((&program, arguments)) = words.split_first() else {
        return Err(field.bad_value("`exec` needs a program"));
    };
    let libc = match table.optional("host_libc", Field::boolean)? {
        Some(true) => Libc::Host,
        _ => Libc::PreferGuest,
    };
    let launch = needs.add_program(program, libc)?;
    let mut exec = Exec {
        program: launch.command[0].clone(),
        arguments: launch.command[1..].iter().map(|it| clean(&**it)).collect(),
        environment: environment(table, launch.library_path, expander)?,
        stdin: table.optional("stdin", |field| expander.text(field))?,
        typing: typing(table, expander)?,
        status: (table.optional("status", |field| field.integer(0..=255))?).unwrap_or(0),
        host_code: launch.files.into_iter().map(|(_, guest)| guest).collect(),
        ..Exec::default()
    };
    for &argument in arguments {
        exec.arguments.push(without_nul(argument, expander)?);
    }
    check_size(&exec, field)?;

    let files_before = needs.on_disk.len();
    needs.add_inputs(table, expander)?;
    let files = needs.on_disk[files_before..].iter().map(|(_, text)| text);
    let typed = exec.typing.iter().map(|typing| &typing.text);
    let inputs = (exec.arguments.iter().chain(&exec.environment))
        .chain(&exec.stdin)
        .chain(typed)
        .chain(files);
    let sent = BTreeSet::from_iter(inputs.flat_map(|text| &text.marks).map(|mark| mark.secret));
    exec.secrets = match sent.is_empty() {
        true => (0..expander.secrets.len()).collect(),
        false => sent.into_iter().collect(),
    };
    needs.add_checks(table, &mut exec)?;
    Ok(exec)
}

fn without_nul(field: Field, expander: &mut Expander) -> Parsed<Text> {
    let text = expander.text(field)?;
    match text.bytes.contains(&0) {
        true => Err(field
            .bad_value("an argument or a variable cannot hold a NUL byte")
            .help("pass such data on standard input or in a file, or spell it with `|hex`")),
        false => Ok(text),
    }
}

fn check_size(exec: &Exec, field: Field) -> Parsed<()> {
    let strings = || exec.arguments.iter().chain(&exec.environment);
    let bytes = strings().map(|it| it.bytes.len() + 1).sum::<usize>() + exec.program.len() + 1;
    let (most_bytes, most) = (limits::COMMAND_BYTES, limits::EXEC_STRINGS);
    match bytes > most_bytes || strings().count() > most {
        true => Err(field
            .bad_value(format!("a program takes at most {most} arguments and variables, of {most_bytes} bytes in all"))
            .help("pass large data on standard input or in a file")),
        false => Ok(()),
    }
}

fn entries<'a>(table: &Table<'a>, key: &str) -> Parsed<Vec<Field<'a>>> {
    let fields = table.optional(key, |field| Ok(field.table()?.fields().collect()));
    Ok(fields?.unwrap_or_default())
}

fn items<'a>(table: &Table<'a>, key: &str) -> Parsed<Vec<Field<'a>>> {
    Ok((table.optional(key, |field| field.one_or_list(Ok))?).unwrap_or_default())
}

fn environment(
    table: &Table,
    library_path: Option<String>,
    expander: &mut Expander,
) -> Parsed<Vec<Text>> {
    const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
    let mut variables = Vec::from_iter(ENVIRONMENT.map(|(name, value)| (name, clean(value))));
    variables.extend(library_path.iter().map(|it| (LIBRARY_PATH, clean(&**it))));
    for field in entries(table, "env")? {
        if field.key.is_empty() || field.key.contains(['=', '\0']) {
            return Err(field.bad_key(format!("`{}` cannot name a variable", field.key)));
        }
        let mut value = without_nul(field, expander)?;
        if let (LIBRARY_PATH, Some(own)) = (field.key, &library_path) {
            value.bytes.extend(format!(":{own}").bytes());
        }
        variables.retain(|(name, _)| *name != field.key);
        variables.push((field.key, value));
    }
    let joined = variables.into_iter().map(|(name, mut value)| {
        value
            .marks
            .iter_mut()
            .for_each(|it| it.at += name.len() + 1);
        value.bytes.splice(..0, format!("{name}=").bytes());
        value
    });
    Ok(joined.collect())
}

fn typing(table: &Table, expander: &mut Expander) -> Parsed<Vec<Typing>> {
    let (mut prompt, mut all) = (table.get("prompt"), Vec::new());
    for mut item in items(table, "tty")? {
        if item.is_table() {
            let table = item.table()?;
            table.allow_only(TYPING_KEYS)?;
            item = table.required("text", r#"text = "{{password}}\n""#)?;
            prompt = table.get("prompt").or(prompt);
        }
        let text = nonempty_text(item, expander)?;
        if text.bytes.len() > limits::TYPED_BYTES {
            let limit = limits::TYPED_BYTES;
            return Err(item.bad_value(format!("a terminal takes at most {limit} bytes at once")));
        }
        let prompt = (prompt.take().map(|it| nonempty_text(it, expander))).transpose()?;
        let prompt = prompt.map(|it| it.bytes);
        all.push(Typing { prompt, text });
    }
    match prompt {
        Some(prompt) => Err(prompt.bad_key("a `prompt` needs a `tty` to answer it")),
        None => Ok(all),
    }
}

fn check_in_guest(field: Field, path: &Path) -> Parsed<()> {
    let is_bad = path.components().any(|it| it == Component::ParentDir)
        || path.as_os_str().as_encoded_bytes().contains(&0);
    match is_bad {
        true => Err(field.bad_value(format!(
            "{} is no path in the guest: it may hold no `..`",
            path.display()
        ))),
        false => Ok(()),
    }
}

impl Needs<'_> {
    /// A path is the host's, and a bare name the guest's.
    fn add_program(&mut self, field: Field, libc: Libc) -> Parsed<Launch> {
        let name = field.nonblank_string()?;
        let blame =
            |path: &Path, cause| field.bad_value(format!("cannot run {}: {cause}", path.display()));
        let on_host = self.folder.locate(name);
        let launch = match (name.contains('/'), self.find_host_program) {
            (false, _) => Ok(Launch::of_guest_program(name)),
            (true, Some(find)) => find(&on_host, libc),
            (true, None) => Err(io::Error::other(
                "the scenario was loaded without `Options::find_host_program`",
            )),
        };
        let launch = launch.map_err(|cause| blame(&on_host, cause))?;
        self.guest
            .packages
            .extend(launch.package.map(str::to_owned));
        for (host, guest) in &launch.files {
            let contents = Folder::OnDisk(PathBuf::new()).read(host, limits::GUEST_FILE_BYTES);
            let contents = contents.map_err(|cause| blame(host, cause))?;
            check_in_guest(field, guest.as_ref())?;
            self.add_files(field, vec![GuestFile::new(guest.as_ref(), true, contents)])?;
        }
        Ok(launch)
    }

    fn add_files(&mut self, field: Field, files: Vec<GuestFile>) -> Parsed<()> {
        let all = &mut self.guest.files;
        all.extend(files);
        all.sort_by(|a, b| a.path.cmp(&b.path));
        all.dedup_by(|later, kept| {
            let is_same = (&later.path, &later.contents) == (&kept.path, &kept.contents);
            kept.mode |= if is_same { later.mode } else { 0 };
            is_same
        });
        if let Some(pair) = all.windows(2).find(|pair| pair[0].path == pair[1].path) {
            let path = pair[0].path.display();
            return Err(
                field.bad_value(format!("two different files would be {path} in the guest"))
            );
        }
        let (most, most_bytes) = (limits::GUEST_FILES, limits::GUEST_FILE_BYTES);
        if all.len() > most || all.iter().map(|it| it.contents.len()).sum::<usize>() > most_bytes {
            let limit = format!("{most} files or {} MiB", most_bytes >> 20);
            return Err(field.bad_value(format!(
                "the guest would get more than the limit of {limit}"
            )));
        }
        Ok(())
    }

    fn add_inputs(&mut self, table: &Table, expander: &mut Expander) -> Parsed<()> {
        for field in items(table, "package")? {
            self.guest.packages.push(guest::package(field)?);
        }
        for field in items(table, "copy")? {
            let (host, guest) = copy_ends(field.nonblank_string()?);
            check_in_guest(field, &guest)?;
            let files = self.folder.copy(host, &guest).map_err(|cause| {
                let host = self.folder.locate(host);
                field.bad_value(format!("cannot copy {}: {cause}", host.display()))
            })?;
            self.add_files(field, files)?;
        }
        for field in entries(table, "file")? {
            let path = Path::new(WORKING_FOLDER).join(field.key);
            check_in_guest(field, &path)?;
            if field.key.is_empty() || field.key.ends_with('/') {
                return Err(field.bad_key(format!("`{}` does not name a file", field.key)));
            }
            if self
                .on_disk
                .iter()
                .any(|(other, _)| Path::new(other) == path)
            {
                return Err(field.bad_key(format!("{} is given twice", path.display())));
            }
            (self.on_disk).push((path.to_string_lossy().into_owned(), expander.text(field)?));
        }
        for field in entries(table, "watch")? {
            let mut known = expander.secrets.iter().chain(&self.watched);
            if expander.secrets.len() + self.watched.len() == limits::SECRETS {
                return Err(field.bad_key(format!(
                    "a scenario has at most {} secrets",
                    limits::SECRETS
                )));
            } else if known.any(|it| it.name == field.key) {
                return Err(field.bad_key(format!("another secret is named `{}`", field.key)));
            }
            (self.watched).push(secrets::to_watch(field, secrets::from_hex(field)?)?);
        }
        Ok(())
    }

    fn add_checks(&mut self, table: &Table, exec: &mut Exec) -> Parsed<()> {
        let prefix = table.optional("prefix", |field| snapshot_name(field, ""))?;
        let prefix = prefix.unwrap_or_default();
        exec.exit_snapshot = format!("{prefix}exit");
        exec.child_snapshot = format!("{prefix}child-exit");
        exec.after_snapshot = format!("{prefix}after");
        for field in items(table, "at")? {
            (exec.returns).push((field.string()?.to_owned(), snapshot_name(field, &prefix)?));
        }

        let names = exec.returns.iter().map(|(_, name)| name);
        let mut names = Vec::from_iter(
            names
                .chain([&exec.child_snapshot, &exec.exit_snapshot])
                .cloned(),
        );
        match table.get("check") {
            Some(field) if let Ok(is_on) = field.boolean() => names.retain(|_| is_on),
            Some(field) => {
                let more = field.one_or_list(|item| snapshot_name(item, ""))?;
                names.splice(
                    ..0,
                    Vec::from_iter(more.into_iter().filter(|it| !names.contains(it))),
                );
            }
            None => {}
        }
        for name in names {
            self.checks.push(Check {
                is_of_program: true,
                needs_snapshot: name != exec.child_snapshot,
                ..checks::with_terms(table, &name, Expectation::None)?
            });
        }
        Ok(())
    }
}
