//! The `steps` array.

use std::collections::HashSet;
use std::time::Duration;

use crate::error::{Mistake, Parsed};
use crate::fields::{Field, Table};
use crate::script::{Action, Moment, Occasion, SleepState, Step, Text};
use crate::template::Expander;
use crate::{exec, keyboard, limits, tls};

/// Each action, with the keys that it takes besides `timeout`.
pub(crate) const ACTIONS: &[(&str, &[&str])] = &[
    ("run", &["stdin", "status", "expect"]),
    ("exec", exec::KEYS),
    ("get", &["headers", "port", "tls", "expect"]),
    ("post", &["body", "headers", "port", "tls", "expect"]),
    ("send", &["port", "udp", "tls", "expect"]),
    ("serial", &["expect"]),
    ("type", &["expect"]),
    ("wait", &[]),
    ("sleep", &[]),
    (
        "snapshot",
        &["on_call", "on_return", "on_access", "process"],
    ),
    ("reboot", &[]),
    ("suspend", &["asleep"]),
];

const OCCASIONS: [(&str, Occasion); 3] = [
    ("on_call", Occasion::Call),
    ("on_return", Occasion::Return),
    ("on_access", Occasion::Access),
];

const HTTP_PORT: u16 = 80;
const HTTPS_PORT: u16 = 443;
const LABEL_CHARACTERS: usize = 100;

pub(crate) fn read(
    array: Field,
    expander: &mut Expander,
    partial: &mut exec::PartialScenario,
) -> Parsed<Vec<Step>> {
    let (mut steps, mut tls_fields) = (Vec::new(), Vec::new());
    let mut snapshots = HashSet::new();
    // The first armed snapshot that has not yet been followed by a step in which the guest runs.
    let mut never_taken = None;
    for item in array.items(limits::STEPS)? {
        let table = item.table()?;
        let field = action_field(&table)?;
        let step = step(&table, field, expander, partial)?;
        claim_snapshot_names(&table, field, &step.action, &mut snapshots)?;
        let hibernates = matches!(
            step.action,
            Action::Suspend {
                to: SleepState::Disk,
                ..
            }
        );
        if hibernates && partial.guest.swap_mib == 0 {
            return Err(field
                .bad_value("a suspend to disk writes its image to swap, and this guest has none")
                .help("give [guest] a `swap_mib` that is as large as its `memory_mib`"));
        }
        never_taken = match step.action {
            Action::Snapshot { .. } => {
                never_taken.or(occasions(&table).next().map(|(field, _)| field))
            }
            _ => None,
        };
        steps.push(step);
        tls_fields.push(table.get("tls"));
    }
    let declared = expander.secrets.iter().chain(&partial.watched);
    let taken = (declared.map(|it| &*it.name)).chain(expander.watched.iter().map(|it| &**it));
    tls::check_keys(&steps, &tls_fields, &Vec::from_iter(taken))?;
    if let Some(field) = never_taken {
        return Err(field
            .bad_key("this snapshot is armed, but the guest never runs again")
            .help("put it before the step that causes the call, the return or the access"));
    }
    if snapshots.is_empty() {
        return Err(array
            .bad_key("no step takes a snapshot, so the run would record nothing")
            .help(r#"add one, as in: { snapshot = "end" }"#));
    }
    Ok(steps)
}

/// Adds the names of a step's snapshots to `taken`, and refuses a name that is already there.
fn claim_snapshot_names(
    table: &Table,
    field: Field,
    action: &Action,
    taken: &mut HashSet<String>,
) -> Parsed<()> {
    let names = action.snapshots();
    let Some(index) = names.iter().position(|&name| !taken.insert(name.clone())) else {
        return Ok(());
    };
    let name = names[index];
    let message = format!("an earlier snapshot is also named `{name}`");
    Err(match (action, table.get("at")) {
        (Action::Exec(_), Some(at)) if names[..index].contains(&name) => at
            .bad_value(message)
            .help("list each function once; `exit` and `after` are the step's own snapshots"),
        (Action::Exec(_), _) => field.bad_value(message).help(
            r#"add a `prefix`, such as "second-", to make this step's snapshot names unique"#,
        ),
        _ => field
            .bad_value(message)
            .help("give each snapshot a name of its own"),
    })
}

/// Finds the step's one action, and checks that every other key belongs to it.
pub(crate) fn action_field<'a>(table: &Table<'a>) -> Parsed<Field<'a>> {
    let names: Vec<_> = ACTIONS.iter().map(|(name, _)| *name).collect();
    let mut known = names.clone();
    known.push("timeout");
    for key in ACTIONS.iter().flat_map(|(_, keys)| *keys) {
        if !known.contains(key) {
            known.push(key);
        }
    }
    table.allow_only(&known)?;

    let mut actions = table.fields().filter_map(|field| {
        let (_, keys) = ACTIONS.iter().find(|(name, _)| *name == field.key)?;
        Some((field, keys))
    });
    let Some((action, keys)) = actions.next() else {
        return Err(Mistake::new(table.origin, "this step has no action")
            .help(format!("give it one of `{}`", names.join("`, `"))));
    };
    if let Some((second, _)) = actions.next() {
        let both = format!("`{}` and `{}`", action.key, second.key);
        return Err(second
            .bad_key(format!("this step has two actions, {both}"))
            .help("make them two steps"));
    }
    let belonging = [*keys, &["timeout"]].concat();
    let belongs = |field: &Field| field.key == action.key || belonging.contains(&field.key);
    if let Some(stray) = table.fields().find(|field| !belongs(field)) {
        let message = format!("`{}` does not belong to a `{}` step", stray.key, action.key);
        let help = format!("`{}` takes `{}`", action.key, belonging.join("`, `"));
        return Err(stray.bad_key(message).help(help));
    }
    Ok(action)
}

