//! The `[[checks]]` array.

use linger_records::Form;

use crate::document::Origin;
use crate::error::{Parsed, suggest};
use crate::fields::{Field, Table};
use crate::kernel::Kernel;
use crate::layer::Layer;
use crate::limits;
use crate::script::{Action, Step};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    /// What the user calls the check. No two checks of a scenario have the same name.
    pub name: Option<String>,
    /// The name of the snapshot at which the check is judged.
    pub at: String,
    pub view: View,
    pub expect: Expectation,
    pub condition: Option<Condition>,
    /// If set, the check is judged only on this kernel.
    pub kernel: Option<Kernel>,
    /// If set, the check is judged only in a guest that has this layer.
    pub layer: Option<Layer>,
    /// The forms of the rows that count. If this is `None`, the rows that are recoverable count.
    pub forms: Option<Vec<Form>>,
    /// Whether every byte that differs between twins, and is not public, counts too.
    pub is_strict: bool,
    pub allowances: Vec<Allowance>,
    /// Whether to give a verdict even if `condition` matches nothing in the whole run.
    pub may_be_empty: bool,
    /// Whether an `exec` step made this check. Such a check sees only rows that are `in_program`, and
    /// is repeated at the snapshots `NAME#2`, `NAME#3` and so on.
    pub is_of_program: bool,
    /// Whether this check on releases sees only the private copies of files' pages. An `exec` step that
    /// does not check all releases has such a check. It is dropped if there is nothing for it to see.
    pub is_of_file_copies: bool,
    /// Whether the snapshot must be taken. If this is false and it is never taken, the check is dropped.
    pub needs_snapshot: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expectation {
    Some,
    None,
}

impl Expectation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Some => "some",
            Self::None => "none",
        }
    }
}

/// The SQL view whose rows a check looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Residue,
    Faults,
    Releases,
}

impl View {
    pub fn name(self) -> &'static str {
        match self {
            Self::Residue => "residue",
            Self::Faults => "faults",
            Self::Releases => "releases",
        }
    }
}

/// Residue that does not fail a check with `expect = "none"`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allowance {
    pub condition: Condition,
    pub reason: String,
    pub max_bytes: Option<u64>,
}

/// An SQL expression over the check's view. This crate does not compile it.
#[derive(Clone, Debug)]
pub struct Condition {
    pub sql: String,
    pub(crate) origin: Origin,
}

/// Where a condition was written does not change what it means.
impl PartialEq for Condition {
    fn eq(&self, other: &Self) -> bool {
        self.sql == other.sql
    }
}

impl Eq for Condition {}

impl Check {
    /// The [`Self::scope`] of a check of files' copies starts with this.
    pub const FILE_COPIES: &str = "file_copy AND in_program";

    /// Returns the SQL condition that selects the rows to judge, or `None` if every row is judged.
    pub fn scope(&self) -> Option<String> {
        let own = match self.is_of_file_copies {
            true => Self::FILE_COPIES,
            false => "in_program",
        };
        match (self.is_of_program, &self.condition) {
            (true, Some(condition)) => Some(format!("{own} AND ({})", condition.sql)),
            (true, None) => Some(own.into()),
            (false, condition) => condition.as_ref().map(|it| it.sql.clone()),
        }
    }

    /// Whether a twin could change this check's verdict.
    pub fn uses_twins(&self) -> bool {
        let counts_recoverable = self.view != View::Faults && self.forms.is_none();
        self.is_strict || self.expect == Expectation::None && counts_recoverable
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        let allowed = self.allowances.iter().map(|allowance| &allowance.condition);
        self.condition.iter().chain(allowed)
    }
}

pub(crate) const KEYS: &[&str] = &[
    "name",
    "at",
    "view",
    "expect",
    "where",
    "kernel",
    "layer",
    "forms",
    "allow",
    "may_be_empty",
];

pub(crate) const ALLOWANCE_KEYS: &[&str] = &["where", "reason", "max_bytes"];

pub(crate) fn read(array: Field, steps: &[Step]) -> Parsed<Vec<Check>> {
    if array.is_table() {
        return Err(array
            .bad_key("`checks` is an array of tables")
            .help("write `[[checks]]`, with two brackets"));
    }
    let snapshots: Vec<_> = steps
        .iter()
        .flat_map(|step| step.action.snapshots())
        .map(String::as_str)
        .collect();
    // A program may take snapshots through `linger.h`, and their names are not known until it runs.
    let has_exec = steps.iter().any(|it| matches!(it.action, Action::Exec(_)));
    let snapshots = (!has_exec).then_some(&snapshots[..]);
    let mut checks = Vec::new();
    for item in array.items(limits::CHECKS)? {
        checks.push(check(item, snapshots, &checks)?);
    }
    Ok(checks)
}

