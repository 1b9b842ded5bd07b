//! The `linger>` prompt, which Ctrl-] opens.

use std::time::Duration;

use super::keyboard::Keyboard;
use crate::failure::Result;
use crate::output::{escape_controls, print};

pub const ESCAPE_KEY: u8 = 0x1d;
pub const CTRL_C: u8 = 0x03;
pub const CTRL_D: u8 = 0x04;
const CTRL_U: u8 = 0x15;
const PROMPT: &str = "linger> ";

pub const HELP: &str = r#"where        Show where the secret lives now, and store that as a run.
type TEXT    Type a line into the shell. {{NAME}} in it stands for a secret.
step {...}   Play a scenario's step, such as { post = "/login", body = "pw={{NAME|url}}" }.
quit         End the guest.
An empty line goes back to the shell, and Ctrl-C ends a step."#;

pub enum Request {
    Nothing,
    Where,
    /// The step is a TOML table.
    Step(String),
    Quit,
    Help,
}

/// Shows the prompt and reads one line. The keys may have been typed ahead, so this edits by itself.
pub fn read(keyboard: &mut Keyboard, hide: &dyn Fn(&[u8]) -> Vec<u8>) -> Result<Request> {
    let mut line = Vec::new();
    let shown =
        |line: &[u8]| PROMPT.to_owned() + &escape_controls(&String::from_utf8_lossy(&hide(line)));
    print("\n")?;
    let mut drawn = String::new();
    loop {
        if keyboard.pending.is_empty() && !keyboard.is_at_end {
            if keyboard.is_terminal() {
                redraw(&mut drawn, shown(&line))?;
            }
            keyboard.read(Duration::MAX)?;
            continue;
        }
        match keyboard.pending.pop_front() {
            None | Some(b'\r' | b'\n') => break,
            Some(CTRL_C) => {
                line.clear();
                break;
            }
            Some(CTRL_D) if line.is_empty() => return Ok(Request::Quit),
            Some(CTRL_U) => line.clear(),
            // One character of UTF-8 goes, with its continuation bytes.
            Some(0x7f | 0x08) => while line.pop().is_some_and(|it: u8| it & 0xc0 == 0x80) {},
            Some(byte) => line.extend((!byte.is_ascii_control()).then_some(byte)),
        }
    }
    redraw(&mut drawn, shown(&line))?;
    print("\n")?;
    Ok(parse(&String::from_utf8_lossy(&line)))
}

/// Erases and prints only what differs, so that a line that has wrapped is not repeated.
fn redraw(drawn: &mut String, wanted: String) -> Result {
    let same = (drawn.chars().zip(wanted.chars()))
        .take_while(|(a, b)| a == b)
        .count();
    let erased = "\x08 \x08".repeat(drawn.chars().count() - same);
    print(erased + &String::from_iter(wanted.chars().skip(same)))?;
    *drawn = wanted;
    Ok(())
}

fn parse(line: &str) -> Request {
    let line = line.trim_start();
    match line.split_once(' ').unwrap_or((line, "")) {
        ("", _) => Request::Nothing,
        ("where", "") => Request::Where,
        ("quit" | "exit", _) => Request::Quit,
        ("step", table) if !table.is_empty() => Request::Step(table.into()),
        ("type", text) => Request::Step(format!("{{ serial = {} }}", quoted(&format!("{text}\n")))),
        _ => Request::Help,
    }
}

/// A string of JSON is also one of TOML.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
