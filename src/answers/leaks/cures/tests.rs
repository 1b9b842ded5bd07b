//! Each test saves a made-up row in a store and reads it back as a leak, so no guest is booted.

use linger_queries::{Store, Subject};
use linger_records::{Findings, Form, Owner, Place, ProcessStrings, Row, TwinFinding};
use linger_support::made_up::{SECRET, TempStore, new_run, released, scenario, stack, traced};

use super::*;

/// A run whose last snapshot has one row, which `main` in a C program wrote and has not freed.
struct Case(Findings);

fn in_region(region: Region, state: State) -> Case {
    let mut findings = traced("vault");
    findings.stacks = vec![stack("main"), stack("main")];
    Case(findings).with(|row| {
        (row.holder.owner, row.holder.pid) = (Some(Owner::Process), Some(7));
        (row.holder.region, row.holder.state) = (Some(region), Some(state));
    })
}

fn live(region: Region) -> Case {
    in_region(region, State::Live)
}

fn register() -> Case {
    live(Region::Register("ymm0".into())).with(|row| row.place = Place::Register)
}

impl Case {
    fn with(mut self, change: impl FnOnce(&mut Row)) -> Self {
        change(&mut self.0.snapshots[1].rows[0]);
        self
    }

    fn only_differing(self) -> Self {
        self.with(|row| {
            (row.form, row.assessment.twins) = (Form::Derived, Some(TwinFinding::Differs))
        })
    }

    fn detail(self, text: &str) -> Self {
        self.with(|row| row.holder.detail = Some(text.into()))
    }

    fn in_strings(self, strings: ProcessStrings) -> Self {
        self.with(|row| row.holder.process_strings = Some(strings))
    }

    fn path(self, path: &str) -> Self {
        self.with(|row| row.holder.path = Some(path.into()))
    }

    fn written_by(mut self, functions: &str) -> Self {
        self.0.stacks[1] = stack(functions);
        self
    }

    fn written_in(mut self, object: &str) -> Self {
        self.0.stacks[1][0].object = object.into();
        self
    }

    fn freed_by(mut self, functions: &str) -> Self {
        self.0.stacks[0] = stack(functions);
        self.0.flows[2].freed_by = Some(0);
        self
    }

    fn leak(&self) -> Leak {
        self.leak_of_secret(SECRET)
    }

    fn leak_of_secret(&self, secret: &str) -> Leak {
        let (folder, mut scenario) = (TempStore::empty(), scenario(""));
        scenario.script.secrets[0].value = secret.into();
        folder.save(&new_run(&scenario, &self.0));
        let store = Store::open(&folder.store).unwrap();
        let masks = store.masks(&store.run(None).unwrap(), false).unwrap();
        let row = store.trace(Subject::Row(2), &masks).unwrap().row.unwrap();
        Leak::of(&store, row, &masks).unwrap()
    }
}

/// Most of these also meet the condition of a later entry, which tests the order of the tables.
fn example(kind: LeakKind) -> Leak {
    const RUST: &str = "vault::main std::rt::lang_start";
    let freed = || in_region(Region::Heap, State::Freed);
    let case = match kind {
        LeakKind::DependentRegisters => register().only_differing(),
        LeakKind::HiddenFlow => live(Region::Stack)
            .only_differing()
            .with(|row| row.flows.clear()),
        LeakKind::DependentStack => live(Region::Stack).only_differing(),
        LeakKind::Dependent => freed().freed_by("realloc main").only_differing(),
        LeakKind::PrivateFileCopy => {
            let mut case = live(Region::Data).path("/etc/key");
            (case.0.flows[2].is_relocation, case.0.flows[2].parent) = (true, Some(0));
            case
        }
        LeakKind::Untracked => live(Region::Data)
            .path("/bin/vault")
            .with(|row| (row.tracked, row.flows) = (false, Vec::new())),
        LeakKind::UnmappedMemory => {
            let mut findings = released("vault");
            findings.releases[0].kind = ReleaseKind::Munmap;
            let folder = TempStore::with_run(&findings);
            let (store, masks) = (Store::open(&folder.store).unwrap(), Default::default());
            let release = store.releases_of_flows(&[2], &masks).unwrap().remove(0);
            return Leak::of_release(&store, release, &masks).unwrap();
        }
        LeakKind::LazyBindingInShred => live(Region::Pool).written_by("_dl_runtime_resolve_xsavec"),
        LeakKind::ShredPool => live(Region::Pool),
        LeakKind::LiveJavaObject => live(Region::G1Eden),
        LeakKind::CollectedJavaObject => in_region(Region::Survivor, State::Freed),
        LeakKind::JvmNativeMemory => in_region(Region::Native, State::Freed),
        LeakKind::GoRuntime => register().written_by("runtime.memmove main.main"),
        LeakKind::Interpreter => register().written_in("/usr/bin/perl"),
        LeakKind::RustRegisters => register().written_by(RUST),
        LeakKind::Registers => register().written_by("_IO_file_xsgetn main"),
        LeakKind::SignalFrame => live(Region::Stack).written_by("copy_fpstate_to_sigframe"),
        LeakKind::LazyBinding => live(Region::Stack).written_by("_dl_runtime_resolve_xsavec"),
        LeakKind::ArgumentsOrEnvironment => live(Region::Stack).written_by("copy_strings"),
        LeakKind::StdioBuffer => freed().written_by("read _IO_new_file_underflow main"),
        LeakKind::RustStreamBuffer => freed().written_by(&format!("std::io::stdio::read {RUST}")),
        LeakKind::PythonObject => freed().written_in("/usr/bin/python3").freed_by("realloc"),
        LeakKind::Realloc => freed().written_by(RUST).freed_by("realloc main"),
        LeakKind::CopyOnWrite => live(Region::Stack).written_by("copy_page wp_page_copy"),
        LeakKind::InheritedByFork => live(Region::Stack).with(|row| row.holder.pid = Some(8)),
        LeakKind::ReleasedPage => freed().with(|row| row.holder.owner = Some(Owner::Free)),
        LeakKind::MappedFile => live(Region::Data)
            .path("/etc/key")
            .with(|row| row.flows = vec![0]),
        LeakKind::ScatteredCharacters => {
            let character = |at| {
                live(Region::Stack)
                    .with(|row| row.positions = vec![at])
                    .leak()
            };
            let mut leak = character(0);
            leak.rows.extend(character(1).rows);
            return leak;
        }
        LeakKind::Encoded => live(Region::Stack)
            .with(|row| (row.form, row.encoding) = (Form::Encoded, Some("hex".into()))),
        LeakKind::RustStack => live(Region::Stack).written_by(RUST),
        LeakKind::Stack => in_region(Region::Stack, State::DeadStack),
        LeakKind::RustValue => freed().written_by(RUST),
        LeakKind::FreedBlock => freed().freed_by("free main"),
        LeakKind::NotWiped => live(Region::Data).path("/bin/vault"),
    };
    case.leak()
}

