//! Damages entries in a cache of its own, and checks what their next use does.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, SystemTime};

use linger_build_cache::{Cache, Key, Progress, Prune, files};
use tempfile::TempDir;

const CONTENTS: &str = "the contents";

struct Rig {
    folder: TempDir,
    stages: Arc<Mutex<Vec<String>>>,
}

impl Rig {
    /// Gives a cache with the entries `a` and `b`, and the folder of `a`.
    fn new() -> (Self, PathBuf) {
        let (folder, stages) = (TempDir::new().unwrap(), Arc::default());
        let rig = Self { folder, stages };
        let [a, _] = ["a", "b"].map(|name| rig.get(name, CONTENTS));
        assert_eq!(rig.take_stages(), ["Building", "Building"]);
        (rig, a)
    }

    fn open(&self) -> Cache {
        let stages = self.stages.clone();
        let progress = move |event| {
            if let Progress::Started { stage } = event {
                stages.lock().unwrap().push(stage);
            }
        };
        Cache::open_at(self.folder.path(), Arc::new(progress)).unwrap()
    }

    fn get(&self, name: &str, contents: &str) -> PathBuf {
        let key = Key::new("test", name);
        let built = self.open().artefact(&key, "Building", |stage| {
            files::write(&stage.output().join("file"), contents)?;
            files::write(&stage.output().join("folder/inner file"), contents)
        });
        built.unwrap()
    }

    fn take_stages(&self) -> Vec<String> {
        std::mem::take(&mut self.stages.lock().unwrap())
    }

    /// Uses both entries twice, and gives the stages that this has started.
    fn use_all(&self) -> Vec<String> {
        for name in ["a", "b", "a", "b"] {
            let folder = self.get(name, CONTENTS);
            assert_eq!(files::read_text(&folder.join("file")).unwrap(), CONTENTS);
        }
        self.take_stages()
    }
}

fn repair_of(folder: &Path, cause: &str) -> [String; 1] {
    let id = folder.parent().unwrap().file_name().unwrap().display();
    [format!(
        "Building again, because the cache entry {id} is damaged ({cause})"
    )]
}

/// Changes a byte, and moves the file's time forward by `delay`.
fn overwrite(path: &Path, byte: u8, delay: Duration) {
    let file = File::options().write(true).open(path).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    file.write_all_at(&[byte], 0).unwrap();
    file.set_modified(modified + delay).unwrap();
}

#[test]
fn a_damaged_entry_is_named_and_rebuilt_alone() {
    type Harm = fn(&Path);
    let harms: [(Harm, &str); 6] = [
        (
            |it| fs::write(it.join("file"), "the").unwrap(),
            "file has 3 bytes instead of 12",
        ),
        (
            |it| fs::remove_file(it.join("file")).unwrap(),
            "file is missing",
        ),
        (
            |it| fs::remove_file(it.join("folder/inner file")).unwrap(),
            "folder/inner file is missing",
        ),
        (
            |it| fs::remove_dir_all(it).unwrap(),
            "its files are missing",
        ),
        (
            |it| overwrite(&it.join("file"), b'?', Duration::from_secs(1)),
            "the contents of file have changed",
        ),
        (
            |it| fs::write(it.with_file_name("manifest"), "").unwrap(),
            "its manifest cannot be read",
        ),
    ];
    let (rig, a) = Rig::new();
    for (harm, cause) in harms {
        harm(&a);
        assert_eq!(rig.use_all(), repair_of(&a, cause));
    }
}

#[test]
fn a_use_reads_no_file_but_a_report_does() {
    let (rig, a) = Rig::new();
    let file = a.join("file");
    assert_eq!(rig.open().report_suspect(&file).unwrap(), None);
    assert_eq!(rig.open().report_suspect(rig.folder.path()).unwrap(), None);

    // A new time alone is no damage, and is recorded so that the file is read only once.
    overwrite(&file, b't', Duration::from_secs(1));
    assert!(rig.use_all().is_empty());
    overwrite(&file, b'?', Duration::ZERO);
    rig.get("a", CONTENTS);
    assert!(rig.take_stages().is_empty());

    let damage = rig.open().report_suspect(&file).unwrap().unwrap();
    assert_eq!(damage.cause, "the contents of file have changed");
    assert_eq!(rig.use_all(), repair_of(&a, &damage.cause));
    assert!(rig.open().edition_of(&file).is_some());
}

#[test]
fn an_entry_without_a_manifest_works_and_gains_one() {
    let (rig, a) = Rig::new();
    fs::remove_file(a.with_file_name("manifest")).unwrap();
    assert!(rig.use_all().is_empty());
    fs::write(a.join("file"), "").unwrap();
    assert_eq!(
        rig.use_all(),
        repair_of(&a, "file has 0 bytes instead of 12")
    );
}

#[test]
fn the_edition_changes_only_with_the_contents() {
    let (rig, a) = Rig::new();
    let editions = [CONTENTS, "newer", "newer", "newest"].map(|contents| {
        fs::remove_file(a.join("file")).unwrap();
        rig.open().edition_of(&rig.get("a", contents))
    });
    assert!(editions[0].is_none() && editions[1].is_some());
    assert!(editions[1] == editions[2] && editions[2] != editions[3]);
}

#[test]
fn many_users_repair_once_while_another_holds_the_entry() {
    let (rig, a) = Rig::new();
    let holder = rig.open();
    let held = holder.artefact(&Key::new("test", "a"), "Building", |_| unreachable!());
    let inner = held.unwrap().join("folder/inner file");
    fs::write(a.join("file"), "").unwrap();
    thread::scope(|scope| {
        let users = Vec::from_iter((0..6).map(|_| scope.spawn(|| rig.get("a", CONTENTS))));
        while !users.iter().all(|user| user.is_finished()) {
            assert_eq!(files::read_text(&inner).unwrap(), CONTENTS);
            thread::sleep(Duration::from_micros(100));
        }
    });
    assert_eq!(rig.use_all().len(), 1);
}

#[test]
fn filling_the_holes_of_an_image_is_no_damage_but_moving_its_data_is() {
    let (rig, _) = Rig::new();
    let write = |path: &Path, offset: u64, dense: bool| {
        fs::write(path, vec![0; usize::from(dense) << 20]).unwrap();
        let file = File::options().write(true).open(path).unwrap();
        file.set_len(1 << 20).unwrap();
        file.write_all_at(b"data", offset).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    };
    let cache = rig.open();
    let built = cache.artefact(&Key::new("test", "disk"), "Building", |stage| {
        write(&stage.output().join("image"), 100 * 4096 + 7, false);
        Ok(())
    });
    let image = built.unwrap().join("image");
    write(&image, 100 * 4096 + 7, true);
    assert_eq!(cache.report_suspect(&image).unwrap(), None);
    write(&image, 101 * 4096 + 7, false);
    assert!(cache.report_suspect(&image).unwrap().is_some());
}

#[test]
fn an_entry_without_its_name_can_be_pruned() {
    let (rig, a) = Rig::new();
    fs::remove_file(a.with_file_name("name")).unwrap();
    assert_eq!(rig.open().prune(Prune::All).unwrap().removed.len(), 2);
    assert!(!a.exists());
}
