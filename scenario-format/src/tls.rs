//! The key `tls` of the steps `get`, `post` and `send`.

use std::net::IpAddr;

use crate::error::Parsed;
use crate::fields::{Field, Table};
use crate::limits;
use crate::script::{Action, Step, Tls, TlsCipher, TlsVersion, is_name};

pub(crate) const KEYS: &[&str] = &["version", "cipher", "server_name", "alpn", "keys"];

/// The secret that a session's keys belong to, unless its step names another.
const KEYS_NAME: &str = "tls_keys";
const HOST_NAME_BYTES: usize = 253;
const LABEL_BYTES: usize = 63;

/// Gives `None` for a step without TLS.
pub(crate) fn read(step: &Table) -> Parsed<Option<Tls>> {
    let Some(field) = step.get("tls") else {
        return Ok(None);
    };
    let usual = Tls {
        keys: Some(KEYS_NAME.to_owned()),
        ..Tls::default()
    };
    if let Ok(is_on) = field.boolean() {
        return Ok(is_on.then_some(usual));
    }
    let Ok(table) = field.table() else {
        let version = Some(version(field)?);
        return Ok(Some(Tls { version, ..usual }));
    };
    table.allow_only(KEYS)?;
    Ok(Some(Tls {
        version: table.optional("version", version)?,
        cipher: table.optional("cipher", |it| it.choice(TlsCipher::ALL, TlsCipher::name))?,
        server_name: table.optional("server_name", server_name)?,
        alpn: table.optional("alpn", alpn)?,
        keys: table.optional("keys", keys)?.unwrap_or(usual.keys),
    }))
}

fn version(field: Field) -> Parsed<TlsVersion> {
    let help = r#"write tls = true, tls = "1.2" or tls = { version = "1.3" }"#;
    (field.choice(TlsVersion::ALL, TlsVersion::name)).map_err(|mistake| mistake.help(help))
}

fn server_name(field: Field) -> Parsed<String> {
    let name = field.string()?;
    let is_label = |label: &str| {
        let is_allowed = |it: u8| it.is_ascii_alphanumeric() || b"-_".contains(&it);
        (1..=LABEL_BYTES).contains(&label.len())
            && label.bytes().all(is_allowed)
            && label.trim_matches('-') == label
    };
    if name.len() > HOST_NAME_BYTES
        || !name.split('.').all(is_label)
        || name.parse::<IpAddr>().is_ok()
    {
        return Err(field
            .bad_value("this is not a host's name")
            .help("the request always goes to the guest; give a name such as \"shop.test\""));
    }
    Ok(name.to_owned())
}

fn alpn(field: Field) -> Parsed<String> {
    match field.nonblank_string()? {
        name if name.len() > u8::MAX.into() => {
            Err(field.bad_value("a protocol's name has at most 255 bytes"))
        }
        name => Ok(name.to_owned()),
    }
}

fn keys(field: Field) -> Parsed<Option<String>> {
    match (field.boolean(), field.string()) {
        (Ok(is_on), _) => Ok(is_on.then(|| KEYS_NAME.to_owned())),
        (_, Ok(name)) if is_name(name.as_bytes()) => Ok(Some(name.to_owned())),
        _ => Err(field
            .bad_value("`keys` needs a name for the session's keys, or false")
            .help(format!(
                "use up to {} letters, digits, `_` and `-`",
                limits::NAME_BYTES
            ))),
    }
}

/// Refuses keys that have the name of another secret, or are too many. `fields` has the key `tls` of
/// each of `steps`, and `taken` the names of the secrets that no `exec` step gives birth to.
pub(crate) fn check_keys(steps: &[Step], fields: &[Option<Field>], taken: &[&str]) -> Parsed<()> {
    let births = steps.iter().flat_map(|step| match &step.action {
        Action::Exec(exec) => &exec.births[..],
        _ => &[],
    });
    let taken = Vec::from_iter(births.map(|it| &*it.name).chain(taken.iter().copied()));
    let sessions = (steps.iter().zip(fields))
        .filter_map(|(step, &field)| Some((step.action.tls()?.keys.as_deref()?, field?)));
    for (earlier, (name, field)) in sessions.enumerate() {
        if taken.contains(&name) {
            return Err(field
                .bad_value(format!(
                    "this session's keys are named `{name}`, and so is another secret"
                ))
                .help(r#"name them, as in: tls = { keys = "session" }"#));
        }
        if earlier == limits::TLS_SESSIONS {
            return Err(field
                .bad_value(format!(
                    "the keys of at most {earlier} TLS sessions can be searched for"
                ))
                .help("leave those of the others out with: tls = { keys = false }"));
        }
    }
    Ok(())
}
