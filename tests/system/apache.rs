//! The built-in scenario `apache-login`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use linger_support::{PASSWORD, Site};

use crate::cookbook;

const SCRIPT: &str = include_str!("../../scenarios/apache-login/usr/lib/cgi-bin/login.pl");

#[test]
fn the_whole_password_lies_in_the_ring_and_in_ram() {
    let site = Site::in_both_modes();
    site.linger(&["run", "apache-login"]).expect(0);
    for place in ["nic", "ram"] {
        let condition = format!("snapshot = 'served' AND place = '{place}'");
        assert!(site.whole_copies(PASSWORD.as_bytes(), &condition) > 0);
    }
    assert_eq!(site.bytes("NOT tracked"), 0);
    assert!(site.bytes("snapshot = 'served'") < 16 * 1024);
    assert_eq!(site.losses(), [""; 0]);
    for process in ["apache2", "login.pl"] {
        let condition = format!("snapshot = 'handling' AND process = '{process}'");
        assert!(site.whole_copies(PASSWORD.as_bytes(), &condition) > 0);
    }
    let store = fs::metadata(site.path("linger.db")).unwrap();
    assert_eq!(store.permissions().mode() & 0o777, 0o600);

    site.assert_readable_bytes_are_accounted_for();
    assert_perls_copy_is_traced_to_the_card(&site);
    cookbook::assert_every_query_finds_rows(&site);
}

fn assert_perls_copy_is_traced_to_the_card(site: &Site) {
    let in_perl = "snapshot = 'handling' AND process = 'login.pl' AND region = 'heap' AND readable";
    let hops = [
        "nic rx-ring by ne2000",
        "by ne2k_pci_block_input",
        "apache2 anon by tcp_recvmsg",
        "pipe by pipe_write",
        "login.pl heap by pipe_read",
        "login.pl heap by Perl",
    ];
    site.assert_chain(in_perl, &hops);

    let id: i64 = site.value(&format!(
        "SELECT min(id) FROM residue WHERE {in_perl} AND caller LIKE 'Perl%'"
    ));
    let why = site.linger(&["why", &id.to_string()]).expect(0).stdout;
    for words in [
        "the device ne2000",
        "rep insd",
        "kernel pipe",
        "Perl_runops_standard",
    ] {
        assert!(why.contains(words), "no {words:?} in {why}");
    }
    assert!(!why.contains(PASSWORD));

    let line = SCRIPT
        .lines()
        .position(|it| it.contains("CGI->new"))
        .unwrap()
        + 1;
    assert!(why.contains(&format!("login.pl:{line}")), "{why}");
    let in_pools = "SELECT DISTINCT state FROM residue WHERE process = 'apache2' AND readable AND detail LIKE '%APR%'";
    assert!(
        site.column::<String>(in_pools)
            .contains(&"freed".to_owned())
    );
    assert!(
        site.column::<String>("SELECT freed_by FROM releases")
            .iter()
            .any(|it| it.starts_with("apr_"))
    );

    // Perl has exited, and its call stacks must still have their symbols.
    let left = "snapshot = 'exited' AND owner = 'free' AND process = 'login.pl'";
    assert!(site.bytes(&format!("{left} AND stack LIKE '%< perl_run < main <%'")) >= 16);
}

/// The text of the built-in scenario, with `steps` in place of all its steps but the first.
fn variant(site: &Site, steps: &str) -> String {
    let built_in = Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios");
    symlink(built_in.join("apache-login"), site.path("apache-login")).unwrap();
    let text = fs::read_to_string(built_in.join("apache-login.toml")).unwrap();
    let first_step = text.lines().find(|line| line.contains("apachectl start"));
    let tables = &text[text.find("[guest]").unwrap()..text.find("[[checks]]").unwrap()];
    format!("steps = [\n{}\n{steps}\n]\n{tables}", first_step.unwrap())
}

fn login(password: &str, answer: &str) -> String {
    format!(
        "{{ post = '/cgi-bin/login.pl', body = 'user=demo&password={password}', expect = '{answer}' }},\n"
    )
}

#[test]
#[ignore = "slow; the test above is its short form"]
fn further_requests_spread_no_taint() {
    let site = Site::new();
    let ten = "{ get = '/', expect = '<form' },\n".repeat(9) + &login("wrong", "Denied");
    let steps = format!(
        "{} {{ snapshot = 'served' }}, {} {{ snapshot = 'later' }}",
        login("{{password|url}}", "Welcome"),
        ten.repeat(20)
    );
    site.play(&variant(&site, &steps), &[]).expect(0);
    let served = site.bytes("snapshot = 'served'");
    assert!((1..16 * 1024).contains(&served));
    assert!(site.bytes("snapshot = 'later'") <= served);
}

#[test]
#[ignore = "slow; the first test is its short form"]
fn any_password_works() {
    let site = Site::new();
    let password = "p&ss=w%rd +\u{e9}'\"$x/";
    let secret = format!("password={password}");
    site.linger(&["run", "apache-login", "--secret", &secret])
        .expect(0);
    let whole = format!("secret_bytes = {} AND encoding = 'url'", password.len());
    assert!(
        site.bytes(&format!(
            "snapshot = 'served' AND place = 'nic' AND {whole}"
        )) > 0
    );
    let unescaped = "snapshot = 'handling' AND process = 'login.pl'";
    assert!(site.whole_copies(password.as_bytes(), unescaped) > 0);
    assert_eq!(site.losses(), [""; 0]);
}

#[test]
fn the_image_does_not_hold_the_password() {
    let site = Site::new();
    // The pattern splits the password, so that the command does not hold it. The second search,
    // for a word of the script, shows that the search works.
    let (head, tail) = PASSWORD.split_at(8);
    let search = |pattern: &str, status| {
        format!(
            "{{ run = 'grep -rqs \"{pattern}\" /etc /var /usr/lib/cgi-bin /usr/lib/linger', status = {status} }},\n"
        )
    };
    let steps = search(&format!("{head}\"\"{tail}"), 1) + &search("Denied", 0);
    let steps = steps + "{ run = ': {{password}}' }, { snapshot = 'a' }";
    site.play(&variant(&site, &steps), &[]).expect(0);
}
