//! The parts of a diagnostic that are about key material, and about keys that were found by their use.

use std::collections::HashSet;

use linger_queries::StoredRow;
use linger_queries::wording::{first_few, key_history, ranges};

use super::leak::Leak;
use super::sources::{self, Sources};

const OTHERS_SHOWN: usize = 5;

impl Leak {
    /// Adds the rows of another leak, and remembers who wrote them if that was other code.
    pub fn absorb(&mut self, other: Self, sources: &Sources) {
        let writer = |leak: &Self| match sources.own_line(&leak.written) {
            Some(line) => Some(sources::shortened(line)),
            None => leak.row().caller.clone(),
        };
        if other.row().is_of_key() {
            let theirs = writer(&other).filter(|it| Some(it) != writer(self).as_ref());
            self.other_writers.extend(theirs);
        }
        self.rows.extend(other.rows);
    }

    /// The title of a leak of key material or of keys.
    pub fn title_for_key(&self, place: &str) -> String {
        let row = self.row();
        let keys = HashSet::<&str>::from_iter(self.rows.iter().map(|it| &*it.secret)).len();
        let (secret, words) = (row.named_secret(), self.words_for(row));
        match (&self.key_origin, keys) {
            (None, _) => format!("key material from `{secret}` is left in {place}: {words}"),
            (Some(_), 1) => {
                format!("a key that was made from `{secret}` is left in {place}: {words}")
            }
            (Some(_), _) => format!(
                "{keys} keys that were made from `{secret}` are left in {place}, such as {words}"
            ),
        }
    }

    fn words_for(&self, row: &StoredRow) -> String {
        if let Some(material) = &row.material {
            return row.description.as_ref().unwrap_or(material).clone();
        }
        let used_as = self.key_origin.as_ref().map_or("a key", |it| &it.used_as);
        let spelling = (row.encoding.as_ref()).map_or(String::new(), |it| format!(", as {it}"));
        match row.copies {
            0 => format!("bytes {} of {used_as}{spelling}", ranges(&row.positions)),
            _ => format!("the whole of {used_as}{spelling}"),
        }
    }

    /// Says where the key came from, and what the rows after the first hold.
    pub fn notes_on_key(&self) -> Vec<String> {
        let row = self.row();
        let history = self.key_origin.as_ref().map(key_history);
        let mut notes = Vec::from_iter(history.map(|it| format!("`{}` was {it}", row.secret)));
        let (own, others): (Vec<_>, Vec<_>) =
            self.rows.iter().partition(|it| it.secret == row.secret);
        // The first row of each material exposes most, and stands for the shorter pieces of it.
        let mut seen = HashSet::from([&row.material]);
        let materials = own.into_iter().filter(|it| seen.insert(&it.material));
        let materials = first_few(materials.map(|it| self.words_for(it)), OTHERS_SHOWN);
        let keys = others.iter().map(|it| format!("`{}`", it.secret));
        let lists = [
            ("also left there:", materials),
            ("the other keys:", first_few(keys, OTHERS_SHOWN)),
            (
                "also written by:",
                first_few(&self.other_writers, OTHERS_SHOWN),
            ),
        ];
        let lists = lists.into_iter().filter(|(_, list)| !list.is_empty());
        notes.extend(lists.map(|(lead, list)| format!("{lead} {list}")));
        notes
    }
}
