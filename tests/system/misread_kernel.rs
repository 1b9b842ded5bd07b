//! Gives linger type information that does not fit Debian's kernel, as a later kernel's would not fit
//! linger.

use std::fs;

use linger_pipeline::{Plan, RunName, Settings};
use linger_support::{PASSWORD, Site};
use memchr::memmem;
use object::{Object, ObjectSection};

/// Changes the BTF in a kernel's image.
struct Btf<'a>(&'a mut [u8]);

impl<'a> Btf<'a> {
    fn of(vmlinux: &'a mut [u8]) -> Self {
        let elf = object::File::parse(&*vmlinux).unwrap();
        let (start, size) = elf.section_by_name(".BTF").unwrap().file_range().unwrap();
        Self(&mut vmlinux[start as usize..][..size as usize])
    }

    fn word(&self, at: usize) -> usize {
        u32::from_le_bytes(self.0[at..][..4].try_into().unwrap()) as usize
    }

    /// Gives where the strings start, and the offset of `name` among them.
    fn find(&self, name: &str) -> (usize, usize) {
        let strings = self.word(4) + self.word(16);
        let found = memmem::find(&self.0[strings..], format!("\0{name}\0").as_bytes());
        (strings, found.expect(name) + 1)
    }

    fn rename(&mut self, name: &str) {
        let (strings, offset) = self.find(name);
        self.0[strings + offset] = b'X';
    }

    /// Moves every member of this name, which then still resolves. A member is its name, its type
    /// and its offset in bits.
    fn shift(&mut self, name: &str, bytes: usize) {
        let (strings, offset) = self.find(name);
        let members = (self.word(4)..strings).step_by(4);
        for at in Vec::from_iter(members.filter(|&at| self.word(at) == offset)) {
            let moved = (self.word(at + 8) + 8 * bytes) as u32;
            self.0[at + 8..][..4].copy_from_slice(&moved.to_le_bytes());
        }
    }
}

/// A scenario that leaves whole copies in a pipe, with a check for each of `conditions`.
fn play(conditions: &[&str], change: impl Fn(&mut Btf)) -> Site {
    let check = |it| {
        format!("[[checks]]\nat = 'held'\nexpect = 'none'\nmay_be_empty = true\nwhere = \"{it}\"\n")
    };
    let (site, checks) = (Site::new(), String::from_iter(conditions.iter().map(check)));
    site.write(
        "scenario.toml",
        format!(
            "steps = [
               {{ run = 'mkfifo /run/pipe; sleep 1d <>/run/pipe >/dev/null 2>&1 &' }},
               {{ run = 'cat >/run/pipe', stdin = '{{{{pw}}}}' }},
               {{ snapshot = 'held' }},
             ]
             secrets.pw = '{PASSWORD}'
             {checks}"
        ),
    );
    let plan = Plan::load(&site.path("scenario.toml"), &Settings::default()).unwrap();
    let cache = linger_support::cache(&[]).into();
    let mut built = plan.build(&cache, &linger_support::ask).unwrap();
    let mut vmlinux = fs::read(&built.job.hardware.vmlinux).unwrap();
    change(&mut Btf::of(&mut vmlinux));
    site.write("vmlinux", vmlinux);
    built.job.hardware.vmlinux = site.path("vmlinux");
    built.job.child_program = linger_support::linger_path();
    let outcome = built.play(&mut drop).unwrap();
    let store = site.path("linger.db");
    (plan.store(&built, &outcome, &store, RunName::Exactly("misread"))).unwrap();
    site
}

fn unreadable(site: &Site) -> Vec<String> {
    let part = |loss: String| {
        let rest = loss.strip_prefix("cannot read the kernel's ")?;
        Some(rest.split_once(':')?.0.to_owned())
    };
    let mut parts = Vec::from_iter(site.losses().into_iter().filter_map(part));
    parts.sort();
    parts
}

fn verdicts(site: &Site) -> Vec<String> {
    site.column("SELECT verdict FROM checks ORDER BY seq")
}

#[test]
fn a_reading_that_resolves_but_is_wrong_is_named_and_withholds_only_what_depends_on_it() {
    let conditions = [
        "region = 'pipe' AND state = 'live'",
        "place = 'disk'",
        "place = 'ram'",
    ];
    let site = play(&conditions, |btf| {
        btf.shift("bufs", 8);
        btf.shift("cpu_slab", 8);
        btf.shift("preempt_count", 4);
        btf.rename("vc_screenbuf");
    });
    assert_eq!(
        unreadable(&site),
        ["interrupt state", "pipes", "slab objects", "terminals"]
    );
    assert_eq!(verdicts(&site), ["no-verdict", "pass", "fail"]);
    (site.linger(&["where"]).expect(0))
        .says("warning: linger cannot read these parts of the guest's kernel")
        .says("pipes: a pipe's unread data was taken for `kernel pages live`")
        .says("the kernel has no vc_data.vc_screenbuf");
}

#[test]
fn a_kernel_whose_pages_cannot_be_read_passes_no_check_on_owners() {
    let site = play(&["owner = 'kernel'"], |btf| btf.rename("compound_head"));
    let parts = unreadable(&site);
    for part in [
        "memory maps",
        "free pages",
        "compound pages",
        "files",
        "frees",
    ] {
        assert!(parts.iter().any(|it| it == part), "{parts:?}");
    }
    let message: String = site.value("SELECT message FROM checks WHERE verdict = 'no-verdict'");
    assert!(
        message.starts_with("the check depends on what linger cannot read"),
        "{message}"
    );
}

#[test]
#[ignore = "the two tests above are its short form"]
fn each_other_part_is_named_if_it_is_misread() {
    for (member, part) in [
        ("group_leader", "tasks"),
        ("fpstate", "saved registers"),
        ("sk_receive_queue", "sockets"),
        ("mnt_mountpoint", "files"),
        ("num_symtab", "modules"),
        ("orc_unwind_ip", "call stacks"),
        ("start_stack", "memory maps"),
        ("live", "forks and exits"),
        ("object_size", "frees"),
    ] {
        let parts = unreadable(&play(&[], |btf| btf.rename(member)));
        assert!(parts.iter().any(|it| it == part), "{member}: {parts:?}");
    }
}

#[test]
fn the_true_types_leave_nothing_unreadable() {
    let site = play(&["region = 'pipe' AND state = 'live'"], |_| {});
    assert_eq!(unreadable(&site), [""; 0]);
    assert_eq!(verdicts(&site), ["fail"]);
}
