//! Damaged scenarios are read or refused, and never crash the reader.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use linger_scenario_format::{Options, Scenario};

const PIECES: &str = "{{ }} {{{ | < > <ctrl- \" ' ''' \\ \\u0000 [ ] [[ { } , = . \n \r é 密 \u{feff} 0 -1 99999999999999999999 true";

fn samples() -> Vec<String> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let files = ["scenarios", "examples/debian"].map(|it| fs::read_dir(top.join(it)).unwrap());
    let mut paths = Vec::from_iter(files.into_iter().flatten().map(|it| it.unwrap().path()));
    paths.sort();
    let texts = paths.iter().filter_map(|it| fs::read_to_string(it).ok());
    // A password hash takes too long to compute this often.
    texts
        .map(|it| it.replace("|crypt", "").replace("files =", "# "))
        .collect()
}

#[test]
fn damaged_scenarios_are_read_or_refused() {
    let (folder, samples, mut random) =
        (tempfile::tempdir().unwrap(), samples(), Rng::with_seed(0));
    let (path, pieces) = (
        folder.path().join("a.toml"),
        Vec::from_iter(PIECES.split(' ')),
    );
    let is_read = (0..5000).map(|_| {
        let mut text = Vec::from_iter(samples[random.usize(..samples.len())].chars());
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..text.len());
            let end = text.len().min(start + random.usize(..4));
            text.splice(start..end, pieces[random.usize(..pieces.len())].chars());
        }
        fs::write(&path, String::from_iter(text)).unwrap();
        Scenario::load(&path, &Options::default()).is_ok()
    });
    assert!((100..4900).contains(&is_read.filter(|&it| it).count()));
}
