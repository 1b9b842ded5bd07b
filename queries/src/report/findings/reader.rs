//! Reads one run's rows, releases and faults into the report's findings.

use std::collections::HashMap;
use std::rc::Rc;

use linger_records::{Medium, Owner, State};

use super::{BaselineEntry, Example, Findings, Rank, Remains, Site, Stack, Tally};
use crate::error::Result;
use crate::report::blame::{frame_to_change, own_line};
use crate::report::{Cure, Leftover};
use crate::store::read::trace::chain;
use crate::store::{
    CheckFinding, CheckResult, Masks, Run, Standing, Store, StoredFrame, StoredRow, Verdict,
};
use crate::wording::{key_cure, route, starts_program};

const CALLERS_SHOWN: usize = 4;
const FRAMES_SHOWN: usize = 16;

impl Findings {
    pub fn add_run(
        &mut self,
        (store, run, masks): (&Store, &Run, &Masks),
        checks: &[CheckResult],
        last_snapshot: &str,
        cure: Cure,
    ) -> Result<Remains> {
        let secrets = store.secrets(run, masks)?.into_iter();
        let mut reader = Reader {
            store,
            run,
            masks,
            cure,
            lengths: secrets.map(|it| (it.name, it.length)).collect(),
            stacks: HashMap::new(),
            seen: HashMap::new(),
            findings: self,
        };
        let mut remains = Remains::default();
        for check in checks.iter().filter(|it| it.verdict == Verdict::Fail) {
            let rows = store.found_by(run, check, masks)?;
            let releases = store.releases_found_by(run, check, masks)?;
            let rows = rows.iter().map(Leftover::Row);
            for it in rows.chain(releases.iter().map(Leftover::Release)) {
                (remains.failed_secrets).insert(it.held().named_secret().to_owned());
                reader.add(it, Rank::Fails, Some(check))?;
            }
            for id in store.faults_found_by(run, check)? {
                reader.add_fault(id, check)?;
            }
        }
        let mut counted = store.check_findings(run)?;
        counted.sort_by_key(|it| it.standing == Some(Standing::Accepted));
        for it in counted {
            reader.add_standing(&it, checks.iter().find(|check| check.seq == it.seq))?;
            if it.standing == Some(Standing::Accepted) {
                remains.accepted.insert(it.finding.description.identity);
            }
        }
        for row in store.rows_left(run, last_snapshot, masks)? {
            if row.recoverable && row.snapshot == last_snapshot {
                remains.secrets.insert(row.named_secret().to_owned());
                remains.bytes += row.length;
            }
            let rank = match row.tracked {
                true => Rank::Unforbidden,
                false => Rank::Untracked,
            };
            reader.add(Leftover::Row(&row), rank, None)?;
        }
        for release in store.releases_of_program(run, masks)? {
            reader.add(Leftover::Release(&release), Rank::Unforbidden, None)?;
            remains.releases += 1;
        }
        Ok(remains)
    }
}

type Frames = Rc<[StoredFrame]>;

/// Adds the findings of one run.
struct Reader<'a> {
    store: &'a Store,
    run: &'a Run,
    masks: &'a Masks,
    cure: Cure,
    lengths: HashMap<String, usize>,
    /// A run has far fewer call stacks than rows.
    stacks: HashMap<i64, Frames>,
    /// The rank with which each id was last added. The flag marks the id of a release.
    seen: HashMap<(i64, bool), Rank>,
    findings: &'a mut Findings,
}

