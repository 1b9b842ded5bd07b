//! Tests secrets that the guest writes to a log, as the TLS server does with its keys.

use linger_support::{Answer, Site};

fn play(site: &Site, first: &str, second: &str) -> Answer {
    let scenario = format!(
        "secrets.keys.guest_log = '/root/keys'
         steps = [
           {{ run = '{first}' }}, {{ snapshot = 'first' }},
           {{ run = '{second}' }}, {{ snapshot = 'second' }},
         ]"
    );
    site.play(&scenario, &[])
}

#[test]
fn a_value_is_searched_for_as_soon_as_it_is_logged() {
    let site = Site::new();
    let make =
        "head -c 32 /dev/urandom >/dev/shm/key && busybox xxd -p -c 32 /dev/shm/key >/root/keys";
    let never_made = "echo LABEL 8f1d33c07be2a9645d >>/root/keys";
    play(&site, make, never_made).expect(0);
    let exposed: Vec<String> = site.column(
        "SELECT concat_ws(' ', snapshot, secret_bytes, total_bytes) FROM exposure ORDER BY 1",
    );
    assert_eq!(exposed, ["first 32 32", "second 32 41"]);
    let in_file = "snapshot = 'first' AND path = '/dev/shm/key'";
    assert_eq!(site.bytes(in_file), 32);
}

#[test]
fn a_logged_value_has_its_label_its_writer_and_its_releases() {
    let site = Site::new();
    let make = "head -c 32 /dev/urandom >/dev/shm/key && head -c 20 /dev/shm/key >/dev/shm/piece \
        && echo TRAFFIC 00 $(busybox xxd -p -c 32 /dev/shm/key) >/root/keys";
    play(&site, make, "rm /dev/shm/key").expect(0);
    let described: Vec<String> = site.column(
        "SELECT concat_ws(': ', holds, stack LIKE '%generic_perform_write%') FROM residue
         WHERE snapshot = 'first' AND path LIKE '/dev/shm/%' ORDER BY path",
    );
    let label = "TRAFFIC from line 1 of the log";
    let piece = format!("20 of the 32 bytes of {label}: 1");
    assert_eq!(described, [format!("{label}: 1"), piece]);
    let freed = "SELECT count(*) FROM releases WHERE secret = 'keys' AND freed_by LIKE '%unlink%'";
    assert_eq!(site.value::<i64>(freed), 1);
}

#[test]
fn a_log_that_cannot_be_read_gives_no_verdict() {
    let log = "echo 8f1d33c07be2a9645d >/root/keys";
    for (first, second, reason) in [
        ("true", "true", "/root/keys was empty, or not on the root"),
        (log, "rm /root/keys", "it is gone"),
        ("truncate -s 5M /root/keys", log, "it is over 4 MiB"),
        (log, "echo key >>/root/keys", "line 2 does not end in the"),
    ] {
        play(&Site::new(), first, second).expect(3).says(reason);
    }
}
