//! Writes the scenario that a command line of `linger exec` stands for. That is what is played.

use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use linger_scenario_format::{Kernel, copy_ends, launch};

use crate::arguments::{Exec, parse_secret};
use crate::failure::{Failure, Result};
// A string of JSON is one of TOML too.
use crate::output::json_string as quoted;

/// Its paths are relative to `folder`.
pub fn of(arguments: &Exec, folder: &Path) -> Result<String> {
    // First, as a value that was parted from its name would be taken for the program, and shown.
    let secrets = secrets(arguments, folder)?;
    let tables = [
        ("[[steps]]", step(arguments, folder, !secrets.is_empty())?),
        ("[guest]", guest(arguments, folder)?),
        ("[secrets]", secrets),
    ];
    let tables = tables.into_iter().filter(|(_, keys)| !keys.is_empty());
    let tables = tables.map(|(header, keys)| {
        let lines = keys.iter().map(|(key, value)| format!("{key} = {value}\n"));
        format!("{header}\n{}", String::from_iter(lines))
    });
    let lifetimes = arguments
        .play
        .lifetimes
        .iter()
        .map(|it| format!("lifetimes = {}\n", quoted(it)));
    Ok(Vec::from_iter(lifetimes.chain(tables)).join("\n"))
}

type Keys = Vec<(String, String)>;

fn given<'a>(keys: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Keys {
    let keys = keys.into_iter();
    keys.filter_map(|(key, value)| Some((key.to_owned(), value?)))
        .collect()
}

/// `None` for an empty one.
fn array(items: impl IntoIterator<Item = String>) -> Option<String> {
    let items = Vec::from_iter(items);
    (!items.is_empty()).then(|| format!("[{}]", items.join(", ")))
}

fn strings(items: &[String]) -> Option<String> {
    array(items.iter().map(|it| quoted(it)))
}

fn step(arguments: &Exec, folder: &Path, has_secrets: bool) -> Result<Keys> {
    let (program, script) = program(arguments, folder)?;
    let command = [&[program], &arguments.command[1..]].concat();
    let copies = arguments.copy.iter().chain(script).map(|copy| {
        let (host, guest) = copy_ends(copy);
        Ok(format!("{}:{}", seen_from(folder, host)?, guest.display()))
    });
    let typing = arguments.terminal.0.iter().map(|(prompt, typed)| {
        Ok(match prompt {
            Some(prompt) => format!("{{ prompt = {}, text = {} }}", text(prompt)?, text(typed)?),
            None => text(typed)?,
        })
    });
    let allowances =
        (arguments.allow.iter()).map(|sql| format!("{{ where = {0}, reason = {0} }}", quoted(sql)));
    let only_measures = arguments.play.lifetimes.is_some() && !has_secrets;
    let flag = |is_set: bool| is_set.then(|| "true".to_owned());
    let mut keys = given([
        ("exec", strings(&command)),
        ("stdin", arguments.stdin.as_deref().map(text).transpose()?),
        ("tty", array(typing.collect::<Result<Vec<_>>>()?)),
        ("copy", strings(&copies.collect::<Result<Vec<_>>>()?)),
        ("package", strings(&arguments.package)),
        ("host_libc", flag(arguments.host_libc)),
        ("at", strings(&arguments.at)),
        (
            "check",
            strings(&arguments.check).or(only_measures.then(|| "false".into())),
        ),
        ("forms", strings(&arguments.forms)),
        ("where", arguments.condition.as_deref().map(quoted)),
        ("may_be_empty", flag(arguments.may_be_empty)),
        ("allow", array(allowances)),
        ("status", arguments.status.map(|it| it.to_string())),
        ("expect", arguments.expect.as_deref().map(text).transpose()?),
        ("timeout", arguments.timeout.as_deref().map(quoted)),
    ]);
    for (option, values) in [("env", &arguments.env), ("file", &arguments.file)] {
        for value in values {
            let (name, value) = pair(option, value)?;
            add(&mut keys, format!("{option}.{}", key(name)), text(value)?)?;
        }
    }
    Ok(keys)
}

/// As the scenario names it, and the script that it is given, if it is an interpreter.
fn program<'a>(arguments: &'a Exec, folder: &Path) -> Result<(String, Option<&'a String>)> {
    let (name, rest) = (&arguments.command[0], &arguments.command[1..]);
    if name.contains('/') {
        return Ok((seen_from(folder, name.as_ref())?, None));
    }
    if launch::interpreter(name).is_some() {
        let script = rest.iter().find(|it| !it.starts_with('-'));
        return Ok((name.clone(), script.filter(|it| Path::new(it).is_file())));
    }
    if !arguments.package.is_empty() {
        return Ok((name.clone(), None));
    }
    let is_program = |path: &PathBuf| {
        (path.metadata()).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&folders)
        .map(|it| it.join(name))
        .find(is_program);
    let found = found.ok_or_else(|| {
        Failure::bad_input(format!(
            "{name} is not on the host's PATH; write ./{name} for a file here, or add --package for a program of Debian"
        ))
    })?;
    Ok((seen_from(folder, &found)?, None))
}

