//! Finds a scenario's file, and assembles the scenario from its validated parts.

use std::ffi::OsStr;
use std::path::Path;

use linger_records::Findings;

use crate::checks::{self, Check, Condition};
use crate::document::{Document, Origin};
use crate::error::{Error, Mistake, Parsed, Source, suggest};
use crate::exec::PartialScenario;
use crate::fields::{Field, Table};
use crate::folder::{Folder, built_in_names};
use crate::guest::{self, Guest};
use crate::kernel::Kernel;
use crate::launch::FindHostProgram;
use crate::layer::Layer;
use crate::machine::MachineChanges;
use crate::script::{Script, Secret, numbered};
use crate::template::Expander;
use crate::twin_script::TwinScript;
use crate::{draft, limits, on_disk, passphrases, pools, secrets, steps};

/// What the command line adds to a scenario.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub seed: u64,
    /// Values that replace those of the secrets in the file.
    pub secrets: Vec<Secret>,
    /// Kernel arguments, which follow those in the file.
    pub append: Vec<String>,
    pub kernel: Option<Kernel>,
    pub machine: MachineChanges,
    /// Layers to switch on in addition to those in the file.
    pub layers: Vec<Layer>,
    pub lifetimes: Option<String>,
    /// Whether the scenario may lack steps, snapshots and secrets. Its checks are then dropped.
    pub is_draft: bool,
    /// Without this function, an `exec` step can only name a program of the guest.
    pub find_host_program: Option<FindHostProgram>,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    /// The name of the scenario's file, without `.toml`.
    pub name: String,
    pub description: String,
    pub guest: Guest,
    pub script: Script,
    /// Makes the same script with other secrets. There is one only if some check could use it.
    pub twin_script: Option<TwinScript>,
    pub checks: Vec<Check>,
    source: Source,
}

pub(crate) const KEYS: &[&str] = &[
    "description",
    "steps",
    "guest",
    "secrets",
    "on_disk",
    "checks",
    "lifetimes",
    "pools",
];

impl Scenario {
    /// Reads a built-in scenario by its name, or any other by its path.
    pub fn load(name_or_path: &Path, options: &Options) -> Result<Self, Error> {
        let names = built_in_names();
        let argument = name_or_path.to_string_lossy();
        if names.contains(&&*argument) {
            let file = format!("{argument}.toml");
            return Self::from_file(&Folder::BuiltIn, file.as_ref(), options);
        }
        if !argument.contains(['/', '.']) && !name_or_path.is_file() {
            return Err(Error::unplaced(format!(
                "there is no built-in scenario `{argument}`; {} (or give a .toml file)",
                suggest(&argument, &names)
            )));
        }
        match (name_or_path.parent(), name_or_path.file_name()) {
            (Some(parent), Some(file)) if !name_or_path.is_dir() => {
                Self::from_file(&Folder::OnDisk(parent.to_owned()), file, options)
            }
            _ => Err(Error::unplaced(format!(
                "{argument} is a folder; give a scenario's .toml file"
            ))),
        }
    }

    /// Reads a scenario that refers to no other file.
    pub fn from_text(name: &str, text: &str) -> Result<Self, Error> {
        let document = Document::parse(text).map_err(|it| Source::default().explain(it))?;
        Self::from_document(name, &document, Path::new("."), &Options::default())
    }

    /// Makes an error that points at one of this scenario's conditions.
    pub fn blame(&self, condition: &Condition, message: &str) -> Error {
        let mistake = Mistake::new(condition.origin, message);
        let help = "a condition is an SQL expression over the view `residue`; text goes in 'single quotes'";
        self.source.explain(mistake.help(help))
    }

    /// Validates a scenario that was built in code. Its paths are relative to `folder`.
    pub fn from_document(
        name: &str,
        document: &Document,
        folder: &Path,
        options: &Options,
    ) -> Result<Self, Error> {
        let source = Source::default();
        (document.refuse_repeated_keys()).map_err(|mistake| source.explain(mistake))?;
        let root = Table::new(document, Origin::Unknown);
        let folder = Folder::OnDisk(folder.to_owned());
        Self::validate(name, &source, &root, &folder, options)
    }

