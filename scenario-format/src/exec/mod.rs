//! The `exec` step, which runs one program and checks what it leaves behind.

mod partial_scenario;

use std::collections::BTreeSet;

use linger_container_images::Image;

use crate::error::Parsed;
use crate::fields::{Field, Table};
use crate::launch::Launch;
use crate::script::{Birth, Exec, Text, Typing};
use crate::steps::nonempty_text;
use crate::template::Expander;
use crate::{births, limits};
pub(crate) use partial_scenario::PartialScenario;
pub use partial_scenario::copy_paths;

pub(crate) const KEYS: &[&str] = &[
    "stdin",
    "tty",
    "prompt",
    "env",
    "file",
    "copy",
    "package",
    "host_libc",
    "preserve",
    "with_folder",
    "watch",
    "secret_from",
    "at",
    "check",
    "strict",
    "twin",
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

fn untainted(text: impl Into<Vec<u8>>) -> Text {
    Text {
        bytes: text.into(),
        marks: Vec::new(),
    }
}

pub(crate) fn read(
    table: &Table,
    field: Field,
    expander: &mut Expander,
    partial: &mut PartialScenario,
) -> Parsed<Exec> {
    let words = field.list(Ok)?;
    let arguments = words.get(1..).unwrap_or_default();
    let launch = match (&partial.guest.image, words.first()) {
        (Some(image), program) => launch_in_image(table, field, image, program)?,
        (None, Some(&program)) => partial.add_program(table, program)?,
        (None, None) => return Err(field.bad_value("`exec` needs a program")),
    };
    let mut exec = Exec {
        program: launch.command[0].clone(),
        arguments: launch.command[1..]
            .iter()
            .map(|it| untainted(&**it))
            .collect(),
        environment: environment(
            table,
            partial.guest.image.as_ref(),
            launch.library_path,
            expander,
        )?,
        stdin: table.optional("stdin", |field| expander.text(field))?,
        typing: typing(table, expander)?,
        status: (table.optional("status", |field| field.integer(0..=255))?).unwrap_or(0),
        is_strict: table.optional("strict", Field::boolean)? == Some(true),
        host_code: launch.files.into_iter().map(|(_, guest)| guest).collect(),
        ..Exec::default()
    };
    for &argument in arguments {
        exec.arguments.push(without_nul(argument, expander)?);
    }
    check_size(&exec, field)?;

    let files_before = partial.on_disk.len();
    partial.add_inputs(table, expander)?;
    let files = partial.on_disk[files_before..].iter().map(|(_, text)| text);
    let typed = exec.typing.iter().map(|typing| &typing.text);
    let inputs = (exec.arguments.iter().chain(&exec.environment))
        .chain(&exec.stdin)
        .chain(typed)
        .chain(files);
    let sent = BTreeSet::from_iter(inputs.flat_map(|text| &text.marks).map(|mark| mark.secret));
    // If the step sends no secret, the program must be getting them in some other way.
    exec.secrets = match sent.is_empty() {
        true => (0..expander.secrets.len()).collect(),
        false => sent.into_iter().collect(),
    };
    exec.births = births(table, expander, partial)?;
    partial.add_twins(table, expander)?;
    partial.add_checks(table, &mut exec)?;
    Ok(exec)
}

/// In an image, every program is the image's own.
fn launch_in_image(
    table: &Table,
    field: Field,
    image: &Image,
    program: Option<&Field>,
) -> Parsed<Launch> {
    if let Some(key) = ["host_libc", "with_folder"]
        .iter()
        .find_map(|it| table.get(it))
    {
        return Err(
            key.bad_key("this is for a program from the host, and an image runs its own programs")
        );
    }
    let command = match program {
        Some(program) => vec![program.nonblank_string()?.to_owned()],
        None => image.command(),
    };
    match command.is_empty() {
        true => {
            Err(field.bad_value("the image has no entry point, so name a program to run in it"))
        }
        false => Ok(Launch::in_image(&command)),
    }
}

fn births(table: &Table, expander: &Expander, partial: &PartialScenario) -> Parsed<Vec<Birth>> {
    let secrets = expander.secrets.iter().chain(&partial.watched);
    let mut names = BTreeSet::from_iter(secrets.map(|it| &*it.name));
    names.extend(expander.watched.iter().map(String::as_str));
    let each = entries(table, "secret_from")?.into_iter().map(|field| {
        if !names.insert(field.key) {
            return Err(field.bad_key(format!("another secret is named `{}`", field.key)));
        } else if names.len() > limits::SECRETS {
            let limit = limits::SECRETS;
            return Err(field.bad_key(format!("a scenario has at most {limit} secrets")));
        }
        births::in_exec(field)
    });
    each.collect()
}

fn without_nul(field: Field, expander: &mut Expander) -> Parsed<Text> {
    let text = expander.text(field)?;
    match text.bytes.contains(&0) {
        true => Err(field
            .bad_value("an argument or a variable cannot hold a NUL byte")
            .help("pass such data on standard input or in a file, or encode it with `|hex`")),
        false => Ok(text),
    }
}

fn check_size(exec: &Exec, field: Field) -> Parsed<()> {
    let strings = || exec.arguments.iter().chain(&exec.environment);
    let bytes = strings().map(|it| it.bytes.len() + 1).sum::<usize>() + exec.program.len() + 1;
    let (most_bytes, most) = (limits::COMMAND_BYTES, limits::EXEC_STRINGS);
    match bytes > most_bytes || strings().count() > most {
        true => Err(field
            .bad_value(format!("a program takes at most {most} arguments and variables, with at most {most_bytes} bytes in total"))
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
    image: Option<&Image>,
    library_path: Option<String>,
    expander: &mut Expander,
) -> Parsed<Vec<Text>> {
    const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
    let defaults = match image {
        // The agent adds HOME, which depends on the image's files.
        Some(image) => {
            let own = image
                .environment
                .iter()
                .map(|(name, value)| (&**name, &**value));
            let host = image
                .variable("HOSTNAME")
                .is_none()
                .then_some(("HOSTNAME", "linger"));
            own.chain(host).collect()
        }
        None => ENVIRONMENT.to_vec(),
    };
    let mut variables = Vec::from_iter(
        defaults
            .into_iter()
            .map(|(name, value)| (name, untainted(value))),
    );
    variables.extend(
        library_path
            .iter()
            .map(|it| (LIBRARY_PATH, untainted(&**it))),
    );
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
