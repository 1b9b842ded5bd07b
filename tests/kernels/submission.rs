//! The secure deallocation series is fit to send, for each version of Linux.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use linger_guest_images::Linux;
use linger_support::{Answer, ROOT, Site, need_host_packages};

use crate::{cache, shell};

/// What `checkpatch.pl` is told to pass over. The cover letter gives the reason for each.
const EXCUSED: [&str; 3] = ["MISSING_SIGN_OFF", "FILE_PATH_CHANGES", "OBSOLETE"];
const SERIES: &str = "secure-deallocation";
const COVER_LETTER: &str =
    include_str!("../../defences/linux-7.3/secure-deallocation/cover-letter.txt");

fn patch_files(linux: Linux, defence: &str) -> Vec<PathBuf> {
    let patches = linux.patches_of(defence).into_iter();
    Vec::from_iter(patches.map(|it| PathBuf::from(ROOT).join(it.name)))
}

#[test]
fn the_cover_letter_names_each_patch_and_each_excuse() {
    for linux in [Linux::Stable, Linux::Newest] {
        let files = patch_files(linux, SERIES);
        assert!(COVER_LETTER.contains(&format!("Subject: [PATCH 00/{}] ", files.len())));
        for (number, file) in (1..).zip(&files) {
            let text = fs::read_to_string(file).unwrap().replace("\n ", " ");
            let prefix = format!("Subject: [PATCH {number:02}/{}] ", files.len());
            let subject = text.lines().find_map(|line| line.strip_prefix(&prefix));
            let listed = subject.is_some_and(|it| COVER_LETTER.contains(it));
            assert!(listed, "{}", file.display());
        }
    }
    assert!(EXCUSED.iter().all(|it| COVER_LETTER.contains(it)));
}

#[test]
#[ignore = "fetches the newest source; the test of the cover letter is its short form"]
fn checkpatch_is_content() {
    for linux in [Linux::Stable, Linux::Newest] {
        let (tree, site) = (linux.tree(&cache()).unwrap(), Site::new());
        let checkpatch = |files: &[PathBuf]| {
            let mut command = Command::new(tree.join("scripts/checkpatch.pl"));
            command.arg("--root").arg(&tree).current_dir(site.path(""));
            Answer::of(command.args(["--ignore", &EXCUSED.join(",")]).args(files))
        };
        let files = patch_files(linux, SERIES);
        for defence in [SERIES, "kefence", "untraceable", "key-wipes"] {
            checkpatch(&patch_files(linux, defence)).expect(0);
        }

        let first = fs::read_to_string(&files[0]).unwrap();
        site.write("untidy.patch", first.replace("+\tif (on)", "+\tif(on)"));
        checkpatch(&[site.path("untidy.patch")])
            .expect(1)
            .says("space required");
    }
}

#[test]
#[ignore = "fetches the newest source; building `secure` is its short form"]
fn git_am_takes_the_series() {
    need_host_packages(&["git"]);
    for linux in [Linux::Stable, Linux::Newest] {
        let (tree, site) = (linux.tree(&cache()).unwrap(), Site::new());
        let files = patch_files(linux, SERIES);
        let mailbox = String::from_iter(files.iter().map(|it| fs::read_to_string(it).unwrap()));
        for path in mailbox.lines().filter_map(|it| it.strip_prefix("--- a/")) {
            // The series creates some of the files that it changes.
            if let Ok(text) = fs::read(tree.join(path)) {
                site.write(format!("linux/{path}"), text);
            }
        }
        site.write("mailbox", mailbox);
        let commits = shell(
            &site,
            "cd linux; git init -q; git config user.name test; git config user.email test@localhost
             git add .; git commit -qm base; git am -q ../mailbox; git rev-list --count HEAD",
        );
        assert_eq!(commits.trim(), (1 + files.len()).to_string());
    }
}