    /// Returns the scenario completed with what is known only after a run. Its secrets also include
    /// the watched values and those that came `from_guest`. The check of an `exec` step is repeated
    /// for each of `NAME#2`, `NAME#3` and so on that is among the snapshots.
    pub fn as_played(&self, from_guest: &[Secret], findings: &Findings) -> Self {
        let snapshots = Vec::from_iter(findings.snapshots.iter().map(|it| &*it.name));
        let mut played = self.clone();
        played
            .script
            .secrets
            .extend_from_slice(&self.script.watched);
        played.script.secrets.extend_from_slice(from_guest);
        played.checks.clear();
        for check in &self.checks {
            if check.is_of_file_copies && !findings.may_have_released_file_copy() {
                continue;
            }
            let names = (1..).map(|count| (count, numbered(&check.at, count)));
            let names = names.take_while(|(count, name)| {
                *count == 1 && check.needs_snapshot
                    || check.is_of_program && snapshots.contains(&&**name)
            });
            played.checks.extend(names.map(|(_, at)| Check {
                at,
                ..check.clone()
            }));
        }
        played
    }

    fn from_file(folder: &Folder, file: &OsStr, options: &Options) -> Result<Self, Error> {
        let name = Path::new(file).file_stem().unwrap_or(file);
        let source = read_source(folder, Path::new(file))?;
        let document = Document::parse(&source.text).map_err(|mistake| source.explain(mistake))?;
        let root = Table::new(&document, (0..0).into());
        Self::validate(&name.to_string_lossy(), &source, &root, folder, options)
    }

    fn validate(
        name: &str,
        source: &Source,
        root: &Table,
        folder: &Folder,
        options: &Options,
    ) -> Result<Self, Error> {
        let completed = options
            .is_draft
            .then(|| draft::complete(root.document, options));
        let root = &Table::new(completed.as_ref().unwrap_or(root.document), root.origin);
        let explain = |mistake| source.explain(mistake);
        let no_secrets = Document::default();
        let declared = declared_secrets(root).map_err(explain)?;
        let declared = declared.unwrap_or(Table::new(&no_secrets, root.origin));
        let mut secrets = secrets::read(&declared, folder, options).map_err(explain)?;
        passphrases::open_keys(&mut secrets, root.document);
        secrets::check_overrides(&declared, &options.secrets)?;

        let mut scenario =
            Self::assemble(name, source, root, folder, secrets, options).map_err(explain)?;
        if options.is_draft {
            let steps = &mut scenario.script.steps;
            steps.truncate(steps.len() - draft::ADDED_STEPS);
            (scenario.checks, scenario.twin_script) = (Vec::new(), None);
        }
        scenario.guest.kernel = options.kernel.clone().unwrap_or(scenario.guest.kernel);
        scenario.guest.machine = options.machine.applied_to(scenario.guest.machine);
        scenario.guest.layers.extend(&options.layers);
        scenario.guest.check_layers().map_err(Error::unplaced)?;
        for arguments in &options.append {
            let appended = scenario.guest.append(arguments);
            appended.map_err(|problem| Error::unplaced(format!("--append: {problem}")))?;
        }
        Ok(scenario)
    }