impl Reader<'_> {
    /// Counts a row or a release once, however many checks found it. Returns its finding's tally, unless
    /// no check found it and it is already in a finding.
    fn add(
        &mut self,
        it: Leftover,
        rank: Rank,
        check: Option<&CheckResult>,
    ) -> Result<Option<&mut Tally>> {
        let (row, is_release) = (it.held(), matches!(it, Leftover::Release(_)));
        let earlier = self.seen.insert((row.id, is_release), rank);
        if earlier.is_some() && check.is_none() {
            return Ok(None);
        }
        let [written, freed] = self.stacks_of(it)?;
        let site = site_of(it, &written, &freed);
        // A line that a check of this run has found is listed with all that it left.
        let is_listed = |as_rank: &Rank| {
            let found = self.findings.0.get(&(site.clone(), *as_rank));
            rank == Rank::Unforbidden && found.is_some_and(|it| it.1.runs.contains(&self.run.name))
        };
        let listed_as = [Rank::Accepted, Rank::Fails].into_iter().find(is_listed);
        let key = (site, listed_as.unwrap_or(rank));
        if !self.findings.0.contains_key(&key) {
            let example = self.example(it, &key.0, &written, &freed)?;
            (self.findings.0).insert(key.clone(), (example, Tally::default()));
        }
        let callers = (callers_of(&key.0, &freed)).or_else(|| callers_of(&key.0, &written));
        let tally = &mut self.findings.0.entry(key).or_default().1;
        tally.checks.extend(check.map(CheckResult::title));
        if earlier == Some(rank) {
            return Ok(Some(tally));
        }
        tally.runs.insert(self.run.name.clone());
        tally.copies += 1;
        if let Some(callers) = callers {
            *tally.callers.entry(callers).or_default() += 1;
        }
        match is_release {
            true => tally.releases += 1,
            false => tally.rows.add([row.id]),
        }
        tally.holders.insert(match row.state {
            Some(state @ (State::Freed | State::Reused | State::DeadStack)) if !is_release => {
                format!("{} ({})", row.holder_label(), state.name())
            }
            _ => row.holder_label(),
        });
        if row.readable && row.recoverable {
            let length = self.lengths.get(&row.secret).copied().unwrap_or_default();
            let name = match &row.made_from {
                Some(secret) => format!("{}, a key made from {secret}", row.secret),
                None => row.secret.clone(),
            };
            let exposed = tally.exposed.entry(name).or_default();
            exposed.0.extend(&row.positions);
            exposed.1 = exposed.1.max(length);
        } else if row.recoverable {
            tally.has_material = true;
            tally.note(row.contents());
        } else {
            tally.note(format!("data that depends on {}", row.named_secret()));
        }
        Ok(Some(tally))
    }

    fn add_standing(&mut self, counted: &CheckFinding, check: Option<&CheckResult>) -> Result<()> {
        let (Some(standing), finding) = (counted.standing, &counted.finding) else {
            return Ok(());
        };
        let (store, masks) = (self.store, self.masks);
        let row = finding
            .residue_id
            .map(|id| store.row(id, masks))
            .transpose()?;
        let release = finding
            .release_id
            .map(|id| store.release(id, masks))
            .transpose()?;
        let example = (row.as_ref().map(Leftover::Row)).or(release.as_ref().map(Leftover::Release));
        let rank = match standing {
            Standing::Accepted => Rank::Accepted,
            Standing::New | Standing::Grown => Rank::Fails,
        };
        if let Some(example) = example
            && let Some(tally) = self.add(example, rank, check)?
        {
            let summary = finding.description.summary(finding.snapshot.as_deref());
            tally.baseline.insert(BaselineEntry {
                standing: standing.name(),
                identity: finding.description.identity.clone(),
                words: format!("{summary}: {}", counted.size()),
                reason: counted.reason.clone().filter(|it| !it.trim().is_empty()),
            });
        }
        Ok(())
    }

    fn add_fault(&mut self, id: i64, check: &CheckResult) -> Result<()> {
        let fault = self.store.fault(id, self.masks)?;
        let frame = frame_to_change(&fault.frames, fault.caller.as_deref(), false);
        let site = frame.map(Site::from).unwrap_or_default();
        let example = Example {
            stacks: Vec::from_iter(stack("Accessed by", &fault.frames, &site)),
            command: Some(format!("linger why --fault {id}")),
            ..Example::default()
        };
        let entry = self.findings.0.entry((site, Rank::Fails));
        let tally = &mut entry.or_insert((example, Tally::default())).1;
        tally.faults += 1;
        tally.copies += 1;
        tally.runs.insert(self.run.name.clone());
        tally.checks.insert(check.title());
        (tally.holders).extend(fault.allocator.map(|it| format!("a buffer from {it}")));
        let reach = fault.secret.filter(|_| fault.reached_secret);
        let reach = reach.map(|it| format!(", which reached {it}"));
        let (kind, access) = (fault.kind, fault.access);
        tally.note(format!("{kind} {access}{}", reach.unwrap_or_default()));
        Ok(())
    }

    /// The call stacks that wrote the bytes and that freed their memory. Either may be empty.
    fn stacks_of(&mut self, it: Leftover) -> Result<[Frames; 2]> {
        let (store, masks, row) = (self.store, self.masks, it.held());
        let is_freed = matches!(row.state, Some(State::Freed | State::Reused));
        let freed_flow = row.flow_id.filter(|_| is_freed);
        let (written_id, freed_id) = store.stack_ids(row.writer_flow_id, freed_flow)?;
        type Read = fn(&Store, i64, &Masks) -> Result<Vec<StoredFrame>>;
        let mut cached = |id: Option<i64>, flow: Option<i64>, read: Read| -> Result<Frames> {
            let Some((id, flow)) = id.zip(flow) else {
                return Ok(Frames::default());
            };
            if let Some(known) = self.stacks.get(&id) {
                return Ok(known.clone());
            }
            let frames = Frames::from(read(store, flow, masks)?);
            self.stacks.insert(id, frames.clone());
            Ok(frames)
        };
        let written = cached(written_id, row.writer_flow_id, Store::frames)?;
        let freed = match it {
            Leftover::Release(release) => store.release_frames(release, masks)?.into(),
            Leftover::Row(_) => cached(freed_id, freed_flow, Store::freeing_frames)?,
        };
        let is_later = row.holder.owner == Some(Owner::Process)
            && matches!(it, Leftover::Row(_))
            && freed.first().is_some_and(|it| it.object == "vmlinux");
        // If the process still has the page, the kernel took it back only after the snapshot.
        Ok([written, if is_later { Frames::default() } else { freed }])
    }

    fn example(
        &self,
        it: Leftover,
        site: &Site,
        written: &[StoredFrame],
        freed: &[StoredFrame],
    ) -> Result<Example> {
        let row = it.held();
        let flows = (self.store).with_ancestors(row.flow_id.as_slice(), self.masks)?;
        let path = (row.flow_id).map(|id| route(&chain(&flows, flows.get(&id)), false));
        let usual = is_of_program(row).then(|| (self.cure)(self.store, it, self.masks));
        let usual = usual.flatten().map(str::to_owned);
        let stacks = [("Written by", written), ("Freed by", freed)].into_iter();
        Ok(Example {
            stacks: (stacks.filter_map(|(title, frames)| stack(title, frames, site))).collect(),
            route: path.filter(|it| it.contains(" > ")),
            cures: key_cure(row, written).into_iter().chain(usual).collect(),
            command: match it {
                Leftover::Row(_) => Some(format!("linger why {}", row.id)),
                Leftover::Release(_) => row.flow_id.map(|id| format!("linger why --flow {id}")),
            },
        })
    }
}

