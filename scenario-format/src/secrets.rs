//! The `[secrets]` table.

use std::path::Path;

use crate::error::{Error, Parsed, suggest};
use crate::fields::{Field, Table};
use crate::folder::Folder;
use crate::scenario::Options;
use crate::script::{Birth, GuestLog, Secret, is_name};
use crate::{births, limits, seeded};

pub(crate) const KEYS: &[&str] = &[
    "hex",
    "file",
    "random_bytes",
    "guest_log",
    "watch",
    "from",
    "process",
    "caller",
    "only_length",
];
pub(crate) const TWIN_KEYS: &[&str] = &["hex", "file", "random_bytes"];

#[derive(Default)]
pub(crate) struct Declared {
    pub tracked: Vec<Secret>,
    pub watched: Vec<Secret>,
    pub guest_logs: Vec<GuestLog>,
    /// Secrets that only open an encrypted key, and are not followed.
    pub unsent_passphrases: Vec<Secret>,
    pub births: Vec<Birth>,
}

pub(crate) fn read(table: &Table, folder: &Folder, options: &Options) -> Parsed<Declared> {
    let mut declared = Declared::default();
    for (index, field) in table.fields().enumerate() {
        if index == limits::SECRETS {
            let limit = limits::SECRETS;
            return Err(field.bad_key(format!("a scenario has at most {limit} secrets")));
        }
        check_name(field)?;
        let given = options.secrets.iter().find(|given| given.name == field.key);
        if let Some(path) = field.table().ok().and_then(|table| table.get("guest_log")) {
            if given.is_some() {
                return Err(
                    path.bad_key("--secret cannot replace a secret that comes from a `guest_log`")
                );
            }
            declared.guest_logs.push(guest_log(field, path)?);
            continue;
        }
        if let Some(from) = field.table().ok().and_then(|table| table.get("from")) {
            if given.is_some() {
                return Err(
                    from.bad_key("--secret cannot replace a secret that is born in the guest")
                );
            }
            declared.births.push(births::in_secrets(field)?);
            continue;
        }
        let value = match given {
            // The replaced value is not read, because it may be a file that only some hosts have.
            Some(given) if field.is_table() => source(field).map(|_| given.value.clone())?,
            Some(given) => field.string().map(|_| given.value.clone())?,
            None => value(field, folder, options.seed, "secret")?,
        };
        let watch = field.table().ok().and_then(|table| table.get("watch"));
        if watch.map(Field::boolean).transpose()? == Some(true) {
            declared.watched.push(to_watch(field, value)?);
        } else if linger_key_files::has_only_public_keys(&value) {
            let message = "holds only public keys or certificates, which are no secret";
            return Err(field
                .bad_key(format!("`{}` {message}", field.key))
                .help("give the private key instead"));
        } else {
            let name = field.key.to_owned();
            declared.tracked.push(Secret::new(name, value));
        }
    }
    Ok(declared)
}

fn guest_log(secret: Field, path: Field) -> Parsed<GuestLog> {
    if let Some(other) = secret.table()?.fields().find(|it| it.key != path.key) {
        return Err(other.bad_key("a secret with `guest_log` can have no other key"));
    }
    if !path.string()?.starts_with('/') {
        return Err(path.bad_value("this is not an absolute path in the guest"));
    }
    Ok(GuestLog {
        name: secret.key.to_owned(),
        path: path.string()?.to_owned(),
    })
}

pub(crate) fn to_watch(field: Field, value: Vec<u8>) -> Parsed<Secret> {
    check_name(field)?;
    let least = limits::LEAST_WATCHED_BYTES;
    if value.iter().filter(|&&byte| byte != 0).count() < least {
        return Err(field.bad_value(format!(
            "a watched value needs at least {least} bytes that are not zero, or chance would match it somewhere in memory"
        )));
    }
    match length_problem(&value) {
        Some(problem) => Err(field.bad_value(problem)),
        None => Ok(Secret::new(field.key, value)),
    }
}

