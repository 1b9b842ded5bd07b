//! Secrets that are born in unmodified code: `secret_from` in an `exec` step, and `from` in `[secrets]`.

use crate::error::Parsed;
use crate::fields::Field;
use crate::limits;
use crate::script::{Birth, BirthLength, BirthPointer, Moment, Occasion};
use crate::secrets::check_name;

pub(crate) const KEYS: &[&str] = &["from", "process", "caller", "only_length"];
pub(crate) const KEYS_IN_EXEC: &[&str] = &["from", "caller", "only_length"];
const EXAMPLE: &str = "getrandom:return:arg1:arg2";

/// Reads a secret of `[secrets]` that has the key `from`.
pub(crate) fn in_secrets(secret: Field) -> Parsed<Birth> {
    from_table(secret, KEYS)
}

/// Reads one entry of `secret_from`, which is a table or just the value of its `from`.
pub(crate) fn in_exec(secret: Field) -> Parsed<Birth> {
    check_name(secret)?;
    match secret.is_table() {
        true => from_table(secret, KEYS_IN_EXEC),
        false => parse(secret.key, secret),
    }
}

fn from_table(secret: Field, keys: &[&str]) -> Parsed<Birth> {
    let table = secret.table()?;
    table.allow_only(keys)?;
    let from = table.required("from", &format!("from = \"{EXAMPLE}\""))?;
    let text = |key| table.optional(key, |it| it.nonblank_string().map(str::to_owned));
    let mut birth = parse(secret.key, from)?;
    birth.moment.process = text("process")?;
    birth.caller = text("caller")?;
    if let Some(field) = table.get("only_length") {
        if let BirthLength::Bytes(_) = birth.length {
            return Err(field.bad_key("`only_length` needs a LENGTH that is an argument"));
        }
        birth.only_length = Some(field.integer(1..=limits::SECRET_BYTES as u64)?);
    }
    Ok(birth)
}

/// The text is split from its end, because a function's name may have colons in it.
fn parse(name: &str, field: Field) -> Parsed<Birth> {
    let wrong = |problem: &str| {
        (field.bad_value(problem)).help(format!(
            "write FUNCTION:WHEN:POINTER:LENGTH, as in {EXAMPLE}"
        ))
    };
    let parts = Vec::from_iter(field.string()?.rsplitn(4, ':').map(str::trim));
    let [length, pointer, when, function] = parts[..] else {
        return Err(wrong("this does not have four parts"));
    };
    if function.is_empty() {
        return Err(wrong("FUNCTION is empty"));
    }
    let occasion = match when {
        "call" => Occasion::Call,
        "return" => Occasion::Return,
        _ => return Err(wrong("WHEN must be `call` or `return`")),
    };
    let pointer = match (pointer, argument(pointer)) {
        (_, Some(number)) => BirthPointer::Argument(number),
        ("result", _) if occasion == Occasion::Return => BirthPointer::Result,
        ("result", _) => return Err(wrong("there is no `result` at the `call`; write `return`")),
        _ => return Err(wrong("POINTER must be `arg1` to `arg6`, or `result`")),
    };
    let most = limits::SECRET_BYTES as u64;
    let length = match (argument(length), length.parse()) {
        (Some(number), _) => BirthLength::Argument(number),
        (_, Ok(bytes)) if (1..=most).contains(&bytes) => BirthLength::Bytes(bytes),
        _ => {
            return Err(wrong(&format!(
                "LENGTH must be `arg1` to `arg6`, or a number from 1 to {most}"
            )));
        }
    };
    Ok(Birth {
        name: name.to_owned(),
        moment: Moment {
            occasion,
            symbol: function.to_owned(),
            process: None,
        },
        pointer,
        length,
        caller: None,
        only_length: None,
    })
}

fn argument(text: &str) -> Option<usize> {
    (1..=6).find(|number| text == format!("arg{number}"))
}