    fn assemble(
        name: &str,
        source: &Source,
        root: &Table,
        folder: &Folder,
        declared: secrets::Declared,
        options: &Options,
    ) -> Parsed<Self> {
        let secrets::Declared {
            tracked: secrets,
            watched,
            guest_logs,
            unsent_passphrases,
            births,
        } = declared;
        let lifetimes = root.optional("lifetimes", Field::nonblank_string)?;
        let lifetimes = options.lifetimes.clone().or(lifetimes.map(str::to_owned));
        let description = root.optional("description", Field::string)?;
        let mut expander = Expander::new(&source.text, &secrets, options.seed);
        expander.watched = watched.iter().map(|it| it.name.clone()).collect();
        (expander.watched).extend(guest_logs.iter().map(|it| it.name.clone()));
        (expander.watched).extend(births.iter().map(|it| it.name.clone()));
        let steps = root.required("steps", r#"steps = [{ snapshot = "end" }]"#)?;
        if secrets.is_empty()
            && expander.watched.is_empty()
            && lifetimes.is_none()
            && !may_make_secrets(steps)
        {
            let example = r#"secrets.password = "Zq7vK2xW9pLm4RtY""#;
            return Err(root
                .required("secrets", example)?
                .bad_value("there is no secret to track")
                .help(r#"declare one, as in: password = "Zq7vK2xW9pLm4RtY""#));
        }
        let guest = root.optional("guest", |field| guest::read(&field.table()?, folder))?;
        let files = root.optional("on_disk", |field| on_disk::read(field, &mut expander))?;
        let mut partial = PartialScenario {
            on_disk: files.unwrap_or_default(),
            watched,
            ..PartialScenario::new(folder, options.find_host_program, guest.unwrap_or_default())
        };
        let script = Script {
            steps: steps::read(steps, &mut expander, &mut partial)?,
            pools: root.optional("pools", pools::read)?.unwrap_or_default(),
            secrets,
            on_disk: partial.on_disk,
            watched: partial.watched,
            guest_logs,
            births,
            lifetimes,
            replacements: Vec::new(),
        };
        let checks = root.optional("checks", |field| checks::read(field, &script.steps))?;
        partial.checks.extend(checks.unwrap_or_default());

        let twin_script = (partial.checks.iter().any(Check::uses_twins)).then(|| TwinScript {
            source: source.text.clone(),
            document: root.document.clone(),
            folder: folder.clone(),
            seed: options.seed,
            find_host_program: options.find_host_program,
            launches: partial.launches,
            image: partial.guest.image.clone(),
            given: partial.twins,
            unsent_passphrases,
        });
        // The user is to blame only for a twin that they have given.
        if let Some(twin) = twin_script.as_ref().filter(|it| !it.given.is_empty()) {
            let help = "this is so with the twin's value; give another twin";
            twin.read(&script).map_err(|mistake| mistake.help(help))?;
        }
        Ok(Self {
            name: name.to_owned(),
            description: description.unwrap_or_default().to_owned(),
            guest: partial.guest,
            script,
            twin_script,
            checks: partial.checks,
            source: source.clone(),
        })
    }
}

/// A scenario with an `exec` step need not declare a secret, because its program may do so at run time.
/// Nor need one that speaks TLS, because its sessions have keys.
fn may_make_secrets(steps: Field) -> bool {
    let mut steps = steps.items(usize::MAX).into_iter().flatten();
    steps.any(|step| {
        step.table()
            .is_ok_and(|it| it.get("exec").or(it.get("tls")).is_some())
    })
}

fn read_source(folder: &Folder, file: &Path) -> Result<Source, Error> {
    let path = folder.locate(file).display().to_string();
    let bytes = folder
        .read(file, limits::SCENARIO_FILE_BYTES)
        .map_err(|cause| Error::unplaced(format!("cannot read {path}: {cause}")))?;
    let text = str::from_utf8(&bytes).map_err(|cause| {
        let line = bytes[..cause.valid_up_to()]
            .split(|&byte| byte == b'\n')
            .count();
        Error::unplaced(format!(
            "{path}:{line}: this is not UTF-8; save the file as UTF-8"
        ))
    })?;
    // TOML lets a parser keep CRLF inside a multi-line string, but the guest's shell cannot handle a CR.
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    Ok(Source { path, text })
}

/// Checks the top-level keys, and returns the `[secrets]` table.
fn declared_secrets<'a>(root: &Table<'a>) -> Parsed<Option<Table<'a>>> {
    root.allow_only(KEYS)?;
    let stray_steps = root
        .fields()
        .filter_map(|field| field.table().ok()?.get("steps"))
        .find(|steps| steps.is_array());
    if let Some(steps) = stray_steps {
        return Err(steps
            .bad_key("in TOML, `steps` here is a key of the table above it")
            .help("move `steps` before the first [table]"));
    }
    root.optional("secrets", Field::table)
}