/// Checks the values from the command line against the names that `table` declares.
pub(crate) fn check_overrides(table: &Table, overrides: &[Secret]) -> Result<(), Error> {
    let names: Vec<_> = table.fields().map(|field| field.key).collect();
    for (index, Secret { name, value, .. }) in overrides.iter().enumerate() {
        let problem = if !names.contains(&name.as_str()) {
            // The message leaves the name out, because it may be a value that was given without a name.
            return Err(Error::unplaced(format!(
                "--secret: the scenario has no such secret; {}",
                suggest(name, &names)
            )));
        } else if overrides[..index].iter().any(|other| other.name == *name) {
            "it is given twice".to_owned()
        } else if let Some(problem) = length_problem(value) {
            problem
        } else {
            continue;
        };
        return Err(Error::unplaced(format!("--secret {name}: {problem}")));
    }
    Ok(())
}

pub(crate) fn check_name(field: Field) -> Parsed<()> {
    if is_name(field.key.as_bytes()) {
        return Ok(());
    }
    Err(field
        .bad_key(format!("`{}` cannot name a secret", field.key))
        .help(format!(
            "use up to {} letters, digits, `_` and `-`",
            limits::NAME_BYTES
        )))
}

fn length_problem(value: &[u8]) -> Option<String> {
    match value.len() {
        0 => Some("the secret is empty, so there is nothing to track".into()),
        1..=limits::SECRET_BYTES => None,
        length => Some(format!(
            "the secret has {length} bytes, and the limit is {}",
            limits::SECRET_BYTES
        )),
    }
}

/// Finds the one key in a secret's table that says where its value comes from.
fn source(secret: Field) -> Parsed<Field> {
    let table = secret.table()?;
    table.allow_only(KEYS)?;
    let message =
        "a secret needs exactly one of `hex`, `file`, `random_bytes`, `guest_log` and `from`";
    if let Some(filter) = births::KEYS.iter().find_map(|key| table.get(key)) {
        return Err(filter.bad_key(format!("`{}` goes only with `from`", filter.key)));
    }
    let mut fields = table.fields().filter(|field| field.key != "watch");
    match (fields.next(), fields.next()) {
        (Some(only), None) => Ok(only),
        (_, Some(second)) => Err(second.bad_key(message)),
        (None, None) => Err(secret.bad_value(message)),
    }
}

/// Reads the value of a twin, which is written like that of a secret.
pub(crate) fn twin_value(twin: Field, folder: &Folder, seed: u64) -> Parsed<Vec<u8>> {
    if twin.is_table() {
        twin.table()?.allow_only(TWIN_KEYS)?;
    }
    value(twin, folder, seed, "twin")
}

/// `purpose` keeps the random bytes of a secret and of its twin apart.
fn value(secret: Field, folder: &Folder, seed: u64, purpose: &str) -> Parsed<Vec<u8>> {
    let value = if secret.is_table() {
        let field = source(secret)?;
        match field.key {
            "hex" => from_hex(field)?,
            "file" => from_file(field, folder)?,
            _ => {
                let length = field.integer(1..=limits::SECRET_BYTES)?;
                seeded::bytes(seed, &format!("{purpose} {}", secret.key), length)
            }
        }
    } else {
        secret.string()?.into()
    };
    match length_problem(&value) {
        Some(problem) => Err(secret.bad_value(format!("`{}`: {problem}", secret.key))),
        None => Ok(value),
    }
}

pub(crate) fn from_hex(field: Field) -> Parsed<Vec<u8>> {
    let digits: String = field.string()?.split_whitespace().collect();
    hex::decode(digits).map_err(|cause| {
        field
            .bad_value(format!("this is not hex: {cause}"))
            .help("write two digits for each byte, with no `0x`")
    })
}

fn from_file(field: Field, folder: &Folder) -> Parsed<Vec<u8>> {
    let path = Path::new(field.nonblank_string()?);
    folder.read(path, limits::SECRET_BYTES).map_err(|cause| {
        let path = folder.locate(path);
        field.bad_value(format!("cannot read {}: {cause}", path.display()))
    })
}
