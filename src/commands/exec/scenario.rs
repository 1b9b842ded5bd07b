//! Builds the scenario that a `linger exec` command line stands for.
//!
//! Each flag becomes the key that a scenario file would have. The scenario is then validated like a
//! file, so this module checks only the syntax that is peculiar to flags.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use linger_scenario_format::{Document, Kernel, Value, copy_paths, launch};

use crate::arguments::{Exec, parse_secret};
use crate::failure::{Failure, Result};

/// The paths in the result are relative to `folder`, which is where `--save` writes the scenario.
pub fn from_flags(arguments: &Exec, folder: &Path) -> Result<Document> {
    // Secrets come first. In `--secret pw VALUE`, the value is parsed as the program's name, and an
    // error about the program would show it.
    let secrets = secrets(arguments, folder)?;
    let has_secrets = !secrets.is_empty() || !arguments.secret_from.is_empty();
    let step = step(arguments, folder, has_secrets)?;

    let mut scenario = table([(
        "lifetimes",
        flag("--lifetimes", arguments.play.lifetimes.clone()),
    )]);
    scenario.push("steps", vec![step]);
    let pools = table([
        (
            "allocate",
            repeated_flag("--pool-allocate", arguments.pool_allocate.clone()),
        ),
        (
            "free",
            repeated_flag("--pool-free", arguments.pool_free.clone()),
        ),
    ]);
    for (key, table) in [
        ("guest", guest(arguments, folder)?),
        ("secrets", secrets),
        ("pools", pools),
    ] {
        if !table.is_empty() {
            scenario.push(key, table);
        }
    }
    Ok(scenario)
}

/// Makes a table of the keys that have a value.
fn table<'a>(keys: impl IntoIterator<Item = (&'a str, Option<Value>)>) -> Document {
    let keys = keys.into_iter();
    keys.filter_map(|(key, value)| Some((key, value?)))
        .collect()
}

fn flag(name: &'static str, value: Option<impl Into<Value>>) -> Option<Value> {
    value.map(|value| Value::of_flag(name, value))
}

fn switch(name: &'static str, is_set: bool) -> Option<Value> {
    flag(name, is_set.then_some(true))
}

fn repeated_flag(name: &'static str, values: Vec<impl Into<Value>>) -> Option<Value> {
    flag(name, (!values.is_empty()).then_some(values))
}

fn text_flag(name: &'static str, text: Option<&str>) -> Result<Option<Value>> {
    Ok(flag(name, text.map(|it| unescape(name, it)).transpose()?))
}

/// Makes a table from the `NAME=TEXT` arguments of a flag.
fn table_flag(name: &'static str, arguments: &[String]) -> Result<Option<Value>> {
    let entries = arguments.iter().map(|argument| {
        let (key, text) = split_pair(name, argument)?;
        Ok((key, unescape(name, text)?))
    });
    let table = entries.collect::<Result<Document>>()?;
    Ok(flag(name, (!table.is_empty()).then_some(table)))
}

fn step(arguments: &Exec, folder: &Path, has_secrets: bool) -> Result<Document> {
    // Twins come before the program for the same reason as secrets do.
    let twins = secret_values("--twin", &arguments.twin)?;
    let (program, script) = match arguments.image {
        Some(_) => (arguments.command.first().cloned(), None),
        None => program(arguments, folder).map(|(program, script)| (Some(program), script))?,
    };
    let mut command = Vec::from_iter(program.map(Value::from));
    let rest = arguments.command.iter().skip(1);
    command.extend(rest.map(|it| Value::of_flag("the program's arguments", &**it)));

    let copies = arguments.copy.iter().chain(script).map(|copy| {
        let (host, guest) = copy_paths(copy);
        Ok(format!(
            "{}:{}",
            relative_to(folder, host)?,
            guest.display()
        ))
    });
    let allowances = (arguments.allow.iter())
        .map(|sql| Document::from_iter([("where", &**sql), ("reason", &**sql)]));
    // With --lifetimes and no secret, the run only measures, and there is nothing to check.
    let only_measures = arguments.play.lifetimes.is_some() && !has_secrets && !arguments.strict;
    let checks = repeated_flag("--check", arguments.check.clone());
    Ok(table([
        ("exec", Some(command.into())),
        ("stdin", text_flag("--stdin", arguments.stdin.as_deref())?),
        ("tty", typing(arguments)?),
        (
            "copy",
            repeated_flag("--copy", copies.collect::<Result<Vec<_>>>()?),
        ),
        (
            "package",
            repeated_flag("--package", arguments.package.clone()),
        ),
        ("preserve", switch("--preserve", arguments.preserve)),
        (
            "with_folder",
            switch("--with-folder", arguments.with_folder),
        ),
        ("host_libc", switch("--host-libc", arguments.host_libc)),
        ("at", repeated_flag("--at", arguments.at.clone())),
        ("check", checks.or(only_measures.then(|| false.into()))),
        ("strict", switch("--strict", arguments.strict)),
        ("forms", repeated_flag("--forms", arguments.forms.clone())),
        ("where", flag("--where", arguments.condition.clone())),
        (
            "may_be_empty",
            switch("--may-be-empty", arguments.may_be_empty),
        ),
        ("allow", repeated_flag("--allow", allowances.collect())),
        ("status", flag("--status", arguments.status.map(u32::from))),
        (
            "expect",
            text_flag("--expect", arguments.expect.as_deref())?,
        ),
        ("timeout", flag("--timeout", arguments.timeout.clone())),
        ("env", table_flag("--env", &arguments.env)?),
        ("file", table_flag("--file", &arguments.file)?),
        (
            "secret_from",
            table_flag("--secret-from", &arguments.secret_from)?,
        ),
        ("twin", flag("--twin", (!twins.is_empty()).then_some(twins))),
    ]))
}

