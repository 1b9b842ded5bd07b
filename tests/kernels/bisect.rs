//! A kernel change that breaks a wipe is found by `check`, `diff` and `git bisect`.

use linger_support::Site;

use crate::{cache, shell};

/// `patch` removes the line of `secure` that wipes a pipe's cached page.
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
#[ignore = "links another kernel; the tests in luks.rs are its short form"]
fn a_patch_that_breaks_a_wipe_fails_the_check_and_diff_shows_it() {
    assert_check_and_diff_show_the_leak(&Site::new(), include_str!("faster-pipes.patch"));
}

/// Makes a repository `linux` with five commits, of which the third applies `patch`.
fn make_history(site: &Site, subject: &str, patch: &str) {
    linger_support::need_host_packages(&["git"]);
    let cache = cache();
    let stock = linger_guest_images::stock_tree(&cache).unwrap();
    let (_, file) = patch.split_once("+++ b/").unwrap();
    let file = file.split_whitespace().next().unwrap();
    site.write("culprit.patch", patch);
    // The tree equals that of `secure`, so little is compiled. Git tracks only the two changed files.
    shell(
        site,
        &format!(
            "cp -a '{}' linux && cd linux
             for series in secure-deallocation kefence untraceable; do
                 cat \"$ROOT\"/defences/$series/*.patch | patch -p1 --quiet --no-backup-if-mismatch
             done
             git init --quiet && git config user.name linger && git config user.email linger@localhost
             commit() {{ git add --force {file} README && git commit --quiet -m \"$1\"; }}
             commit Start && git tag GOOD
             echo one >README && commit Reword
             patch -p1 --quiet --no-backup-if-mismatch <../culprit.patch && commit '{subject}'
             echo two >README && commit 'Reword again'
             echo three >README && commit 'Reword once more' && git tag BAD",
            stock.display()
        ),
    );
}

/// Runs the guide's commands that hold `words`, for `scenario`, and gives the found commit's subject.
fn follow_the_guide(site: &Site, words: &str, scenario: &str) -> String {
    let guide = include_str!("../../docs/bisecting.md");
    let blocks = guide.split("```sh\n").skip(1);
    let mut blocks = blocks.map(|it| it.split("```").next().unwrap());
    let commands = blocks.find(|it| it.contains(words)).unwrap();
    shell(
        site,
        &format!(
            "cd linux; PATH=${{LINGER%/*}}:$PATH; {{ {} }} >&2
             git for-each-ref --format='%(subject)' refs/bisect/bad refs/bisect/fixed",
            commands.replace("luks-suspend", scenario)
        ),
    )
}

#[test]
#[ignore = "copies Linux's source and links several kernels; the test above is its short form"]
fn bisect_finds_the_commit_that_broke_a_wipe_and_diff_shows_it() {
    let site = Site::new();
    make_history(
        &site,
        "Make pipes faster",
        include_str!("faster-pipes.patch"),
    );
    let culprit = follow_the_guide(&site, "git bisect start BAD GOOD", "pipe");
    assert_eq!(culprit, "Make pipes faster\n");

    let patch = shell(&site, "git -C linux show refs/bisect/bad");
    assert_check_and_diff_show_the_leak(&site, &patch);
}

#[test]
#[ignore = "copies Linux's source and links several kernels; the tests in luks.rs are its short form"]
fn the_guide_finds_the_commit_that_kept_the_volume_key_and_the_one_that_fixed_it() {
    let site = Site::new();
    make_history(
        &site,
        "Open the device as its caller",
        include_str!("pin-credentials.patch"),
    );
    let culprit = follow_the_guide(&site, "git bisect start BAD GOOD", "luks-suspend");
    assert_eq!(culprit, "Open the device as its caller\n");

    shell(
        &site,
        "cd linux && git bisect reset && git tag LEAKY && git revert --no-edit HEAD~2
         echo four >README && git commit --quiet --all -m 'Reword at last' && git tag FIXED",
    );
    let fix = follow_the_guide(&site, "--term-new", "luks-suspend");
    assert_eq!(fix, "Revert \"Open the device as its caller\"\n");
}
