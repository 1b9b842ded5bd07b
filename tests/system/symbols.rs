//! Tests that separate debug files are found, in a run and afterwards.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use linger_support::{Answer, PASSWORD, ROOT, Site, compile, need_host_packages};

const SOURCE: &str = include_str!("../guest/inlined_leak.c");

fn line_of(remark: &str) -> String {
    let index = SOURCE.lines().position(|it| it.contains(remark)).unwrap();
    format!("inlined_leak.c:{}", index + 1)
}

fn shell(site: &Site, arguments: &[&str]) {
    Answer::of(
        Command::new("sh")
            .args(arguments)
            .current_dir(site.path("")),
    )
    .expect(0);
}

/// The programs whose copy and whose release both have their functions and lines.
fn named_programs(site: &Site) -> Vec<String> {
    site.column(&format!(
        "SELECT DISTINCT r.process FROM releases AS r JOIN flows AS f ON f.id = r.flow_id
         WHERE f.stack LIKE 'copy_secret < keep_secret < main < %' AND f.source_line LIKE '%{}'
         AND r.freer = 'keep_secret' AND r.source_line LIKE '%{}' ORDER BY 1",
        line_of("the copy"),
        line_of("the release")
    ))
}

/// Serves a folder on the loopback address for the rest of the test, and gives its URL.
fn serve(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|it| !it.is_empty()));
            let path = head.first().and_then(|it| it.split(' ').nth(1));
            let file = std::fs::read(folder.join(path.unwrap_or("").trim_start_matches('/')));
            let (status, body) = file.map_or(("404 Not Found", Vec::new()), |it| ("200 OK", it));
            let length = body.len();
            let head = format!(
                "HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
            );
            _ = stream.write_all(&[head.into_bytes(), body].concat());
        }
    });
    url
}

struct Debuginfod {
    process: Child,
    url: String,
}

impl Debuginfod {
    /// Waits until the server has indexed its folder.
    fn start(site: &Site, folder: &str) -> Self {
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let mut command = Command::new("debuginfod");
        command.args([
            "-d",
            ":memory:",
            "-F",
            folder,
            "-p",
            &address.port().to_string(),
        ]);
        command
            .current_dir(site.path(""))
            .env_remove("DEBUGINFOD_URLS");
        let server = Self {
            process: command.stderr(Stdio::null()).spawn().unwrap(),
            url: format!("http://{address}"),
        };
        let has_scanned = || {
            let mut stream = TcpStream::connect(address).ok()?;
            stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").ok()?;
            let metrics = std::io::read_to_string(stream).ok()?;
            let idle = [
                "thread_work_total{role=\"traverse\"} 1",
                "thread_work_pending{role=\"scan\"} 0",
                "thread_busy{role=\"scan\"} 0",
            ];
            idle.iter().all(|it| metrics.contains(it)).then_some(())
        };
        let mut attempts = (0..1200).inspect(|_| std::thread::sleep(Duration::from_millis(100)));
        assert!(
            attempts.any(|_| has_scanned().is_some()),
            "debuginfod did not start"
        );
        server
    }
}

impl Drop for Debuginfod {
    fn drop(&mut self) {
        _ = (self.process.kill(), self.process.wait());
    }
}

/// Runs `linger symbolize` with a cache of its own, so that no other test sees what it fetches.
fn symbolize(site: &Site, options: &[&str], variables: &[(&str, &str)]) -> Answer {
    let mut command = site.command(&[&["symbolize", "--format", "csv"], options].concat());
    command
        .env("LINGER_CACHE", site.path("cache"))
        .env("NO_PROXY", "127.0.0.1");
    Answer::of(command.envs(variables.iter().copied()))
}