fn name(field: Field, earlier: &[Check]) -> Parsed<String> {
    let name = field.nonblank_string()?;
    if name.len() > limits::CHECK_NAME_BYTES || name.contains(char::is_control) {
        return Err(field.bad_value(format!(
            "a check's name has at most {} bytes, and no control character",
            limits::CHECK_NAME_BYTES
        )));
    }
    match earlier.iter().any(|it| it.name.as_deref() == Some(name)) {
        true => Err(field.bad_value("an earlier check has the same name")),
        false => Ok(name.to_owned()),
    }
}

fn check(item: Field, snapshots: Option<&[&str]>, earlier: &[Check]) -> Parsed<Check> {
    let table = item.table()?;
    table.allow_only(KEYS)?;
    let at_field = table.required("at", r#"at = "SNAPSHOT""#)?;
    let at = at_field.string()?;
    if let Some(snapshots) = snapshots.filter(|names| !names.contains(&at)) {
        return Err(at_field
            .bad_value(format!("no step takes a snapshot named `{at}`"))
            .help(suggest(at, snapshots)));
    }
    let expect = table
        .required("expect", r#"expect = "none""#)?
        .choice(&[Expectation::Some, Expectation::None], Expectation::name)?;
    if let (Expectation::Some, Some(allow)) = (expect, table.get("allow")) {
        return Err(allow.bad_key(r#"`allow` belongs to a check with expect = "none""#));
    }
    let views = [View::Residue, View::Faults, View::Releases];
    let view = table.optional("view", |field| field.choice(&views, View::name))?;
    let mut check = with_shared_keys(&table, at, expect)?;
    check.view = view.unwrap_or(check.view);
    check.name = table.optional("name", |field| name(field, earlier))?;
    let has_bytes = check.allowances.iter().any(|it| it.max_bytes.is_some());
    let residue_only = table
        .get("forms")
        .or(table.get("allow").filter(|_| has_bytes));
    match residue_only.filter(|_| check.view == View::Faults) {
        Some(field) => Err(field.bad_key("a check of the view `faults` can have no `forms` and no `max_bytes`, which apply only to residue and releases")),
        None => Ok(check),
    }
}

/// Reads the keys that a check shares with an `exec` step.
pub(crate) fn with_shared_keys(table: &Table, at: &str, expect: Expectation) -> Parsed<Check> {
    if let (None, Some(flag)) = (table.get("where"), table.get("may_be_empty")) {
        return Err(flag.bad_key("`may_be_empty` belongs to a check with a `where`"));
    }
    let forms = table.optional("forms", forms)?;
    let allowances = table.optional("allow", |field| field.list(allowance))?;
    let may_be_empty = table.optional("may_be_empty", Field::boolean)?;
    Ok(Check {
        name: None,
        at: at.to_owned(),
        view: View::Residue,
        expect,
        condition: table.optional("where", condition)?,
        kernel: table.optional("kernel", Kernel::read_built_in)?,
        layer: table.optional("layer", Layer::read)?,
        forms,
        is_strict: false,
        allowances: allowances.unwrap_or_default(),
        may_be_empty: may_be_empty.unwrap_or(false),
        is_of_program: false,
        is_of_file_copies: false,
        needs_snapshot: true,
    })
}

fn forms(field: Field) -> Parsed<Vec<Form>> {
    let forms = field.list(|item| item.choice(Form::ALL, Form::name))?;
    if forms.is_empty() {
        return Err(field
            .bad_value("`forms` is empty, so the check would look at nothing")
            .help("leave it out to look at every row that gives the secret away"));
    }
    Ok(forms)
}

fn condition(field: Field) -> Parsed<Condition> {
    Ok(Condition {
        sql: field.nonblank_string()?.to_owned(),
        origin: field.origin(),
    })
}

fn allowance(item: Field) -> Parsed<Allowance> {
    let table = item.table()?;
    table.allow_only(ALLOWANCE_KEYS)?;
    let reason = table.required("reason", r#"reason = "the driver's own ring""#)?;
    Ok(Allowance {
        condition: condition(table.required("where", r#"where = "place = 'nic'""#)?)?,
        reason: reason.nonblank_string()?.to_owned(),
        max_bytes: table.optional("max_bytes", |field| field.integer(1..=i64::MAX as u64))?,
    })
}
