//! A kernel change that breaks a wipe is found by `check`, `diff` and `git bisect`.

use std::fs;

use linger_support::Site;

use crate::{cache, shell};

/// The line of the series that wipes a pipe's cached page.
const WIPE: &str = "\t\tmemzero_page(page, 0, buf->offset + buf->len);\n";

/// `patch` removes [`WIPE`] from `secure`.
fn assert_check_and_diff_show_the_leak(site: &Site, patch: &str) {
    // The patch gets the line endings of Windows, which must not stop it from applying.
    site.write("faster.patch", patch.replace('\n', "\r\n"));
    site.linger(&["check", "pipe", "--kernel", "secure", "--name", "before"])
        .expect(0);
    let arguments = [
        "check",
        "pipe",
        "--kernel",
        "secure",
        "--patch",
        "faster.patch",
        "--name",
        "after",
    ];
    let stdout = site.linger(&arguments).expect(1).stdout;
    assert!(
        stdout.contains("pipe (freed)") && stdout.contains("under pipe_write (fs/pipe.c:"),
        "{stdout}"
    );
    let added = site
        .linger(&["diff", "before", "after", "--format", "csv"])
        .expect(1)
        .stdout;
    assert!(
        added.contains("after,secret,1,kernel,pipe,pipe_write,new,0,16,"),
        "{added}"
    );
    site.linger(&["diff", "after", "before"]).expect(0);
}

#[test]
fn a_patch_that_breaks_a_wipe_fails_the_check_and_diff_shows_it() {
    assert_check_and_diff_show_the_leak(&Site::new(), include_str!("faster-pipes.patch"));
}

#[test]
#[ignore = "copies Linux's source and links several kernels; the test above is its short form"]
fn bisect_finds_the_commit_that_broke_a_wipe_and_diff_shows_it() {
    linger_support::need_host_packages(&["git"]);
    let (site, cache) = (Site::new(), cache());
    let stock = linger_guest_images::stock_tree(&cache).unwrap();
    // The tree equals that of `secure`, so little is compiled. Git tracks only the two changed files.
    shell(
        &site,
        &format!(
            "cp -a '{}' linux && cd linux
         for series in secure-deallocation kefence untraceable; do
             cat \"$ROOT\"/defences/$series/*.patch | patch -p1 --quiet --no-backup-if-mismatch
         done
         git init --quiet && git config user.name linger && git config user.email linger@localhost",
            stock.display()
        ),
    );
    let pipe = fs::read_to_string(site.path("linux/fs/pipe.c")).unwrap();
    for (subject, file, text) in [
        ("Start", "fs/pipe.c", pipe.clone()),
        ("Reword", "README", "one".into()),
        ("Make pipes faster", "fs/pipe.c", pipe.replace(WIPE, "")),
        ("Reword again", "README", "two".into()),
        ("Reword once more", "README", "three".into()),
    ] {
        fs::write(site.path("linux").join(file), text).unwrap();
        shell(
            &site,
            &format!("cd linux && git add --force {file} && git commit --quiet -m '{subject}'"),
        );
    }
    let culprit = shell(
        &site,
        "cd linux && git bisect start HEAD HEAD~4 >&2
         git bisect run \"$LINGER\" check pipe --bisect --kernel . --store ../linger.db >&2
         git log -1 --format=%s refs/bisect/bad",
    );
    assert_eq!(culprit, "Make pipes faster\n");

    let patch = shell(&site, "git -C linux show refs/bisect/bad");
    assert_check_and_diff_show_the_leak(&site, &patch);
}