#[test]
fn debug_files_are_found_in_the_guest_in_folders_on_servers_and_in_packages() {
    need_host_packages(&["apt-utils", "debuginfod", "dwz"]);
    let site = Site::new();
    let [script, source] =
        ["split-debug-files.sh", "inlined_leak.c"].map(|it| format!("{ROOT}/tests/guest/{it}"));
    shell(&site, &[&script, &source]);
    let programs = [
        "in_guest",
        "by_crc",
        "by_id",
        "served",
        "packaged",
        "mismatched",
    ];
    let steps = programs
        .map(|it| format!("{{ run = '/root/{it}', stdin = '{{{{pw}}}}' }},"))
        .concat();
    let check = "[[checks]]\nat = 'end'\nview = 'releases'\nexpect = 'some'\nwhere = \"process = 'by_id' AND freer = 'keep_secret'\"";
    let scenario = format!(
        "steps = [{steps} {{ snapshot = 'end' }}]\nsecrets.pw = '{PASSWORD}'\nguest.files = 'files'\n{check}"
    );
    site.play(&scenario, &["--debug-dir", "missing"])
        .expect(2)
        .says("missing is not one");
    let answer = site.play(&scenario, &["--debug-dir", "folder"]).expect(0);
    let answer = answer.says(
        "packaged lacks symbols: build it with -g, or find the debug file with the build ID 1d000003",
    );
    assert!(!answer.stderr.contains("by_id lacks"), "{}", answer.stderr);
    assert_eq!(named_programs(&site), ["by_crc", "by_id", "in_guest"]);
    assert_eq!(site.value::<String>("SELECT verdict FROM checks"), "pass");
    symbolize(&site, &[], &[])
        .expect(0)
        .says("Debian's package libc6-dbg; add --dbgsym")
        .says("to 0 call stacks");

    site.write(
        "liar/buildid/1d000002/debuginfo",
        std::fs::read(site.path("wrong/mismatched.debug")).unwrap(),
    );
    let liar = serve(site.path("liar"));
    let answer = symbolize(&site, &[], &[("DEBUGINFOD_URLS", &liar)]);
    answer
        .expect(3)
        .says("the answer is not a file with that build ID");
    let server = Debuginfod::start(&site, "served");
    symbolize(
        &site,
        &[],
        &[("DEBUGINFOD_URLS", &format!("{liar} {}", server.url))],
    )
    .expect(0);
    drop(server);
    assert_eq!(
        named_programs(&site),
        ["by_crc", "by_id", "in_guest", "served"]
    );

    // The main archive, in which libc's package would be, is an empty folder here.
    let archive = format!("[trusted=yes] {} ./", serve(site.path("archive")));
    let variables = [
        ("LINGER_DEBUG_ARCHIVE", &*archive),
        ("LINGER_DEBIAN_MIRROR", &liar),
    ];
    symbolize(&site, &["--dbgsym"], &variables)
        .expect(3)
        .says("name another mirror in LINGER_DEBIAN_MIRROR");
    assert_eq!(
        named_programs(&site),
        ["by_crc", "by_id", "in_guest", "packaged", "served"]
    );
    let listed = symbolize(&site, &[], &[]).expect(0).stdout;
    assert_eq!(
        listed.matches("cache/entries/debug-file-").count(),
        2,
        "{listed}"
    );
}

#[test]
fn exec_quotes_a_stripped_program_from_the_debug_file_beside_it_and_names_the_hosts_libc() {
    need_host_packages(&["libc6-dbg"]);
    let site = Site::new();
    compile("inlined_leak", &site.path("leak"));
    let split =
        "objcopy --only-keep-debug leak leak.debug; objcopy -S --add-gnu-debuglink=leak.debug leak";
    shell(&site, &["-ec", split]);
    let secret = format!("pw={PASSWORD}");
    let answer = site.linger(&[
        "exec",
        "--host-libc",
        "--secret",
        &secret,
        "--stdin",
        "{{pw}}",
        "./leak",
    ]);
    let answer = answer
        .expect(1)
        .says("to[at] = from[at];")
        .says(&line_of("the copy"));
    assert!(!answer.stderr.contains("hint:"), "{}", answer.stderr);
    let in_libc =
        "SELECT count(*) FROM frames WHERE function = '__libc_start_call_main' AND line > 0";
    assert!(site.value::<i64>(in_libc) > 0);
}

#[test]
#[ignore = "it downloads Debian's package lists and libc6-dbg"]
fn dbgsym_fetches_the_debug_file_of_the_guests_libc() {
    let site = Site::new();
    compile("inlined_leak", &site.path("leak"));
    let secret = format!("pw={PASSWORD}");
    site.linger(&["exec", "--secret", &secret, "--stdin", "{{pw}}", "./leak"])
        .expect(1);
    let lines = "SELECT count(*) FROM frames WHERE object LIKE '%/libc.so.6' AND line > 0";
    assert_eq!(site.value::<i64>(lines), 0);
    site.write("empty/Packages", "");
    let archive = format!("[trusted=yes] {} ./", serve(site.path("empty")));
    symbolize(&site, &["--dbgsym"], &[("LINGER_DEBUG_ARCHIVE", &archive)]).expect(0);
    assert!(site.value::<i64>(lines) > 0);
}
