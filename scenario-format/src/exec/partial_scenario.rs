//! What an `exec` step adds to the rest of its scenario: files, packages, watched values and checks.

use std::io;
use std::path::{Component, Path, PathBuf};

use super::{entries, items};
use crate::checks::{self, Check, Expectation, View};
use crate::error::{Parsed, suggest};
use crate::fields::{Field, Table};
use crate::folder::{Fidelity, Folder, GuestFile};
use crate::guest::{self, Guest};
use crate::launch::{FindHostProgram, Launch, Libc, Placement};
use crate::script::{Exec, Secret, Text};
use crate::steps::snapshot_name;
use crate::template::Expander;
use crate::{limits, secrets};

/// In `check`, this name stands for the program's releases.
const RELEASES: &str = "releases";

/// The parts of a scenario that `exec` steps add to while the steps are being read.
pub(crate) struct PartialScenario<'a> {
    pub folder: &'a Folder,
    pub find_host_program: Option<FindHostProgram>,
    pub guest: Guest,
    pub on_disk: Vec<(String, Text)>,
    pub watched: Vec<Secret>,
    pub checks: Vec<Check>,
    /// The values that `twin` keys have given.
    pub twins: Vec<Secret>,
    /// How the program of each step is started.
    pub launches: Vec<Launch>,
    /// This is set while the steps are read a second time, for the twin. It has the launches that
    /// the first reading found, so that the host's files are not read again.
    pub known_launches: Option<std::vec::IntoIter<Launch>>,
}

impl<'a> PartialScenario<'a> {
    pub fn new(
        folder: &'a Folder,
        find_host_program: Option<FindHostProgram>,
        guest: Guest,
    ) -> Self {
        Self {
            folder,
            find_host_program,
            guest,
            on_disk: Vec::new(),
            watched: Vec::new(),
            checks: Vec::new(),
            twins: Vec::new(),
            launches: Vec::new(),
            known_launches: None,
        }
    }
}

/// Splits `HOST[:GUEST]` into the path on the host and the path in the guest. A relative path in the
/// guest starts at the program's working folder.
pub fn copy_paths(text: &str) -> (&Path, &Path) {
    let (host, guest) = text.rsplit_once(':').unwrap_or((text, text));
    let mut guest = Path::new(guest);
    if host == text && guest.components().any(|it| it == Component::ParentDir) {
        guest = guest.file_name().unwrap_or_default().as_ref();
    }
    (host.as_ref(), guest)
}

fn check_in_guest(field: Field, path: &Path) -> Parsed<()> {
    let is_bad = path.components().any(|it| it == Component::ParentDir)
        || path.as_os_str().as_encoded_bytes().contains(&0);
    match is_bad {
        true => Err(field.bad_value(format!(
            "{} is not a valid path in the guest; write it with no `..` and no NUL byte",
            path.display()
        ))),
        false => Ok(()),
    }
}

