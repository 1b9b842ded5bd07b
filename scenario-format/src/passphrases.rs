//! Opens encrypted keys with the scenario's other secrets.

use crate::document::{Data, Document};
use crate::phrase::Phrase;
use crate::script::Secret;
use crate::secrets::Declared;

/// A passphrase that no step sends is one that the program has by itself. It cannot be followed, so it
/// is moved from the tracked secrets to `declared.unsent_passphrases`.
pub(crate) fn open_keys(declared: &mut Declared, scenario: &Document) {
    let mut all = declared.tracked.iter().chain(&declared.watched);
    // A key that is still encrypted always has a notice.
    if all.all(|it| it.decoded.notices.is_empty()) {
        return;
    }
    let is_sent = |it: &Secret| has_placeholder(scenario, &it.name);
    let (mut sent, unsent): (Vec<_>, Vec<_>) = declared.tracked.iter().cloned().partition(is_sent);
    sent.extend_from_slice(&declared.watched);
    for key in declared.tracked.iter_mut().chain(&mut declared.watched) {
        key.open_with(&sent);
        let (mut known, mut notices) = (sent.clone(), Vec::new());
        for passphrase in &unsent {
            let opened_before = key.decoded.ciphertext_positions.clone();
            known.push(passphrase.clone());
            key.open_with(&known);
            if key.decoded.ciphertext_positions != opened_before {
                declared.unsent_passphrases.push(passphrase.clone());
                notices.push(format!(
                    "was opened, but no step sends {{{{{}}}}}, so that passphrase is not looked for",
                    passphrase.name
                ));
            }
        }
        key.decoded.notices.extend(notices);
    }
    (declared.tracked).retain(|it| !declared.unsent_passphrases.contains(it));
}

/// Whether any text in `document` has `{{name}}`, alone or in a phrase.
fn has_placeholder(document: &Document, name: &str) -> bool {
    (document.entries.iter()).any(|entry| is_in_value(&entry.value.data, name))
}

fn is_in_value(data: &Data, name: &str) -> bool {
    match data {
        Data::String(text) => is_in_text(text, name),
        Data::Array(items) => items.iter().any(|item| is_in_value(&item.data, name)),
        Data::Table(table) => has_placeholder(table, name),
        _ => false,
    }
}

fn is_in_text(mut text: &str, name: &str) -> bool {
    while let Some((_, inside)) = text.split_once("{{") {
        text = match Phrase::read(inside.trim_start_matches('{')) {
            Ok((phrase, _)) if phrase.names(name) => return true,
            Ok((_, rest)) => rest,
            Err(_) => inside,
        };
    }
    false
}
