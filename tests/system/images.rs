//! Container images, and copies that keep their form, in the real guest.

use std::fs;
use std::process::Command;

use linger_support::images::{EntryType, Image, Layer, MODIFIED, gzip};
use linger_support::{Answer, PASSWORD, ROOT, Site, cache, need_host_packages};
use serde_json::json;

const GREETING: &str = "it's $(a) \"b\"";
/// Names that mean something to debugfs or to a shell.
const AWKWARD_NAMES: [&str; 6] = ["<2>", "-r", "a\" \"b", "!touch x", "#", "é \\"];
/// With this many hard links, their folder must grow.
const HARD_LINKS: usize = 300;

fn shell(site: &Site, script: &str) -> Answer {
    Answer::of(
        Command::new("sh")
            .args(["-ec", script])
            .current_dir(site.path("")),
    )
    .expect(0)
}

/// An image with one program for musl, and no shell.
fn small_image(site: &Site) -> Image {
    need_host_packages(&["musl-tools"]);
    shell(
        site,
        &format!("musl-gcc -O1 -g -Wall -Werror -o serve {ROOT}/tests/guest/in_image.c"),
    );
    let base = (Layer::default().symlink("lib", "usr/lib"))
        .file(
            "usr/lib/ld-musl-x86_64.so.1",
            fs::read("/lib/ld-musl-x86_64.so.1").unwrap(),
        )
        .file("etc/passwd", "app:x:70:71::/home/app:")
        .file("etc/group", "keys:x:9:app")
        .file("etc/removed", "")
        .entry(EntryType::Directory, "run/app", (0o2750, 70), "")
        .entry(EntryType::Regular, "data/own", (0o4640, 100_000), "text")
        .entry(EntryType::Fifo, "data/fifo", (0o600, 0), "")
        .symlink("data/link", &"long/".repeat(30));
    let upper = (Layer::default().file("etc/.wh.removed", ""))
        .file("opt/bin/serve", fs::read(site.path("serve")).unwrap());
    let upper = (AWKWARD_NAMES.iter()).fold(upper, |layer, name| {
        layer.file(&format!("names/{name}/{name}"), name)
    });
    let upper = (1..HARD_LINKS).fold(upper, |layer, it| {
        layer.hard_link(&format!("links/{it:040}"), "data/own")
    });
    let container = json!({
        "User": "app", "WorkingDir": "/srv/app", "Entrypoint": ["serve"], "Cmd": ["keep"],
        "Env": ["PATH=/opt/bin", format!("GREETING={GREETING}")],
    });
    Image::new(container, [base, upper])
}

#[test]
fn an_image_runs_as_it_was_shipped() {
    let site = Site::new();
    let image = small_image(&site);
    image.add_to_layout(&site.path("layout"), gzip);
    site.write("saved.tar", image.docker_archive());
    let secret = format!("--secret=pw={PASSWORD}");
    let exec =
        |more: &[&str]| site.linger(&[&["exec", &secret, "--file", "key={{pw}}"], more].concat());
    let who = format!("70:71 with 2 groups in /srv/app, at home in /home/app, says {GREETING}");
    exec(&["--image", "layout"])
        .expect(1)
        .says(&who)
        .says("in a freed block")
        .says("in_image.c:");
    exec(&[
        "--image",
        "saved.tar",
        "--strict",
        "--",
        "/opt/bin/serve",
        "wipe",
    ])
    .expect(0)
    .says(&who);
    assert!(site.bytes("path = '/srv/app/key'") >= 16);
    assert_eq!(
        site.value::<i64>("SELECT count(DISTINCT versions ->> 'image') FROM runs"),
        1
    );

    shell(
        &site,
        "mkdir -p files/run/app files/new/empty; chmod 700 files/new/empty; ln -s /data/own files/new/link",
    );
    let scenario = format!(
        r#"steps = [
             {{ run = "stat -c '%a %u:%g %h %Y' /data/own", expect = "4640 100000:100001 {HARD_LINKS} {MODIFIED}" }},
             {{ run = "stat -c '%a %u' /run/app /new/empty", expect = "2750 70\n700 0" }},
             {{ run = "test -p /data/fifo -a ! -e /etc/removed -a -L /new/link && cat /new/link", expect = "text" }},
             {{ run = "readlink /data/link | wc -c", expect = "151" }},
             {{ run = 'for it in /names/*/*; do test "$it" = "/names/$(cat "$it")/$(cat "$it")" && echo; done | wc -l', expect = "6" }},
             {{ run = "modprobe dm-crypt && grep -c dm_crypt /proc/modules && id -u && pwd", expect = "0\n/srv/app" }},
             {{ run = "cat >key; linger-start; linger-start wipe", stdin = "{{{{pw}}}}", expect = "70:71 with 2 groups in /srv/app, at home in /home/app" }},
             {{ snapshot = "end" }},
           ]
           guest = {{ image = "layout", files = "files", preserve = true }}
           secrets.pw = "{PASSWORD}""#
    );
    site.play(&scenario, &[]).expect(0);
    assert_eq!(site.losses(), [""; 0]);
    site.write("keys", "echo $((6 * 7)) in $PWD\n");
    let keys = fs::File::open(site.path("keys")).unwrap();
    Answer::of(site.command(&["shell", "scenario.toml"]).stdin(keys))
        .expect(0)
        .says("42 in /srv/app");
}