impl PartialScenario<'_> {
    /// A name with a `/` is a file on the host. Any other name is a program on the guest's `PATH`.
    pub(super) fn add_program(&mut self, table: &Table, field: Field) -> Parsed<Launch> {
        if let Some(launch) = self.known_launches.as_mut().and_then(Iterator::next) {
            return Ok(launch);
        }
        let name = field.nonblank_string()?;
        let libc = match table.optional("host_libc", Field::boolean)? {
            Some(true) => Libc::Host,
            _ => Libc::PreferGuest,
        };
        let placement = match table.optional("with_folder", Field::boolean)? {
            Some(true) if name.contains('/') => Placement::InItsFolder,
            Some(true) => {
                return Err(field
                    .bad_value(format!(
                        "`{name}` is the guest's own program, so it has no folder to take along"
                    ))
                    .help("give the path of a program or a script on the host"));
            }
            _ => Placement::Alone,
        };
        let blame =
            |path: &Path, cause| field.bad_value(format!("cannot run {}: {cause}", path.display()));
        let on_host = self.folder.locate(name);
        let launch = match (name.contains('/'), self.find_host_program) {
            (false, _) => Ok(Launch::of_guest_program(name)),
            (true, Some(find)) => find(&on_host, libc, placement),
            (true, None) => Err(io::Error::other(
                "the scenario was loaded without `Options::find_host_program`",
            )),
        };
        let launch = launch.map_err(|cause| blame(&on_host, cause))?;
        self.guest
            .packages
            .extend(launch.package.map(str::to_owned));
        if let Some(folder) = &launch.folder {
            let files =
                Folder::OnDisk(PathBuf::new()).copy(folder, folder, Fidelity::SelfContained);
            let files = files.map_err(|cause| {
                field.bad_value(format!("cannot copy {}: {cause}", folder.display()))
            });
            self.add_files(field, files?)?;
        }
        let is_copied = |guest: &str| {
            launch
                .folder
                .as_ref()
                .is_some_and(|it| Path::new(guest).starts_with(it))
        };
        for (host, guest) in launch.files.iter().filter(|it| !is_copied(&it.1)) {
            let contents = Folder::OnDisk(PathBuf::new()).read(host, limits::GUEST_FILE_BYTES);
            let contents = contents.map_err(|cause| blame(host, cause))?;
            check_in_guest(field, guest.as_ref())?;
            self.add_files(
                field,
                vec![GuestFile::new(guest.as_ref(), true, contents).copied_from(host)],
            )?;
        }
        self.launches.push(launch.clone());
        Ok(launch)
    }

    fn add_files(&mut self, field: Field, files: Vec<GuestFile>) -> Parsed<()> {
        let all = &mut self.guest.files;
        all.extend(files);
        all.sort_by(|a, b| a.path.cmp(&b.path));
        all.dedup_by(|later, kept| {
            let is_same = (&later.path, &later.kind, &later.contents)
                == (&kept.path, &kept.kind, &kept.contents);
            kept.mode |= if is_same { later.mode } else { 0 };
            is_same
        });
        if let Some(pair) = all.windows(2).find(|pair| pair[0].path == pair[1].path) {
            let path = pair[0].path.display();
            return Err(
                field.bad_value(format!("two different files would be copied to {path} in the guest; give one of them another path"))
            );
        }
        let (most, most_bytes) = (limits::GUEST_FILES, limits::GUEST_FILE_BYTES);
        if all.len() > most || all.iter().map(|it| it.contents.len()).sum::<usize>() > most_bytes {
            let limit = format!("{most} files or {} MiB", most_bytes >> 20);
            return Err(field.bad_value(format!(
                "the files to copy into the guest exceed the limit of {limit}"
            )));
        }
        Ok(())
    }

    pub(super) fn add_inputs(&mut self, table: &Table, expander: &mut Expander) -> Parsed<()> {
        for field in items(table, "package")? {
            if self.guest.image.is_some() {
                return Err(guest::no_packages_in_image(field));
            }
            self.guest.packages.push(guest::package(field)?);
        }
        if table.get("preserve").is_some() {
            table.required("copy", r#"copy = "data""#)?;
        }
        let fidelity = Fidelity::asked_for(table)?;
        let copies = match self.known_launches {
            Some(_) => Vec::new(),
            None => items(table, "copy")?,
        };
        for field in copies {
            let (host, guest) = copy_paths(field.nonblank_string()?);
            let guest = self.guest.working_folder().join(guest);
            check_in_guest(field, &guest)?;
            let files = self.folder.copy(host, &guest, fidelity).map_err(|cause| {
                let host = self.folder.locate(host);
                field.bad_value(format!("cannot copy {}: {cause}", host.display()))
            })?;
            self.add_files(field, files)?;
        }
        for field in entries(table, "file")? {
            let path = self.guest.working_folder().join(field.key);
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

    pub(super) fn add_twins(&mut self, table: &Table, expander: &Expander) -> Parsed<()> {
        if self.known_launches.is_some() {
            return Ok(());
        }
        for field in entries(table, "twin")? {
            let name = field.key;
            let Some(secret) = expander.secrets.iter().find(|it| it.name == name) else {
                let names = Vec::from_iter(expander.secrets.iter().map(|it| &*it.name));
                // The message leaves the name out, because it may be the start of a value.
                return Err(field
                    .bad_key("a twin needs the name of a secret that the scenario sends")
                    .help(suggest(name, &names)));
            };
            if self.twins.iter().any(|it| it.name == name) {
                return Err(field.bad_key(format!("an earlier step gives `{name}` a twin too")));
            }
            let value = secrets::twin_value(field, self.folder, expander.seed)?;
            if value == secret.value {
                return Err(field
                    .bad_key(format!("the twin of `{name}` is the secret itself"))
                    .help("give another value that the program accepts, different in as many bytes as possible"));
            }
            let name = name.to_owned();
            self.twins.push(Secret::new(name, value));
        }
        Ok(())
    }

    pub(super) fn add_checks(&mut self, table: &Table, exec: &mut Exec) -> Parsed<()> {
        let prefix = table.optional("prefix", |field| snapshot_name(field, ""))?;
        let prefix = prefix.unwrap_or_default();
        exec.exit_snapshot = format!("{prefix}exit");
        exec.child_snapshot = format!("{prefix}child-exit");
        exec.script_snapshot = format!("{prefix}script-exit");
        exec.after_snapshot = format!("{prefix}after");
        for field in items(table, "at")? {
            (exec.returns).push((field.string()?.to_owned(), snapshot_name(field, &prefix)?));
        }

        let names = exec.returns.iter().map(|(_, name)| name);
        let mut names = Vec::from_iter(
            names
                .chain(exec.snapshots_of_one_process())
                .chain([&exec.exit_snapshot])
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
        if let Some(strict) = table
            .get("strict")
            .filter(|_| exec.is_strict && names.is_empty())
        {
            return Err(strict
                .bad_key("`strict` cannot go with a step that checks nothing")
                .help("leave `check = false` out"));
        }
        if names.is_empty() {
            return Ok(());
        }
        let of_program = Check {
            is_of_program: true,
            is_strict: exec.is_strict,
            ..checks::with_shared_keys(table, &exec.after_snapshot, Expectation::None)?
        };
        let is_function = |name: &str| exec.returns.iter().any(|(_, it)| it == name);
        let checks_releases = exec.is_strict
            || items(table, "check")?
                .iter()
                .any(|it| it.string().is_ok_and(|it| it == RELEASES));
        self.checks.extend(names.into_iter().map(|at| Check {
            // A program may also take a snapshot that is called `releases`.
            needs_snapshot: !exec.snapshots_of_one_process().contains(&&at)
                && (at != RELEASES || is_function(&at)),
            at,
            ..of_program.clone()
        }));
        self.checks.push(Check {
            view: View::Releases,
            is_of_file_copies: !checks_releases,
            // A correct program has no release for a `where` to match.
            may_be_empty: true,
            ..of_program
        });
        Ok(())
    }
}
