//! Guests whose init is systemd.

use linger_support::{Answer, PASSWORD, Site};

fn a_unit_has_its_credential_and_its_journal(kernel: &str) -> Site {
    let site = Site::new();
    site.write(
        "files/etc/systemd/system/careless.service",
        "[Service]\nType=oneshot\nDynamicUser=yes\nLoadCredential=token\n\
         ExecStart=/bin/sh -c 'echo \"$$USER has $$(cat $$CREDENTIALS_DIRECTORY/token)\"'",
    );
    let scenario = format!(
        r#"steps = [
             {{ run = "systemctl is-system-running && cat /proc/1/comm", expect = "running\nsystemd" }},
             {{ snapshot = "before" }},
             {{ run = "systemctl start careless && journalctl --sync && journalctl -u careless", expect = "careless has {{{{token}}}}" }},
             {{ snapshot = "after" }},
             {{ serial = "root\n" }},
             {{ wait = "root@linger" }},
           ]
           guest = {{ init = "systemd", files = "files" }}
           secrets.token = "{PASSWORD}"
           on_disk."/etc/credstore/token" = "{{{{token}}}}""#
    );
    site.play(&scenario, &["--kernel", kernel]).expect(0);
    let in_journal = |at| {
        site.whole_copies(
            PASSWORD.as_bytes(),
            &format!("snapshot = '{at}' AND path LIKE '%.journal'"),
        )
    };
    assert!(in_journal("before") == 0 && in_journal("after") > 0);
    site
}

#[test]
fn a_unit_logs_its_credential() {
    a_unit_has_its_credential_and_its_journal("debian");
}

#[test]
#[ignore = "it starts the guest twice; `a_unit_logs_its_credential` is the short form"]
fn the_shell_replaces_systemds_getty() {
    let site = a_unit_has_its_credential_and_its_journal("debian");
    site.write(
        "keys",
        "systemctl is-active linger-agent serial-getty@ttyS0\n",
    );
    let keys = std::fs::File::open(site.path("keys")).unwrap();
    Answer::of(site.command(&["shell", "scenario.toml"]).stdin(keys))
        .expect(0)
        .says("active inactive");
}

#[test]
#[ignore = "compiles `secure` again, with the options that systemd needs"]
fn systemd_runs_on_a_compiled_kernel() {
    a_unit_has_its_credential_and_its_journal("secure");
}

#[test]
#[ignore = "installs PostgreSQL; `a_unit_logs_its_credential` is the short form"]
fn postgresql_keeps_the_statement_that_set_a_password() {
    Site::new().linger(&["check", "postgresql"]).expect(0);
}
