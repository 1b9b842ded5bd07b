//! A scenario that is still being worked out, and the steps that a user adds to it by hand.

use crate::document::{Data, Document, Origin, Value};
use crate::error::{Error, Source};
use crate::exec::PartialScenario;
use crate::fields::Table;
use crate::folder::Folder;
use crate::guest::Guest;
use crate::scenario::Options;
use crate::script::{Script, Step};
use crate::template::Expander;
use crate::{seeded, steps};

/// The name of the secret of a draft that has none.
const MADE_UP_NAME: &str = "secret";
const MADE_UP_BYTES: usize = 16;
const LETTERS: &[u8] = b"ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz23456789";
/// The number of steps that [`complete`] appends.
pub(crate) const ADDED_STEPS: usize = 2;

/// Makes a valid scenario of a draft: it gets a secret and a last snapshot, and loses its checks.
pub(crate) fn complete(draft: &Document, options: &Options) -> Document {
    let mut document = draft.clone();
    document.entries.retain(|it| it.key != "checks");
    if let Data::Array(steps) = member(&mut document, "steps", Data::Array(Vec::new())) {
        for (action, text) in [("sleep", "1s"), ("snapshot", "the end of the draft")] {
            let mut step = Document::default();
            step.push(action, text);
            steps.push(step.into());
        }
    }
    if let Data::Table(secrets) = member(&mut document, "secrets", Data::Table(Document::default()))
    {
        let bytes = seeded::bytes(options.seed, MADE_UP_NAME, MADE_UP_BYTES).into_iter();
        let made_up =
            String::from_iter(bytes.map(|it| char::from(LETTERS[usize::from(it) % LETTERS.len()])));
        // The options replace these values.
        let given = options.secrets.iter().map(|it| &*it.name);
        let lacks_any = secrets.is_empty() && options.secrets.is_empty();
        for name in given.chain(lacks_any.then_some(MADE_UP_NAME)) {
            member(secrets, name, Data::String(made_up.clone()));
        }
    }
    document
}

fn member<'a>(document: &'a mut Document, key: &str, default: Data) -> &'a mut Data {
    let at = document.entries.iter().position(|it| it.key == key);
    let at = at.unwrap_or_else(|| {
        let value = Value {
            data: default,
            origin: Origin::Unknown,
        };
        document.push(key, value);
        document.entries.len() - 1
    });
    &mut document.entries[at].value.data
}

impl Script {
    /// Reads one step, written as a TOML table, which may name this script's secrets.
    pub fn read_step(&self, text: &str, seed: u64) -> Result<Step, Error> {
        let source = Source {
            path: "the step".into(),
            text: format!("step = {text}"),
        };
        let read = || {
            let document = Document::parse(&source.text)?;
            let field = Table::new(&document, (0..0).into()).required("step", "")?;
            let table = field.table()?;
            if let Some(exec) = table.get("exec") {
                return Err(exec
                    .bad_key("an `exec` step cannot be added to a running guest")
                    .help("use `run`"));
            }
            let mut expander = Expander::new(&source.text, &self.secrets, seed);
            expander.watched = self.watched.iter().map(|it| it.name.clone()).collect();
            let mut partial = PartialScenario::new(&Folder::BuiltIn, None, Guest::default());
            steps::step(
                &table,
                steps::action_field(&table)?,
                &mut expander,
                &mut partial,
            )
        };
        read().map_err(|mistake| source.explain(mistake))
    }
}
