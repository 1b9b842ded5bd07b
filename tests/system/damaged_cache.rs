//! Damages the booted machine in a cache of its own.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use linger_support::{Answer, PASSWORD, Site};

#[test]
#[ignore = "boots three guests; build-cache/tests/damage.rs is its short form"]
fn a_damaged_machine_is_named_and_booted_again() {
    let site = Site::new();
    let cache = site.cache_without_boots();
    let steps = "steps = [{ run = ': {{s}}' }, { snapshot = 'a' }]";
    site.write(
        "scenario.toml",
        format!("{steps}\nsecrets.s = '{PASSWORD}'"),
    );
    let mut command = site.command(&["run", "scenario.toml"]);
    let mut run = || Answer::of(command.env("LINGER_CACHE", &cache));
    run().expect(0);

    let mut entries = fs::read_dir(cache.join("entries")).unwrap().flatten();
    let machine_in = |entry: &fs::DirEntry| entry.path().join("files/machine");
    let entry = entries.find(|it| machine_in(it).exists()).unwrap();
    let open = || {
        File::options()
            .write(true)
            .open(machine_in(&entry))
            .unwrap()
    };
    let damage = format!("the cache entry {} is damaged", entry.file_name().display());
    let repair = format!("Booting the guest again, because {damage}");

    open().set_len(1 << 20).unwrap();
    let repaired = run().expect(0).says(&repair);
    assert!(!repaired.stderr.contains("Building"), "{}", repaired.stderr);

    // A failing disk changes neither a file's size nor its time.
    let file = open();
    let modified = file.metadata().unwrap().modified().unwrap();
    file.write_all_at(&[0xff; 64], 0).unwrap();
    file.set_modified(modified).unwrap();
    run().expect(3).says(&damage);
    run().expect(0).says(&repair);
}