#[test]
fn nothing_in_an_image_writes_outside_the_cache() {
    let site = Site::new();
    site.write("outside/victim", "untouched");
    let outside = site.path("outside").display().to_string();
    let up = "../".repeat(30);
    let layer = Layer::default;
    let escapes = [
        (
            layer().file(&format!("{up}{outside}/victim"), "x"),
            "its path has `..`",
        ),
        (
            layer().hard_link("a", &format!("{outside}/victim")),
            "hard link",
        ),
        (layer().symlink("a", "\n!touch new\n"), "line break"),
        (layer().file("a\"\n!touch new\n", "x"), "line break"),
        (layer().symlink("a", &"\"".repeat(4090)), "too long"),
        (
            layer().file("usr", ""),
            "linger cannot add /usr/lib/linger/",
        ),
    ];
    for (escape, words) in escapes {
        site.write(
            "image.tar",
            Image::new(json!({}), [escape]).docker_archive(),
        );
        site.linger(&["exec", "--image", "image.tar", "a"])
            .expect(2)
            .says("image.tar")
            .says(words);
    }

    // These are all harmless inside the image, so its disk is built.
    let links = (layer()
        .symlink("absolute", &outside)
        .symlink("relative", &format!("{up}{outside}")))
    .symlink("usr/lib/linger", &outside)
    .symlink("etc/hosts", &format!("{outside}/victim"));
    let writes = (layer()
        .file("absolute/victim", "x")
        .file("relative/new", "x"))
    .file(&format!("{outside}/other"), "x")
    .file("absolute/.wh.victim", "");
    site.write(
        "image.tar",
        Image::new(json!({}), [links, writes]).docker_archive(),
    );
    let spec = linger_guest_images::GuestSpec {
        image: Some(linger_container_images::Image::open(&site.path("image.tar")).unwrap()),
        ..Default::default()
    };
    let disk = linger_guest_images::build(&cache(&[]), &spec)
        .unwrap()
        .root_disk;
    shell(
        &site,
        &format!(
            "/usr/sbin/debugfs -R 'cat {outside}/new' {}",
            disk.display()
        ),
    )
    .says("x");
    fs::remove_dir_all(disk.parent().unwrap()).unwrap();
    assert_eq!(
        shell(&site, "ls outside; cat outside/victim").stdout,
        "victim\nuntouched"
    );
}

#[test]
fn a_program_finds_its_files_only_with_its_folder() {
    let site = Site::new();
    site.write("app/share/word", "beside");
    site.write(
        "app/bin/tool",
        "#!/bin/sh\nhead -c 16 >/dev/null && cat \"${0%/*}/../share/word\"",
    );
    let secret = format!("--secret=pw={PASSWORD}");
    let exec = |more: &[&str]| {
        let options = [
            "exec",
            &secret,
            "--stdin={{pw}}",
            "--expect=beside",
            "--allow=1",
        ];
        site.linger(&[&options, more, &["app/bin/tool"]].concat())
    };
    exec(&[]).expect(3).says("No such file");
    exec(&["--with-folder"]).expect(0);
}