pub(crate) fn step(
    table: &Table,
    field: Field,
    expander: &mut Expander,
    partial: &mut exec::PartialScenario,
) -> Parsed<Step> {
    let action = match field.key {
        "exec" => Action::Exec(exec::read(table, field, expander, partial)?.into()),
        "run" => run(table, field, expander)?,
        "get" | "post" => http(table, field, expander)?,
        "send" => send(table, field, expander)?,
        "serial" => Action::Serial(nonempty_text(field, expander)?),
        "type" => {
            refuse_empty(field)?;
            Action::Type(keyboard::keystrokes(field, expander)?)
        }
        "wait" => Action::Wait(nonempty_text(field, expander)?.bytes),
        "sleep" => Action::Sleep(field.duration()?),
        "snapshot" => snapshot(table, field)?,
        "reboot" => match field.choice(&["warm", "kexec"], |name| name)? {
            "warm" => Action::WarmReboot,
            _ => Action::Kexec,
        },
        "suspend" => Action::Suspend {
            to: field.choice(&[SleepState::Ram, SleepState::Disk], SleepState::name)?,
            asleep: table.optional("asleep", |field| snapshot_name(field, ""))?,
        },
        key => unreachable!("`{key}` is not among the actions"),
    };
    let expect = table.optional("expect", |field| nonempty_text(field, expander))?;
    Ok(Step {
        expect: expect.map(|text| text.bytes),
        timeout: timeout(table, &action)?,
        label: label(field)?,
        action,
    })
}

fn timeout(table: &Table, action: &Action) -> Parsed<Duration> {
    let minute = Duration::from_secs(60);
    let Some(field) = table.get("timeout") else {
        return Ok(match action {
            Action::Run { .. } | Action::Exec(_) | Action::WarmReboot | Action::Kexec => 2 * minute,
            Action::Suspend { .. } => 5 * minute,
            Action::Sleep(duration) => minute + *duration,
            Action::Type(keys) => minute + Duration::from_millis(200) * keys.len() as u32,
            Action::Serial(text) => minute + Duration::from_millis(2) * text.bytes.len() as u32,
            _ => minute,
        });
    };
    let timeout = field.duration()?;
    match action {
        Action::Sleep(duration) if timeout <= *duration => Err(field
            .bad_value("this `timeout` ends before the sleep does")
            .help("a `sleep` needs no `timeout`")),
        _ => Ok(timeout),
    }
}

fn label(field: Field) -> Parsed<String> {
    let text = field.one_or_list(Field::string)?.join(" ");
    let start: String = text.chars().take(LABEL_CHARACTERS).collect();
    let ellipsis = if start.len() < text.len() { "..." } else { "" };
    Ok(format!("{} = {start:?}{ellipsis}", field.key))
}

fn refuse_empty(field: Field) -> Parsed<()> {
    match field.string()? {
        "" => Err(field.bad_value(format!("`{}` is empty", field.key))),
        _ => Ok(()),
    }
}

pub(crate) fn nonempty_text(field: Field, expander: &mut Expander) -> Parsed<Text> {
    refuse_empty(field)?;
    expander.text(field)
}

fn run(table: &Table, field: Field, expander: &mut Expander) -> Parsed<Action> {
    let command = nonempty_text(field, expander)?;
    let use_stdin = "pass such data in `stdin`, which takes any bytes";
    if command.bytes.contains(&0) {
        return Err(field
            .bad_value("a command cannot hold a NUL byte")
            .help(use_stdin));
    }
    if command.bytes.len() > limits::COMMAND_BYTES {
        let (length, limit) = (command.bytes.len(), limits::COMMAND_BYTES);
        return Err(field
            .bad_value(format!(
                "the command has {length} bytes, and the limit is {limit}"
            ))
            .help(use_stdin));
    }
    let stdin = table.optional("stdin", |field| expander.text(field))?;
    let status = table.optional("status", |field| field.integer(0..=255))?;
    Ok(Action::Run {
        command,
        stdin: stdin.unwrap_or_default(),
        status: status.unwrap_or(0),
    })
}