#[test]
fn each_cure_is_chosen_for_its_own_kind_of_leak() {
    for cure in BY_MECHANISM.iter().chain(BY_LOCATION).chain([&FALLBACK]) {
        let chosen = of(&example(cure.kind));
        assert_eq!((chosen.kind, chosen.advice), (cure.kind, cure.advice));
    }
}

#[test]
fn a_stripped_loader_is_recognised_by_its_instruction() {
    let case = live(Region::Stack).written_in("/lib64/ld-linux-x86-64.so.2");
    let mut leak = case.leak();
    assert_eq!(of(&leak).kind, LeakKind::Stack);
    leak.instruction = Some("xsavec [rsp + 0x40]".into());
    assert_eq!(of(&leak).kind, LeakKind::LazyBinding);
}

#[test]
fn a_row_is_located_by_its_typed_columns() {
    let strings = |strings: ProcessStrings| live(Region::Stack).in_strings(strings);
    let owned_by = |case: Case, owner| case.with(|row| row.holder.owner = Some(owner));
    for (case, location) in [
        (register(), Location::Registers),
        (
            owned_by(live(Region::SavedRegisters), Owner::Kernel),
            Location::Registers,
        ),
        (
            owned_by(live(Region::Stack), Owner::Free),
            Location::ReleasedPage,
        ),
        (strings(ProcessStrings::Arguments), Location::Arguments),
        (strings(ProcessStrings::Environment), Location::Environment),
        (
            in_region(Region::Stack, State::DeadStack),
            Location::DeadStack,
        ),
        (live(Region::Stack).detail("arguments"), Location::Stack),
        (
            in_region(Region::G1Free, State::Freed),
            Location::CollectedJavaHeap,
        ),
        (live(Region::Old), Location::JavaHeap),
        (live(Region::Native), Location::JvmNativeMemory),
        (in_region(Region::Heap, State::Freed), Location::FreedHeap),
        (in_region(Region::Heap, State::Reused), Location::ReusedHeap),
        (in_region(Region::Heap, State::Unknown), Location::Heap),
        (live(Region::Data).path("/dev/zero"), Location::SharedMemory),
        (live(Region::Data).path("/bin/vault"), Location::StaticData),
        (live(Region::SwapCache), Location::Swap),
        (live(Region::Anon), Location::OtherMapping),
    ] {
        assert_eq!(case.leak().location(), location);
    }
}

#[test]
fn a_secret_that_spells_a_region_is_masked_and_changes_no_cure() {
    let leak = live(Region::Stack).leak_of_secret("stack");
    assert_eq!(leak.row().holder.label(), "vault[7] *****");
    assert_eq!(of(&leak).kind, LeakKind::Stack);

    let leak = live(Region::Stack)
        .in_strings(ProcessStrings::Arguments)
        .detail("arguments")
        .leak_of_secret("arguments");
    assert_eq!(leak.row().detail.as_deref(), Some("*********"));
    assert_eq!(leak.location(), Location::Arguments);
}

#[test]
fn a_watched_value_in_static_data_is_not_taken_for_a_mapped_file() {
    let case = live(Region::Data).path("/bin/vault");
    let leak = case.with(|row| row.flows.clear()).leak();
    assert_eq!(of(&leak).kind, LeakKind::NotWiped);
}

#[test]
fn memory_that_is_released_after_the_snapshot_is_not_shown_as_freed() {
    let frames = |case: Case| case.leak().freed.len();
    let with_state = |state| in_region(Region::Heap, state).freed_by("release main");
    assert_eq!(frames(with_state(State::Freed)), 2);
    assert_eq!(frames(with_state(State::Live)), 0);
    assert_eq!(frames(with_state(State::DeadStack)), 0);
    let mut by_kernel = with_state(State::Freed);
    by_kernel.0.stacks[0][0].object = "vmlinux".into();
    assert_eq!(frames(by_kernel), 0);
}
