//! Confirms findings without taint. `linger dump` replays a run with nothing tainted, and this looks
//! for the secret's bytes in the RAM that it writes.

use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::FileExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use linger_support::Site;
use object::ReadCache;
use object::elf::{FileHeader64, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};

use crate::suite;
use crate::table::{self, finding_id};

/// So many bytes in a row are no match by chance.
const PIECE_BYTES: usize = 8;
/// A row that is all zeros but for so few bytes has single keys of a keyboard.
const KEYS_IN_A_ROW: usize = 3;
const PAGE: u64 = 4096;

/// The largest copy in RAM that each check counts. A release is looked at once its call has had
/// 1,000 instructions in which to wipe it, or halfway to its being overwritten if that is sooner.
const LEFTOVERS: &str = "
    WITH counted AS (SELECT * FROM checks JOIN check_findings USING (run, seq)),
    copies AS (
        SELECT check_name, it.run, it.secret, address, content, secret_bytes, it.material, it.form, guest_ns AS ns
        FROM counted JOIN residue it ON it.id = residue_id AND place = 'ram'
        JOIN snapshots ON snapshots.run = it.run AND snapshots.name = it.snapshot
        UNION ALL
        SELECT check_name, it.run, it.secret, address, content, secret_bytes, it.material, it.form,
               guest_ns + min(4000, (coalesce(cleared_ns, ended_ns) - guest_ns) / 2)
        FROM counted JOIN releases it ON it.id = release_id JOIN runs ON runs.name = it.run)
    SELECT check_name, run, secret, address, content, form IN ('plain', 'encoded'), ns,
           max(coalesce(secret_bytes, 0) * 1e6 + length(content))
    FROM copies GROUP BY check_name, run";

struct Leftover {
    id: String,
    run: String,
    secret: String,
    address: u64,
    content: Vec<u8>,
    is_readable: bool,
    ns: u64,
}

fn leftovers(site: &Site) -> Vec<Leftover> {
    let store = site.store();
    let mut statement = store.prepare(LEFTOVERS).unwrap();
    let rows = statement.query_map([], |row| {
        Ok(Leftover {
            id: row.get(0)?,
            run: row.get(1)?,
            secret: row.get(2)?,
            address: row.get(3)?,
            content: row.get(4)?,
            is_readable: row.get(5)?,
            ns: row.get(6)?,
        })
    });
    let of_finding = |it: Leftover| {
        let id = finding_id(&it.id)?.to_owned();
        Some(Leftover { id, ..it })
    };
    Vec::from_iter(rows.unwrap().map(Result::unwrap).filter_map(of_finding))
}

/// Confirms the findings that the runs have shown, and whose ids are wanted.
pub fn confirm(site: &Site, is_wanted: impl Fn(&str) -> bool) {
    let leftovers = leftovers(site);
    let names: Vec<String> =
        site.column("SELECT DISTINCT check_name FROM checks JOIN check_findings USING (run, seq)");
    let ids = names.iter().filter_map(|it| finding_id(it));
    let is_confirmed = |id: &str| {
        let leftover = leftovers.iter().find(|it| it.id == id);
        leftover.is_some_and(|it| it.is_in_ram_at(site, it.ns))
    };
    let unconfirmed = ids.filter(|it| is_wanted(it) && !is_confirmed(it));
    assert_eq!(Vec::from_iter(unconfirmed), [""; 0]);
}

/// Shows that the search can fail, by looking at a copy's place before the secret has entered.
pub fn assert_a_clean_moment_is_not_confirmed(site: &Site) {
    let entered: u64 = site.value("SELECT min(written_ns) FROM flows");
    assert!(!leftovers(site)[0].is_in_ram_at(site, entered - 1000));
}