fn typing(arguments: &Exec) -> Result<Option<Value>> {
    let mut items = Vec::new();
    for (prompt, text) in &arguments.terminal.0 {
        let prompt = text_flag("--prompt", prompt.as_deref())?;
        let text = Value::of_flag("--tty", unescape("--tty", text)?);
        items.push(match prompt {
            Some(prompt) => Document::from_iter([("prompt", prompt), ("text", text)]).into(),
            None => text,
        });
    }
    Ok((!items.is_empty()).then(|| items.into()))
}

/// Returns the program's name as a scenario writes it. If the program is an interpreter, this also
/// returns the script among its arguments, which must be copied into the guest.
fn program<'a>(arguments: &'a Exec, folder: &Path) -> Result<(String, Option<&'a String>)> {
    let (name, rest) = (&arguments.command[0], &arguments.command[1..]);
    if name.contains('/') {
        return Ok((relative_to(folder, name.as_ref())?, None));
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
            "{name} is not on the host's PATH; write ./{name} for a file in this folder, or add --package to run a program from Debian"
        ))
    })?;
    Ok((relative_to(folder, &found)?, None))
}

fn guest(arguments: &Exec, folder: &Path) -> Result<Document> {
    let kernel = arguments.kernel.as_ref().map(|kernel| match kernel {
        Kernel::Path(path) => relative_to(folder, path),
        _ => Ok(kernel.name()),
    });
    let append = &arguments.play.append;
    let append = (!append.is_empty()).then(|| append.join(" "));
    let (play, cpu) = (&arguments.play, arguments.play.only_cpu_model()?);
    let layers = arguments.play.layers.iter().map(|it| it.name());
    let image = arguments.image.as_ref().map(|it| relative_to(folder, it));
    Ok(table([
        ("image", flag("--image", image.transpose()?)),
        ("kernel", flag("--kernel", kernel.transpose()?)),
        ("append", flag("--append", append)),
        ("layers", repeated_flag("--layer", layers.collect())),
        ("memory_mib", flag("--memory-mib", arguments.memory_mib)),
        ("cpus", flag("--cpus", play.cpus.map(u32::from))),
        ("cpu", flag("--cpu", cpu.map(|it| it.name()))),
        ("disk", flag("--disk", play.disk.map(|it| it.name()))),
        ("nic", flag("--nic", play.nic.map(|it| it.name()))),
    ]))
}

/// Makes a table from the `NAME=VALUE` arguments of a flag whose values are secret.
fn secret_values(flag: &'static str, arguments: &[OsString]) -> Result<Document> {
    let mut values = Document::default();
    for argument in arguments {
        let secret = parse_secret(flag, argument)?;
        // Validation would show a bad name, and here it may be the start of a value with no name.
        let is_allowed = |it: char| it.is_ascii_alphanumeric() || "_-".contains(it);
        if secret.name.is_empty() || !secret.name.chars().all(is_allowed) {
            return Err(Failure::bad_input(format!(
                "{flag} needs NAME=VALUE, with a name of letters, digits, `_` and `-`"
            )));
        }
        let value: Value = match str::from_utf8(&secret.value) {
            Ok(text) => text.into(),
            Err(_) => Document::from_iter([("hex", hex::encode(&secret.value))]).into(),
        };
        values.push(secret.name, Value::of_flag(flag, value));
    }
    Ok(values)
}

fn secrets(arguments: &Exec, folder: &Path) -> Result<Document> {
    let mut secrets = secret_values("--secret", &arguments.play.secrets)?;
    for argument in &arguments.secret_file {
        let (name, path) = split_pair("--secret-file", argument)?;
        let value = Document::from_iter([("file", relative_to(folder, path.as_ref())?)]);
        secrets.push(name, Value::of_flag("--secret-file", value));
    }
    for argument in &arguments.watch {
        let (name, digits) = split_pair("--watch", argument)?;
        let value = Document::from_iter([("hex", Value::from(digits)), ("watch", true.into())]);
        secrets.push(name, Value::of_flag("--watch", value));
    }
    Ok(secrets)
}

/// Splits `NAME=VALUE`. The error leaves the argument out, because it may be a secret.
fn split_pair<'a>(flag: &str, argument: &'a str) -> Result<(&'a str, &'a str)> {
    (argument.split_once('='))
        .ok_or_else(|| Failure::bad_input(format!("{flag} needs a name, `=` and a value")))
}

fn unescape(flag: &str, typed: &str) -> Result<String> {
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
                return Err(Failure::bad_input(format!(
                    r"{flag}: the text has an unknown escape; the escapes are \n, \r, \t, \e and \0, and you can write \\ for a backslash",
                )));
            }
        });
    }
    Ok(text)
}

/// Rewrites a path from the command line so that it is relative to `folder`. The result always
/// contains a `/`, which is how a scenario tells a host's program from a guest's.
fn relative_to(folder: &Path, path: &Path) -> Result<String> {
    let moved = match folder.as_os_str().is_empty() || path.is_absolute() {
        true => path.to_owned(),
        false => {
            let missing = |cause| {
                Failure::bad_input(format!(
                    "--save: cannot use the folder {}: {cause}",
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
