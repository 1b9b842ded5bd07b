//! Knows which allocators each process has, and follows jemalloc, mimalloc and the pools that a scenario
//! declares through every call.
//!
//! A block's size is only seen as it is allocated, so this starts with the first step.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use linger_introspection::{
    Adjustment, CpuState, FollowedBlocks, HeapBlock, HeapHistories, OpenFile, PoolCode, PoolEvent,
    Task,
};
use linger_records::{BlockSize, PoolFunction, ReleaseKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::heap::{LARGEST_UNKNOWN_BLOCK, UNKNOWN_ALLOCATOR, release_block};
use super::ledger::{Ledger, Stop};
use super::open_calls::Outcome;
use crate::arguments::Convention;
use crate::function_probes::{Call, FunctionProbes};
use crate::observer::Heard;
use crate::program_functions::ProgramFunctions;

const MAX_BLOCKS: usize = 1 << 24;
const MAX_STRING_BYTES: u64 = 1 << 20;
const MAX_CONTROL_BYTES: u64 = 64;
/// A process still has its memory for a while after it begins to exit.
const ENDED_PROCESSES_KEPT: usize = 64;

/// A call that is going to return a block.
struct Allocation {
    is_declared: bool,
    pid: u32,
    /// This is `None` for a string.
    size: Option<u64>,
    pool: u64,
    out: Option<u64>,
    /// The block that the call resizes, and its pool. It stays in use if the call fails.
    old: Option<(Range<u64>, u64)>,
}

/// What a call is going to return.
enum Awaited {
    Block(Allocation),
    Size { pid: u32, block: u64 },
}

pub struct FollowedHeaps {
    pub histories: HeapHistories,
    declared: &'static [PoolFunction],
    /// This is `None` until the first step.
    functions: Option<ProgramFunctions<PoolCode>>,
    returns: FunctionProbes<(), Awaited>,
    /// The processes whose history ends when they next map code.
    executing: FxHashSet<u32>,
    ended: VecDeque<u32>,
    /// The pool of each process's thread that has chosen one for calls that name none.
    default_pools: FxHashMap<(u32, u32), u64>,
    has_met_unknown_block: bool,
}

impl FollowedHeaps {
    pub fn new(declared: &[PoolFunction]) -> Self {
        Self {
            histories: HeapHistories::default(),
            // A process plays only once.
            declared: declared.to_vec().leak(),
            functions: None,
            returns: FunctionProbes::default(),
            executing: FxHashSet::default(),
            ended: VecDeque::new(),
            default_pools: FxHashMap::default(),
            has_met_unknown_block: false,
        }
    }

    pub fn start(&mut self, stop: &mut Stop) {
        self.functions = Some(ProgramFunctions::probe_with(
            PoolCode::of_followed(self.declared),
            stop.scene,
        ));
    }

    pub fn has_started(&self) -> bool {
        self.functions.is_some()
    }

    pub fn watches(&self, pc: u64) -> bool {
        self.functions.as_ref().is_some_and(|it| it.may_stop_at(pc)) || self.returns.may_stop_at(pc)
    }

    pub fn forked(&mut self, parent: Task, child: Task) {
        if child.pid != parent.pid {
            self.ended.retain(|&it| it != child.pid);
            if let Some(&pool) = self.default_pools.get(&(parent.pid, parent.tid)) {
                self.default_pools.insert((child.pid, child.tid), pool);
            }
            let inherited = self.histories.get(&parent.pid).cloned();
            self.histories
                .insert(child.pid, inherited.unwrap_or_default());
        }
    }

    pub fn executing(&mut self, task: Task) {
        self.executing.insert(task.pid);
        self.default_pools.retain(|thread, _| thread.0 != task.pid);
    }

    pub fn exiting(&mut self, task: Task) {
        self.ended.push_back(task.pid);
        self.default_pools.retain(|thread, _| thread.0 != task.pid);
        if self.ended.len() > ENDED_PROCESSES_KEPT {
            (self.ended.pop_front()).and_then(|pid| self.histories.remove(&pid));
        }
    }

    pub fn mapping(&mut self, task: Task, file: OpenFile, stop: &mut Stop) {
        let Some(functions) = &mut self.functions else {
            return;
        };
        if self.executing.remove(&task.pid) {
            self.histories.remove(&task.pid);
        }
        let history = self.histories.entry(task.pid).or_default();
        history.allocators.add(stop.scene.allocators_in(file));
        // Python's own copy of mimalloc has no symbols.
        if history.allocators.python
            && stop.scene.inspector().has_variable("PYTHONMALLOC=mimalloc") == Some(true)
        {
            (history.allocators.unknown, history.allocators.frees_unseen) = (true, true);
        }
        functions.await_mapping(task, file, stop.scene);
    }

    /// Records a loss if one of these processes had the secret, and frees in a way that cannot be seen.
    pub fn check_frees_were_seen(&self, pids: impl Fn(u32) -> bool, stop: &mut Stop) {
        let unseen = self
            .histories
            .iter()
            .filter(|it| it.1.allocators.frees_unseen && pids(*it.0));
        let unseen = FxHashSet::from_iter(unseen.map(|it| *it.0));
        if !unseen.is_empty() && stop.scene.journal.has_reached(&unseen) {
            stop.lose(
                ReleaseKind::Free,
                "went to a collector or an allocator that linger cannot watch",
            );
        }
    }

    /// A pool whose functions were never seen would pass any check.
    pub fn check_declared_were_found(&self) -> Heard {
        let events = self.functions.iter().flat_map(|it| &it.finder.events);
        let is_missing = |function: &&'static PoolFunction| {
            !events
                .clone()
                .any(|it| *it == PoolEvent::Declared(function))
        };
        match self.declared.iter().find(is_missing) {
            Some(function) => Err(format!(
                "no file that the guest ran has the pool's function {}; check its spelling, and that it is not inlined, specialised or stripped",
                function.name
            )),
            None => Ok(()),
        }
    }

    pub fn reached(&mut self, ledger: &mut Ledger, stop: &mut Stop) -> Heard {
        for (_, awaited) in self.returns.take_returns(stop.scene) {
            match awaited {
                Awaited::Block(allocation) => self.allocated(allocation, stop)?,
                Awaited::Size { pid, block } => {
                    (self.blocks(pid, false)).resize(block, stop.guest.cpu.registers[CpuState::RAX])
                }
            }
        }
        let found =
            (self.functions.as_mut()).map_or_else(Vec::new, |it| it.reached(stop.scene).to_vec());
        for found in found {
            let task = (stop.scene.is_at(found.address))
                .then(|| stop.guest.task())
                .flatten();
            let Some((task, functions)) = task.zip(self.functions.as_ref()) else {
                continue;
            };
            let call = Call {
                watch: found.index,
                task,
                is_go: false,
                is_specialised: false,
            };
            match functions.finder.events[found.index] {
                PoolEvent::Followed(function) => {
                    self.called((function, false), call, ledger, stop)?
                }
                PoolEvent::Declared(function) => {
                    self.called((function, true), call, ledger, stop)?
                }
                PoolEvent::Adjusted(adjustment) => self.adjusted(adjustment, call, ledger, stop)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn adjusted(
        &mut self,
        adjustment: Adjustment,
        call: Call,
        ledger: &mut Ledger,
        stop: &mut Stop,
    ) -> Heard {
        let (Task { pid, tid, .. }, subject) = (call.task, stop.guest.arguments()[0]);
        match adjustment {
            Adjustment::UsableSize | Adjustment::ResizeInPlace => {
                let may_shrink = adjustment == Adjustment::ResizeInPlace
                    && (stop.scene.is_tracking || ledger.searches());
                if let Some(extent) = self
                    .blocks(pid, false)
                    .extent(subject)
                    .filter(|_| may_shrink)
                {
                    let outcome = Outcome::ResizeInPlace { start: subject };
                    release_block(ReleaseKind::Realloc, extent, Some(outcome), ledger, stop);
                }
                let awaited = Awaited::Size {
                    pid,
                    block: subject,
                };
                self.returns.await_return(call, awaited, stop.scene)?;
            }
            Adjustment::DefaultPool => drop(self.default_pools.insert((pid, tid), subject)),
            Adjustment::DissolvePool => {
                self.blocks(pid, false).dissolve_pool(subject);
                self.end_default_pool(pid, subject);
            }
            Adjustment::Control if frees_an_arena(&string_at(subject, MAX_CONTROL_BYTES, stop)) => {
                self.blocks(pid, false).forget_used();
                self.histories
                    .entry(pid)
                    .or_default()
                    .allocators
                    .frees_unseen = true;
            }
            Adjustment::Control => {}
            Adjustment::HiddenPool => {
                self.histories
                    .entry(pid)
                    .or_default()
                    .allocators
                    .has_hidden_pool = true
            }
        }
        Ok(())
    }

    fn end_default_pool(&mut self, pid: u32, pool: u64) {
        (self.default_pools).retain(|thread, default| (thread.0, *default) != (pid, pool));
    }

    fn blocks(&mut self, pid: u32, is_declared: bool) -> &mut FollowedBlocks {
        let history = self.histories.entry(pid).or_default();
        Rc::make_mut(if is_declared {
            &mut history.declared
        } else {
            &mut history.followed
        })
    }

    fn called(
        &mut self,
        (function, is_declared): (&PoolFunction, bool),
        call: Call,
        ledger: &mut Ledger,
        stop: &mut Stop,
    ) -> Heard {
        let guest = stop.scene.inspector();
        let argument = |number: Option<usize>| Convention::C.argument(number?, &guest);
        let Task { pid, tid, .. } = call.task;
        let default_pool = self.default_pools.get(&(pid, tid)).filter(|_| !is_declared);
        let pool = argument(function.pool)
            .or(default_pool.copied())
            .unwrap_or(0);
        if !is_declared && function.size.is_none() && function.block.is_none() {
            self.end_default_pool(pid, pool);
        }
        let size = match function.size {
            Some(BlockSize::Arguments(size, count)) => {
                argument(Some(size)).map(|it| it.saturating_mul(argument(count).unwrap_or(1)))
            }
            Some(BlockSize::Bytes(bytes)) => Some(bytes),
            _ => None,
        };
        let (blocks, pointer) = (
            self.blocks(pid, is_declared),
            argument(function.block).filter(|&it| it != 0),
        );
        let old = pointer.and_then(|it| blocks.free(it));
        let freed = match (function.size, function.block) {
            (None, None) => blocks.free_pool(pool),
            _ => Vec::from_iter(old.iter().map(|it| it.0.clone())),
        };
        if let Some(pointer) = pointer.filter(|_| old.is_none()) {
            let end = pointer
                .saturating_add(LARGEST_UNKNOWN_BLOCK)
                .min(blocks.next_start(pointer).unwrap_or(u64::MAX));
            if !self.has_met_unknown_block && stop.has_taint_in(pointer..end) {
                self.has_met_unknown_block = true;
                stop.lose(ReleaseKind::Free, UNKNOWN_ALLOCATOR);
            }
        }
        for extent in freed
            .into_iter()
            .filter(|_| stop.scene.is_tracking || ledger.searches())
            .collect::<Vec<_>>()
        {
            let block = HeapBlock::with_link(extent.clone());
            let (kind, outcome) = match size {
                Some(size) => (ReleaseKind::Realloc, Outcome::Realloc { old: block, size }),
                None => (ReleaseKind::Free, Outcome::PoolFree(block)),
            };
            release_block(kind, extent, Some(outcome), ledger, stop);
        }
        if function.size.is_none() {
            return Ok(());
        }
        let out = argument(function.out);
        let allocation = Allocation {
            is_declared,
            pid,
            size,
            pool,
            out,
            old,
        };
        self.returns
            .await_return(call, Awaited::Block(allocation), stop.scene)
    }

    fn allocated(&mut self, allocation: Allocation, stop: &mut Stop) -> Heard {
        let guest = stop.scene.inspector();
        let start = match (allocation.out, guest.cpu.registers[CpuState::RAX]) {
            (None, start) => start,
            (Some(out), error) => guest
                .pointer(out)
                .filter(|_| error as u32 == 0)
                .unwrap_or(0),
        };
        let size = (allocation.size)
            .unwrap_or_else(|| string_at(start, MAX_STRING_BYTES, stop).len() as u64 + 1);
        let blocks = self.blocks(allocation.pid, allocation.is_declared);
        match (start, allocation.old) {
            (0, Some((old, pool))) if size > 0 => blocks.allocate(old, pool),
            (0, _) => {}
            // A block that stays in its place also stays in its pool.
            (_, Some((old, pool))) if old.start == start && !allocation.is_declared => {
                blocks.allocate(start..start.saturating_add(size), pool)
            }
            _ => blocks.allocate(start..start.saturating_add(size), allocation.pool),
        }
        match blocks.count() > MAX_BLOCKS {
            true => Err(format!(
                "a process has over {MAX_BLOCKS} blocks in an allocator that linger follows"
            )),
            false => Ok(()),
        }
    }
}

/// Reads a C string of the running process, up to the first byte that is not in RAM.
fn string_at(start: u64, limit: u64, stop: &Stop) -> Vec<u8> {
    let guest = stop.scene.inspector();
    let bytes = (0..limit).map_while(|offset| {
        let mut byte = [0];
        guest.read(start.wrapping_add(offset), &mut byte)?;
        Some(byte[0]).filter(|&it| it != 0)
    });
    bytes.collect()
}

fn frees_an_arena(control: &[u8]) -> bool {
    control.starts_with(b"arena.")
        && (control.ends_with(b".reset") || control.ends_with(b".destroy"))
}