fn port(field: Field) -> Parsed<u16> {
    field.integer(1..=u16::MAX)
}

fn http(table: &Table, field: Field, expander: &mut Expander) -> Parsed<Action> {
    let path = expander.text(field)?;
    if !path.bytes.starts_with(b"/") {
        return Err(field
            .bad_value("an HTTP path starts with `/`")
            .help("the request always goes to the guest; `port` says where"));
    }
    let breaks_request = |byte: &u8| *byte == b' ' || byte.is_ascii_control();
    if path.bytes.iter().any(breaks_request) {
        return Err(field
            .bad_value("an HTTP path cannot hold a space or a control character")
            .help("write `%20` for a space, and `{{name|url}}` for a secret"));
    }
    let headers = table.optional("headers", |headers| {
        let fields = headers.table()?.fields();
        fields.map(|field| header(field, expander)).collect()
    })?;
    let body = table.optional("body", |field| expander.text(field))?;
    let tls = tls::read(table)?;
    let usual_port = tls.as_ref().map_or(HTTP_PORT, |_| HTTPS_PORT);
    Ok(Action::Http {
        path,
        headers: headers.unwrap_or_default(),
        body: (field.key == "post").then(|| body.unwrap_or_default()),
        port: table.optional("port", port)?.unwrap_or(usual_port),
        tls,
    })
}

fn header(field: Field, expander: &mut Expander) -> Parsed<(String, Text)> {
    let in_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    if field.key.is_empty() || !field.key.bytes().all(in_token) {
        return Err(field.bad_key(format!("`{}` cannot name an HTTP header", field.key)));
    }
    let value = expander.text(field)?;
    if value.bytes.iter().any(|byte| b"\r\n\0".contains(byte)) {
        return Err(field
            .bad_value("an HTTP header cannot hold a line break or a NUL")
            .help("encode a secret with `|base64`, `|hex` or `|url`"));
    }
    Ok((field.key.to_owned(), value))
}

fn send(table: &Table, field: Field, expander: &mut Expander) -> Parsed<Action> {
    let data = expander.text(field)?;
    let udp = table.optional("udp", Field::boolean)?.unwrap_or(false);
    if udp && data.bytes.len() > limits::DATAGRAM_BYTES {
        let (length, limit) = (data.bytes.len(), limits::DATAGRAM_BYTES);
        return Err(field
            .bad_value(format!(
                "the datagram has {length} bytes, and the limit is {limit}"
            ))
            .help("send it over TCP"));
    }
    let tls = tls::read(table)?;
    if let Some(field) = table.get("tls").filter(|_| udp && tls.is_some()) {
        return Err(field.bad_key("TLS needs TCP, so `tls` cannot go with `udp`"));
    }
    Ok(Action::Send {
        data,
        port: port(table.required("port", "port = 7")?)?,
        udp,
        tls,
    })
}

fn snapshot(table: &Table, field: Field) -> Parsed<Action> {
    Ok(Action::Snapshot {
        name: snapshot_name(field, "")?,
        when: moment(table)?,
    })
}

pub(crate) fn snapshot_name(field: Field, prefix: &str) -> Parsed<String> {
    let name = format!("{prefix}{}", field.nonblank_string()?);
    if name.len() > limits::NAME_BYTES || name.contains(char::is_control) {
        return Err(field.bad_value(format!(
            "a snapshot's name has at most {} bytes, and no control character",
            limits::NAME_BYTES
        )));
    }
    Ok(name)
}

fn occasions<'a>(table: &Table<'a>) -> impl Iterator<Item = (Field<'a>, Occasion)> {
    table.fields().filter_map(|field| {
        let (_, occasion) = OCCASIONS.iter().find(|(key, _)| *key == field.key)?;
        Some((field, *occasion))
    })
}

fn moment(table: &Table) -> Parsed<Option<Moment>> {
    let mut occasions = occasions(table);
    let first = occasions.next();
    if let (Some(process), None | Some((_, Occasion::Access))) = (table.get("process"), first) {
        return Err(process.bad_key("`process` goes with `on_call` or `on_return`"));
    }
    let Some((field, occasion)) = first else {
        return Ok(None);
    };
    if let Some((second, _)) = occasions.next() {
        let both = format!("`{}` and `{}`", field.key, second.key);
        return Err(second
            .bad_key(format!(
                "this snapshot has two moments at which to be taken, {both}"
            ))
            .help("make them two snapshots"));
    }
    Ok(Some(Moment {
        occasion,
        symbol: field.nonblank_string()?.to_owned(),
        process: table
            .optional("process", Field::nonblank_string)?
            .map(str::to_owned),
    }))
}
