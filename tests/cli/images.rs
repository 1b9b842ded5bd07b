//! Reading container images, and what a scenario makes of them.

use std::fs;
use std::io;
use std::path::Path;
use std::process::Command;

use linger_container_images::{Image as Opened, Kind, NodeId, Tree, User};
use linger_pipeline::{Plan, Settings};
use linger_scenario_format::script::Action;
use linger_support::images::{EntryType, Image, Layer, gzip};
use linger_support::need_host_packages;
use serde_json::json;

use crate::support::*;

fn layer() -> Layer {
    Layer::default()
}

fn describe(tree: &Tree, id: NodeId, path: &str) -> Vec<String> {
    match &tree[id].kind {
        Kind::Folder(children) if children.is_empty() => vec![format!("{path}/")],
        Kind::Folder(children) => (children.iter())
            .flat_map(|(name, &id)| describe(tree, id, &format!("{path}/{}", name.escape_ascii())))
            .collect(),
        Kind::File(contents, _) => {
            vec![format!("{path}={}", fs::read_to_string(contents).unwrap())]
        }
        Kind::Symlink(target) => vec![format!("{path}->{}", target.escape_ascii())],
        other => vec![format!("{path} {other:?}")],
    }
}

fn with_tree<T>(path: &Path, look: impl FnOnce(&Tree) -> T) -> io::Result<T> {
    let spool = tempfile::tempdir().unwrap();
    Ok(look(&Opened::open(path)?.unpack(spool.path())?))
}

fn listing(path: &Path) -> io::Result<String> {
    with_tree(path, |tree| describe(tree, Tree::ROOT, "").join(" "))
}

fn merged<const N: usize>(layers: [Layer; N]) -> String {
    let folder = tempfile::tempdir().unwrap();
    Image::new(json!(null), layers).add_to_layout(folder.path(), gzip);
    listing(folder.path()).unwrap_or_else(|error| error.to_string())
}

#[track_caller]
fn assert_has(text: impl ToString, words: &str) {
    assert!(text.to_string().contains(words), "{}", text.to_string());
}

#[test]
fn whiteouts_hide_only_what_lower_layers_have() {
    let lower = || {
        layer()
            .file("a/old", "1")
            .file("a/deep/er", "2")
            .file("b", "3")
    };
    assert_eq!(
        merged([lower(), layer().file("a/.wh.deep", "").file(".wh.b", "")]),
        "/a/old=1"
    );
    assert_eq!(
        merged([
            lower(),
            layer().file("a/new", "4").file("./a/.wh..wh..opq", "")
        ]),
        "/a/new=4 /b=3"
    );
    assert_eq!(
        merged([
            lower(),
            layer().file("b", "5").file(".wh.b", "").file(".wh.a", "")
        ]),
        "/b=5"
    );
    assert_eq!(
        merged([lower(), layer().file("a", "6").folder("b")]),
        "/a=6 /b/"
    );
    assert_eq!(
        merged([lower(), layer().folder("a").file("no/.wh.such", "")]),
        merged([lower()])
    );
    let replaces_link = layer().folder("link").file("link/.wh..wh..opq", "");
    assert_eq!(
        merged([
            layer().file("real/kept", "1").symlink("link", "real"),
            replaces_link
        ]),
        "/link/ /real/kept=1"
    );
}

#[test]
fn links_lead_only_into_the_image() {
    let links = layer().symlink("up", "../../..").symlink("lib", "/usr/lib");
    let through = layer()
        .file("up/tmp/a", "1")
        .file("lib/b", "2")
        .file("/c", "3")
        .hard_link("d", "../lib/b");
    assert_eq!(
        merged([links, through]),
        "/c=3 /d=2 /lib->/usr/lib /tmp/a=1 /up->../../.. /usr/lib/b=2"
    );
    // A later layer that replaces one name of a file leaves its other names alone.
    assert_eq!(
        merged([
            layer().file("a", "1").hard_link("b", "a"),
            layer().file("a", "2")
        ]),
        "/a=2 /b=1"
    );
}

