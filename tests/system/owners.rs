//! Compares owners with what a program reports about its own copies, and with the guest's `/proc`.

use std::collections::HashMap;

use linger_support::rig::Rig;
use linger_support::{PASSWORD, Site};

/// The bits of `/proc/kpageflags`.
const MAPPED: u64 = 1 << 11;
const ANONYMOUS: u64 = 1 << 12;
const PROGRAM: &str = "/usr/bin/hold_copies";

/// One copy of the secret, as a line of the program's output describes it.
struct Copy {
    pid: u64,
    vaddr: u64,
    physical: u64,
    page_flags: u64,
}

fn play(environment: &str) -> (Site, String) {
    let mut rig = Rig::new(&["hold_copies"]);
    rig.step(&format!(
        "run = '{environment} hold_copies >/run/account 2>&1', stdin = '{{{{password}}}}'"
    ));
    rig.snapshot("end");
    rig.fetch("cat /run/account /proc/slabinfo /proc/$(pidof -s hold_copies)/maps");
    rig.site.play_in_one_mode(&rig.scenario(""), &[]).expect(0);
    let account = rig.fetched();
    (rig.site, account)
}

fn copies(account: &str) -> HashMap<&str, Copy> {
    let lines = account
        .lines()
        .filter_map(|line| line.strip_prefix("copy "));
    let copies = lines.map(|line| {
        let words: Vec<&str> = line.split(' ').collect();
        let [vaddr, physical, page_flags] =
            [2, 3, 4].map(|at| u64::from_str_radix(words[at], 16).unwrap());
        let pid = words[1].parse().unwrap();
        (
            words[0],
            Copy {
                pid,
                vaddr,
                physical,
                page_flags,
            },
        )
    });
    copies.collect()
}

/// Each whole copy that `condition` picks, as "owner region state path detail".
fn holders(site: &Site, condition: &str) -> Vec<String> {
    site.column(&format!(
        "SELECT concat_ws(' ', owner, region, state, path, detail) FROM residue
         WHERE secret_bytes = 16 AND {condition} ORDER BY 1"
    ))
}

fn holder(
    site: &Site,
    Copy {
        pid,
        vaddr,
        physical,
        ..
    }: &Copy,
) -> String {
    let condition = format!(
        "place = 'ram' AND address = {physical} AND pid = {pid} AND vaddr = '{vaddr:016x}' AND process = 'hold_copies'"
    );
    holders(site, &condition).join("\n")
}

#[test]
fn owners_agree_with_the_guests_own_account() {
    let (site, account) = play("");
    let copies = copies(&account);
    let in_program = format!("data live {PROGRAM}");
    let expectations = [
        ("allocated", "heap live chunk of 104 bytes"),
        ("mmapped", "heap live mmapped chunk"),
        ("tcache", "heap freed tcache chunk"),
        ("fast-bin", "heap freed fast-bin chunk"),
        ("binned", "heap freed binned chunk"),
        ("top", "heap freed top chunk"),
        ("arena-allocated", "heap live chunk of 104 bytes"),
        ("arena-binned", "heap freed binned chunk"),
        ("stack", "stack live"),
        ("dead-stack", "stack dead-stack"),
        ("thread-stack", "stack live thread"),
        ("thread-dead-stack", "stack dead-stack thread"),
        ("data", &in_program),
        ("bss", &in_program),
        ("anon", "anon live"),
        ("shared", "anon live"),
        ("shared-child", "anon live"),
        ("file", "data live /root/mapped"),
    ];
    assert_eq!(copies.len(), expectations.len(), "{account}");
    for (name, expected) in expectations {
        let (copy, found) = (&copies[name], holder(&site, &copies[name]));
        assert!(
            found.starts_with(&format!("process {expected}")),
            "{name}: {found}"
        );
        let flags = if name == "file" {
            MAPPED
        } else {
            MAPPED | ANONYMOUS
        };
        assert_eq!(copy.page_flags & (MAPPED | ANONYMOUS), flags, "{name}");
    }
    assert_eq!(copies["shared"].physical, copies["shared-child"].physical);
    assert_named_mappings_agree(&site, &account);
    assert_kernel_owners(&site, &account);
}

/// Each row in a mapping that `/proc/PID/maps` names must have that name as its region or path.
fn assert_named_mappings_agree(site: &Site, account: &str) {
    let mut compared = 0;
    for line in account.lines() {
        let [range, _, _, _, _, name] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            continue;
        };
        let Some((start, end)) = range.split_once('-') else {
            continue;
        };
        let names: Vec<String> = site.column(&format!(
            "SELECT coalesce(path, '[' || region || ']') FROM residue WHERE owner = 'process'
             AND process = 'hold_copies' AND vaddr >= '{start:0>16}' AND vaddr < '{end:0>16}'"
        ));
        assert!(names.iter().all(|found| found == name), "{line}: {names:?}");
        compared += names.len();
    }
    assert!(compared >= 3, "{account}");
}

fn assert_kernel_owners(site: &Site, account: &str) {
    let all = holders(site, "owner != 'process'").join("\n");
    for parts in [
        &["kernel pipe live pipe:["][..],
        &["kernel socket live UNIX"],
        &["kernel tty live pts"],
        &["kernel data live init_uts_ns+0x145"],
        &["kernel saved-registers live thread", "vector registers"],
        &["kernel slab:", "1k live object", "+0x94"],
        &["kernel slab:", "1k freed object", "+0x94"],
        &["file page-cache live /dev/shm/kept offset 5000; tmpfs"],
        &["file page-cache live /root/kept offset 5000"],
        &["file file live /root/kept offset 5000"],
        &["free free freed"],
    ] {
        let has_all = |line: &str| parts.iter().all(|part| line.contains(part));
        assert!(all.lines().any(has_all), "{parts:?} is not in\n{all}");
    }

    let caches: Vec<String> =
        site.column("SELECT substr(region, 6) FROM residue WHERE region LIKE 'slab:%'");
    for cache in caches {
        assert!(
            account.contains(&format!("\n{cache} ")),
            "/proc/slabinfo lacks {cache}"
        );
    }
    assert_eq!(site.bytes("owner = 'unknown'"), 0);
}

#[test]
fn a_free_list_that_loops_leaves_its_chunk_unknown() {
    let (site, account) = play("CORRUPT=1");
    let copies = copies(&account);
    let found = holder(&site, &copies["looped"]);
    assert!(found.starts_with("process heap unknown"), "{found}");
    assert!(holder(&site, &copies["binned"]).starts_with("process heap freed"));
}

#[test]
fn unread_data_that_was_spliced_into_a_socket_is_live() {
    const SPLICE: u32 = 275;
    let program = format!(
        "socketpair A, B, 1, 1, 0; syscall({SPLICE}, 0, 0, fileno A, 0, 16, 0) == 16 or die; \
         exit if fork; close STDIN; close STDOUT; close STDERR; sleep"
    );
    let site = Site::new();
    let scenario = format!(
        "steps = [{{ run = \"perl -e '{program}'\", stdin = '{{{{pw}}}}' }}, {{ snapshot = 'a' }}]
         secrets.pw = '{PASSWORD}'"
    );
    site.play(&scenario, &[]).expect(0);
    assert_eq!(site.bytes("region = 'socket' AND state = 'live'"), 16);
}