fn guest(arguments: &Exec, folder: &Path) -> Result<Keys> {
    let kernel = arguments.kernel.as_ref().map(|kernel| match kernel {
        Kernel::Path(path) => seen_from(folder, path),
        _ => Ok(kernel.name()),
    });
    let append = &arguments.play.append;
    let layers = Vec::from_iter(arguments.play.layers.iter().map(|it| it.name().to_owned()));
    Ok(given([
        ("kernel", kernel.transpose()?.as_deref().map(quoted)),
        (
            "append",
            (!append.is_empty()).then(|| quoted(&append.join(" "))),
        ),
        ("layers", strings(&layers)),
        ("memory_mib", arguments.memory_mib.map(|it| it.to_string())),
    ]))
}

fn secrets(arguments: &Exec, folder: &Path) -> Result<Keys> {
    let mut keys = Keys::new();
    for argument in &arguments.play.secrets {
        let secret = parse_secret(argument)?;
        if key(&secret.name) != secret.name {
            return Err(Failure::bad_input(
                "--secret needs NAME=VALUE, with a name of letters, digits, `_` and `-`",
            ));
        }
        let value = match str::from_utf8(&secret.value) {
            Ok(text) => quoted(text),
            Err(_) => format!("{{ hex = \"{}\" }}", hex::encode(&secret.value)),
        };
        add(&mut keys, key(&secret.name), value)?;
    }
    for argument in &arguments.secret_file {
        let (name, path) = pair("secret-file", argument)?;
        let path = quoted(&seen_from(folder, path.as_ref())?);
        add(&mut keys, key(name), format!("{{ file = {path} }}"))?;
    }
    for argument in &arguments.watch {
        let (name, digits) = pair("watch", argument)?;
        add(
            &mut keys,
            key(name),
            format!("{{ hex = {}, watch = true }}", quoted(digits)),
        )?;
    }
    Ok(keys)
}

fn add(keys: &mut Keys, key: String, value: String) -> Result {
    if keys.iter().any(|(other, _)| *other == key) {
        return Err(Failure::bad_input(format!("{key} is given twice")));
    }
    keys.push((key, value));
    Ok(())
}

fn key(name: &str) -> String {
    let is_bare = |it: char| it.is_ascii_alphanumeric() || "_-".contains(it);
    match !name.is_empty() && name.chars().all(is_bare) {
        true => name.to_owned(),
        false => quoted(name),
    }
}

/// The message leaves the argument out, as it may be a secret.
fn pair<'a>(option: &str, argument: &'a str) -> Result<(&'a str, &'a str)> {
    (argument.split_once('='))
        .ok_or_else(|| Failure::bad_input(format!("--{option} needs a name, `=` and a value")))
}

/// Quoted, with its escapes undone.
fn text(typed: &str) -> Result<String> {
    let (mut text, mut rest) = (String::new(), typed.chars());
    while let Some(character) = rest.next() {
        text.push(match (character, (character == '\\').then(|| rest.next())) {
            (plain, None) => plain,
            (_, Some(Some('n'))) => '\n',
            (_, Some(Some('r'))) => '\r',
            (_, Some(Some('t'))) => '\t',
            (_, Some(Some('e'))) => '\x1b',
            (_, Some(Some('0'))) => '\0',
            (_, Some(Some('\\'))) => '\\',
            _ => {
                return Err(Failure::bad_input(
                    r"a text has a `\` that starts none of \n, \r, \t, \e and \0; write \\ for the character itself",
                ));
            }
        });
    }
    Ok(quoted(&text))
}

/// Always with a `/`, which tells a program of the host from one of the guest.
fn seen_from(folder: &Path, path: &Path) -> Result<String> {
    let moved = match folder.as_os_str().is_empty() || path.is_absolute() {
        true => path.to_owned(),
        false => {
            let missing = |cause| {
                Failure::bad_input(format!(
                    "cannot use the folder {}: {cause}",
                    folder.display()
                ))
            };
            let folder = folder.canonicalize().map_err(missing)?;
            let path = path::absolute(path).map_err(missing)?;
            pathdiff::diff_paths(&path, folder).unwrap_or(path)
        }
    };
    let moved = moved.to_string_lossy();
    Ok(match moved.contains('/') {
        true => moved.into_owned(),
        false => format!("./{moved}"),
    })
}