#[test]
fn a_bad_entry_is_refused_by_name() {
    for (bad, words) in [
        (
            layer().file("a/../../b", ""),
            "a/../../b: its path has `..`",
        ),
        (
            layer().hard_link("copy", "/etc/passwd"),
            "copy: it is a hard link to a file that",
        ),
        (
            layer().folder("a").hard_link("a/b", "a"),
            "a/b: it is a hard link",
        ),
        (
            layer().symlink("a", "a").file("a/\x1b[2J", ""),
            r"a/\x1b[2J: its path has a loop",
        ),
        (
            layer().file("a", "").file("a/b", ""),
            "a/b: its path leads through",
        ),
        (
            layer().file(&"a/".repeat(200), ""),
            "more than 128 folders deep",
        ),
        (
            layer().file(&"a".repeat(256), ""),
            "does not allow its name",
        ),
        (
            layer().file(&"a".repeat(5 << 20), ""),
            "too much data between two files",
        ),
        (layer().symlink(".", "/tmp"), "the root must be a folder"),
        (
            layer().entry(EntryType::Regular, "a", (0, 1 << 40), ""),
            "is too large",
        ),
    ] {
        let message = merged([layer(), bad]);
        assert_has(&message, "layer 2 (blobs/sha256/");
        assert_has(&message, words);
    }
}

#[test]
fn every_packaging_gives_the_same_image() {
    need_host_packages(&[]);
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let shell = |script| {
        Answer::of(
            Command::new("sh")
                .args(["-ec", script])
                .current_dir(&folder),
        )
        .expect(0)
    };
    let twice = || layer().file("a", "1");
    let image = Image::new(
        json!({}),
        [twice(), layer().file("a", "2").file("b", "3"), twice()],
    );
    image.add_to_layout(&path("plain"), |it| it.into());
    image.add_to_layout(&path("gzip"), |it| {
        [gzip(&it[..700]), gzip(&it[700..])].concat()
    });
    image.add_to_layout(&path("zstd"), |bytes| {
        fs::write(path("layer"), bytes).unwrap();
        shell(r"(head -c 700 layer | zstd; printf 'P*M\030\001\0\0\0x'; tail -c +701 layer | zstd) >packed");
        fs::read(path("packed")).unwrap()
    });
    fs::write(path("docker.tar"), image.docker_archive()).unwrap();
    shell(
        r"tar -cf oci.tar -C gzip .; gzip -k docker.tar; zstd oci.tar; xz -k oci.tar
            sed -i '1s/^/\xef\xbb\xbf/; s/$/\r/' plain/index.json; head -c 3000 docker.tar >short.tar",
    );
    let id = Opened::open(&path("plain")).unwrap().id;
    for name in [
        "plain",
        "gzip",
        "zstd",
        "docker.tar",
        "docker.tar.gz",
        "oci.tar",
        "oci.tar.zst",
    ] {
        assert_eq!(listing(&path(name)).expect(name), "/a=1 /b=3", "{name}");
        assert_eq!(Opened::open(&path(name)).unwrap().id, id);
    }
    assert_has(
        listing(&path("oci.tar.xz")).unwrap_err(),
        "compressed with xz",
    );
    assert_has(
        listing(&path("short.tar")).unwrap_err(),
        "not a whole tar archive",
    );

    image.add_to_layout(&path("changed"), |it| {
        Vec::from_iter(it.iter().copied().chain([0; 512]))
    });
    assert_has(
        listing(&path("changed")).unwrap_err(),
        "its digest is not the one",
    );
}

#[test]
fn one_of_several_images_is_chosen_by_platform_and_tag() {
    let folder = tempfile::tempdir().unwrap();
    let add = |architecture, tag| {
        let image = Image::new(json!({}), [layer().file(architecture, tag)]);
        Image {
            architecture,
            tag,
            ..image
        }
        .add_to_layout(folder.path(), gzip);
    };
    let tagged = |tag| listing(format!("{}{tag}", folder.path().display()).as_ref());
    add("arm64", "app:1");
    assert_has(
        tagged("").unwrap_err(),
        "it is for linux/arm64, and linger runs only linux/amd64",
    );
    add("amd64", "app:1");
    assert_eq!(tagged("").unwrap(), "/amd64=app:1");
    add("amd64", "app:2");
    assert_has(
        tagged("").unwrap_err(),
        "several images; choose one as PATH:TAG, where the tags are: app:1, app:2",
    );
    assert_eq!(tagged(":app:2").unwrap(), "/amd64=app:2");
    assert_eq!(tagged(":1").unwrap(), "/amd64=app:1");
    assert_has(tagged(":3").unwrap_err(), "no image with that tag");
    add("arm64", "app:4");
    assert_has(
        tagged(":4").unwrap_err(),
        "cannot run those for linux/arm64",
    );
}