/// Whether a process holds the bytes, or held them before their page was freed.
fn is_of_program(row: &StoredRow) -> bool {
    let holder = &row.holder;
    holder.owner == Some(Owner::Process)
        || holder.process.is_some()
            && (matches!(holder.owner, Some(Owner::Free) | None)
                || holder.place == Medium::Register)
}

/// Memory that the program freed is wiped where it is freed, and any other where it is written.
fn site_of(it: Leftover, written: &[StoredFrame], freed: &[StoredFrame]) -> Site {
    let (row, is_own) = (it.held(), is_of_program(it.held()));
    let ends_process = |it: &StoredFrame| ["do_exit", "exit_mmap"].contains(&&*it.function);
    let freeing = match it {
        Leftover::Release(release) => {
            frame_to_change(freed, release.freeing.freer.as_deref(), is_own)
        }
        Leftover::Row(_) if is_own && !freed.iter().any(ends_process) => {
            own_line(freed.get(1..).unwrap_or_default())
        }
        Leftover::Row(_) => None,
    };
    match freeing.or_else(|| frame_to_change(written, row.caller.as_deref(), is_own)) {
        Some(frame) => frame.into(),
        None => Site {
            function: row.caller.clone().unwrap_or_default(),
            ..Site::default()
        },
    }
}

/// Names the first few functions from `site` outwards, if the stack has that site.
fn callers_of(site: &Site, frames: &[StoredFrame]) -> Option<String> {
    let outer = &frames[frames.iter().position(|it| site.is(it))?..];
    let main = outer.iter().position(|it| it.function == "main");
    let shown = outer
        .iter()
        .take(main.map_or(CALLERS_SHOWN, |it| CALLERS_SHOWN.min(it + 1)));
    Some(Vec::from_iter(shown.map(|it| &*it.function)).join(" < "))
}

/// Leaves out the frames that only start the program. A long stack keeps the frames around `site`.
fn stack(title: &'static str, frames: &[StoredFrame], site: &Site) -> Option<Stack> {
    let is_site = |frame: &StoredFrame| site.is(frame);
    let main = frames.iter().rposition(|it| it.function == "main");
    let start = frames.iter().position(|it| starts_program(&it.function));
    let end = main.map(|it| it + 1).or(start).unwrap_or(frames.len());
    let needed = frames.iter().position(is_site).map_or(1, |it| it + 1);
    let shown = end.min(FRAMES_SHOWN).max(needed);
    let marked = |frame: &StoredFrame| (frame.clone(), is_site(frame));
    (!frames.is_empty()).then(|| Stack {
        title,
        frames: frames.iter().take(shown).map(marked).collect(),
        left_out: end.saturating_sub(shown),
    })
}
