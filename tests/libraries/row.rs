//! Puts one operation of one library to the test, which gives a row of the table.

use std::collections::BTreeSet;

use crate::catalogue::{Driver, Kind, Operation};
use crate::play::Play;
use crate::witness::{Find, Witness};

pub const HEADER: &str = "\
    | Operation | Key | Careless: linger finds | Careful: linger finds | Careful: the witness finds | Key finder |\n\
    |---|---|---|---|---|---|\n";

/// How much to try.
#[derive(Clone, Copy)]
pub struct Effort {
    /// How many keys the careless driver gets.
    pub keys: u32,
    pub runs_key_finder: bool,
}

/// Returns the row as Markdown. Panics if linger is wrong.
pub fn examine(driver: &Driver, operation: Operation, effort: Effort) -> String {
    let has_key_finder =
        effort.runs_key_finder && ["aes-gcm", "fscrypt", "rsa"].contains(&operation.name);
    let witness = Witness::new(operation, 1);
    let [careless, careful] =
        ["careless", "careful"].map(|mode| Trial::of(driver, &witness, mode, has_key_finder));

    assert!(
        !careless.witnessed.is_empty(),
        "the witness misses the careless driver's key"
    );
    assert_key_is_found(driver, &careless.play);
    for seed in 2..=effort.keys {
        let key = Witness::new(operation, seed);
        assert_key_is_found(
            driver,
            &Play::of(driver, operation, "careless", &key.key(), false),
        );
    }
    assert_eq!(
        careful.play.has_failed,
        !careful.witnessed.is_empty(),
        "linger finds {}, and the witness finds {}",
        careful.by_linger(),
        careful.by_witness()
    );

    let cells = [
        operation.title(),
        operation
            .key_form
            .replace("pkcs8", "PEM")
            .replace("pkcs1", "PEM"),
        materials(&careless.play),
        careful.by_linger(),
        careful.by_witness(),
        match has_key_finder {
            true => [careless, careful]
                .map(|it| it.by_key_finder(&witness))
                .join(", "),
            false => String::new(),
        },
    ];
    format!("| {} |\n", cells.join(" | "))
}

/// A stray copy on the stack or in a register is not enough. linger must find the library's own.
fn assert_key_is_found(driver: &Driver, careless: &Play) {
    let holder = match driver.library.kind {
        Kind::Kernel => "owner = 'kernel'",
        _ => "owner = 'process'",
    };
    let kept = format!(
        "{} AND {holder} AND {PLACE} = 'memory' AND state IS NOT 'freed'",
        careless.counted
    );
    assert!(careless.has_failed, "the careless driver passes");
    assert!(
        careless.site.bytes(&kept) >= 16,
        "the careless driver fails only for stray copies"
    );
}

/// Sorts a row of `residue` into the places that the witness can tell apart.
const PLACE: &str = "CASE WHEN place = 'register' THEN 'registers' WHEN region = 'stack' THEN 'stack' ELSE 'memory' END";

fn materials(play: &Play) -> String {
    play.distinct("coalesce(material, form)").join(", ")
}

/// One mode of a driver, as linger and the witness see it.
struct Trial {
    play: Play,
    witnessed: Vec<Find>,
}

impl Trial {
    fn of(driver: &Driver, witness: &Witness, mode: &str, saves_ram: bool) -> Self {
        let is_kernel = driver.library.kind == Kind::Kernel;
        let play = Play::of(
            driver,
            witness.operation,
            mode,
            &witness.key(),
            saves_ram || is_kernel,
        );
        let witnessed = if is_kernel {
            let finds = witness.search_ram(&play);
            assert_linger_has(&play, &finds);
            finds
        } else {
            witness.check_output(&play);
            witness.search_natively(driver, mode)
        };
        Self { play, witnessed }
    }

    fn by_linger(&self) -> String {
        summary(materials(&self.play), self.play.distinct(PLACE))
    }

    fn by_witness(&self) -> String {
        let names = BTreeSet::from_iter(self.witnessed.iter().map(|it| &*it.name));
        let places = self.witnessed.iter().map(|find| match &*find.place {
            "[stack]" => "stack",
            place if place.ends_with("registers") => "registers",
            _ => "memory",
        });
        let places = BTreeSet::from_iter(places.map(str::to_owned));
        summary(Vec::from_iter(names).join(", "), Vec::from_iter(places))
    }

    fn by_key_finder(&self, witness: &Witness) -> &'static str {
        let finds = witness.run_key_finder(&self.play);
        assert_linger_has(&self.play, &finds);
        match (finds.is_empty(), self.play.has_failed) {
            (false, _) => "finds",
            (true, true) => "misses",
            (true, false) => "nothing",
        }
    }
}

fn summary(what: String, places: Vec<String>) -> String {
    match places.is_empty() {
        true => "nothing".to_owned(),
        false => format!("{what} ({})", places.join(", ")),
    }
}

/// Asserts that linger has a row at the address of each find in the guest's RAM.
fn assert_linger_has(play: &Play, finds: &[Find]) {
    let missed = Vec::from_iter(finds.iter().filter(|it| !play.has_key_in(&it.range)));
    assert!(missed.is_empty(), "linger misses {missed:#x?}");
}