#[test]
fn the_user_is_looked_up_in_the_image() {
    let folder = tempfile::tempdir().unwrap();
    let files = (layer().file("users", "root:x:0:0::/root:\r\napp:x:70:71::/srv:/bin/sh\n"))
        .symlink("etc/passwd", "/users")
        .file("etc/group", "app:x:71:\nkeys:x:9:other,app\napps:x:10:apps");
    Image::new(json!({}), [files]).add_to_layout(folder.path(), gzip);
    let find = |name| match with_tree(folder.path(), |tree| User::find(name, tree)).unwrap() {
        Ok(User {
            id,
            group,
            groups,
            home,
        }) => format!("{id} {group} {groups:?} {home}"),
        Err(error) => error.to_string(),
    };
    assert_eq!(find(""), "0 0 [0] /root");
    assert_eq!([find("app"), find("70")], ["70 71 [9, 71] /srv"; 2]);
    assert_eq!(find("app:keys"), "70 9 [9] /srv");
    assert_eq!(find("1000:5"), "1000 5 [5] /");
    assert_eq!(
        find("nobody"),
        "its user `nobody` is not in its /etc/passwd"
    );
    assert_eq!(
        find("app:wheel"),
        "its group `wheel` is not in its /etc/group"
    );
}

#[test]
fn an_exec_step_takes_the_images_command_environment_and_folder() {
    let folder = tempfile::tempdir().unwrap();
    let container = json!({ "Entrypoint": ["/serve"], "Cmd": ["{{a}}"], "Env": ["A=1", "B=2"], "WorkingDir": "srv/" });
    Image::new(container, []).add_to_layout(&folder.path().join("image"), gzip);
    let path = folder.path().join("s.toml");
    let step = "{ exec = [], env.B = '{{pw}}', file.key = '{{pw}}' }";
    fs::write(
        &path,
        format!("steps = [{step}]\nguest.image = 'image'\nsecrets.pw = 'secret'"),
    )
    .unwrap();
    let scenario = Plan::load(&path, &Settings::default()).unwrap().scenario;
    let twin = scenario.twin_script.unwrap().of(&scenario.script).unwrap();
    for script in [scenario.script, twin] {
        let Action::Exec(exec) = &script.steps[0].action else {
            panic!("it is not an `exec` step");
        };
        let texts = exec.arguments.iter().chain(&exec.environment[1..]);
        let texts = Vec::from_iter(texts.map(|it| it.bytes.escape_ascii().to_string())).join(" ");
        let secret = script.secrets[0].value.escape_ascii();
        assert_eq!(
            texts,
            format!("/serve {{{{a}}}} A=1 HOSTNAME=linger B={secret}")
        );
        assert_eq!(
            (&*exec.program, &*script.on_disk[0].0),
            ("/serve", "/srv/key")
        );
    }
}

#[test]
fn what_cannot_go_with_an_image_is_refused_before_anything_is_built() {
    let site = TempStore::empty();
    let path = |name| site.folder.path().join(name);
    Image::new(json!({}), []).add_to_layout(&path("image"), gzip);
    fs::write(path("text"), "FROM scratch\n").unwrap();
    fs::write(
        path("s.toml"),
        scenario_text("guest = { image = 'image', init = 'systemd' }"),
    )
    .unwrap();
    for (arguments, words) in [
        ("exec --image image", "has no entry point"),
        ("exec --image nginx:latest", "docker save"),
        ("exec --image text", "not a whole tar archive"),
        ("exec --image .", "no index.json"),
        (
            "exec --image image --package curl curl",
            "cannot be installed in an image",
        ),
        (
            "exec --image image --host-libc a",
            "an image runs its own programs",
        ),
        (
            "exec --image image --layer jvm a",
            "cannot go with an image",
        ),
        ("run s.toml", "cannot be the init of an image"),
    ] {
        assert_bad_input(linger(&site, &Vec::from_iter(arguments.split(' '))), words);
    }
}