impl Leftover {
    fn is_in_ram_at(&self, site: &Site, ns: u64) -> bool {
        let time = ns.to_string();
        (site.linger(&["dump", "--run", &self.run, "--time", &time, "-o", "core"])).expect(0);
        let core = File::open(site.path("core")).unwrap();
        if self.content.iter().filter(|&&it| it != 0).count() <= KEYS_IN_A_ROW {
            return self.is_scattered_in(&core, site);
        }
        let there = read_ram(&core, self.address, PAGE.min(self.content.len() as u64));

        // Only linger knows what the guest has computed, such as a session's key.
        let declared = self.declared_value().filter(|_| self.is_readable);
        let needles = declared
            .as_deref()
            .map_or(vec![self.content.clone()], spellings);
        let pieces = needles.iter().flat_map(|it| it.windows(PIECE_BYTES));
        let pieces = HashSet::<&[u8]>::from_iter(pieces.filter(|it| is_varied(it)));
        let hits = there.windows(PIECE_BYTES).filter(|it| pieces.contains(it));
        // The allocator's pointer may lie in the middle of a short key.
        let in_place = there.iter().zip(declared.iter().flatten());
        let in_place = in_place.filter(|(a, b)| a == b).count();
        let (hits, source) = (hits.count(), declared.map_or("row's", |_| "scenario's"));
        println!(
            "{}: {hits} pieces and {in_place} bytes in place of the {source} `{}`",
            self.id, self.secret
        );
        hits > 0 || in_place >= PIECE_BYTES
    }

    /// A password that was typed is left one key at a time, as characters or as X's key codes.
    fn is_scattered_in(&self, core: &File, site: &Site) -> bool {
        let check = format!("FROM checks WHERE check_name LIKE '{}:%'", self.id);
        let condition: String = site.value(&format!("SELECT condition {check}"));
        let rows = format!(
            "FROM residue WHERE (run, snapshot) = (SELECT run, snapshot {check}) AND {condition} ORDER BY id"
        );
        let [addresses, lengths] =
            ["address", "length"].map(|it| site.column::<u64>(&format!("SELECT {it} {rows}")));
        let places = addresses.into_iter().zip(lengths);
        let there = HashSet::<u8>::from_iter(places.flat_map(|it| read_ram(core, it.0, it.1)));
        let password = self.declared_value().unwrap();
        let found = [|it| it, x_key_code].map(|spell: fn(u8) -> u8| {
            let keys = password.iter().filter(|&&it| there.contains(&spell(it)));
            keys.count()
        });
        println!("{}: {found:?} keys among {} values", self.id, there.len());
        found.iter().any(|count| 4 * count >= 3 * password.len())
    }

    fn declared_value(&self) -> Option<Vec<u8>> {
        let row = table::rows().into_iter().find(|it| it.id == self.id)?;
        let mut secrets = suite::load(&row.scenario).script.secrets.into_iter();
        Some(secrets.find(|it| it.name == self.secret)?.value)
    }
}

fn x_key_code(character: u8) -> u8 {
    let rows = [
        ("1234567890", 10),
        ("qwertyuiop", 24),
        ("asdfghjkl", 38),
        ("zxcvbnm", 52),
    ];
    let in_row = |(row, first): (&str, u8)| {
        Some(first + row.find(character.to_ascii_lowercase() as char)? as u8)
    };
    rows.into_iter().find_map(in_row).unwrap()
}

/// Zeros and other filling would be found anywhere.
fn is_varied(piece: &[u8]) -> bool {
    HashSet::<&u8>::from_iter(piece).len() > 2
}

fn spellings(value: &[u8]) -> Vec<Vec<u8>> {
    let widened = |width: usize| {
        let wide = value.iter().map(|&it| u32::from(it).to_le_bytes());
        Vec::from_iter(wide.flat_map(|it| it.into_iter().take(width)))
    };
    vec![
        value.to_vec(),
        value.iter().rev().copied().collect(),
        hex::encode(value).into(),
        hex::encode_upper(value).into(),
        // base64 has other digits for each place at which the value may start in a group.
        BASE64_STANDARD.encode(value).into(),
        BASE64_STANDARD.encode(&value[1..]).into(),
        BASE64_STANDARD.encode(&value[2..]).into(),
        widened(2),
        widened(4),
    ]
}

fn read_ram(core: &File, address: u64, length: u64) -> Vec<u8> {
    let (data, endian) = (ReadCache::new(core), object::LittleEndian);
    let header = FileHeader64::<object::LittleEndian>::parse(&data).unwrap();
    let segments = header.program_headers(endian, &data).unwrap().iter();
    let offset = (segments.filter(|it| it.p_type(endian) == PT_LOAD)).find_map(|it| {
        let inside = address.checked_sub(it.p_paddr(endian))?;
        (inside < it.p_filesz(endian)).then(|| it.p_offset(endian) + inside)
    });
    let mut bytes = vec![0; length as usize];
    core.read_exact_at(&mut bytes, offset.unwrap()).unwrap();
    bytes
}
