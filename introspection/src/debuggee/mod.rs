//! Describes a stopped guest as a debugger needs it: its processes, their threads and their memory.

mod kernel_code;
mod memory;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::linux::Guest;
use crate::linux::vma::{Mm, Vma};
use crate::writers::Files;
use crate::{Disk, Kernel, PhysicalMemory, VirtAddr};
pub use kernel_code::{KernelCode, KernelLayout, LoadedModule};
pub use memory::{Origin, PIECE_BYTES};

const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_AUXV_BYTES: u64 = 1024;
/// The number of words in `struct pt_regs`, whose layout is a part of Linux's ABI.
pub const PT_REGS_WORDS: usize = 21;
/// The size of an `xsave` area with the x87, SSE and AVX registers.
pub const XSAVE_BYTES: usize = 832;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    /// The name of its process.
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub name: String,
    /// The threads that have not exited yet.
    pub tids: Vec<u32>,
    /// The auxiliary vector that its program was started with.
    pub auxv: Vec<u8>,
    /// The addresses of its command line.
    pub arguments: Range<u64>,
    pub mappings: Vec<Mapping>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mapping {
    pub extent: Range<u64>,
    pub is_readable: bool,
    pub is_writable: bool,
    pub is_executable: bool,
    pub file: Option<MappedFile>,
    /// Where the mapping starts in that file.
    pub offset: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MappedFile {
    pub path: String,
    pub inode: u64,
    pub size: u64,
    /// Whether this is the program that the process runs.
    pub is_program: bool,
}

/// The registers that a thread has in user mode, as the kernel has saved them.
pub struct SavedRegisters {
    pub pt_regs: [u64; PT_REGS_WORDS],
    /// Those of FS and GS.
    pub segment_bases: [u64; 2],
    pub vectors: SavedVectors,
}

pub enum SavedVectors {
    Xsave(Box<[u8; XSAVE_BYTES]>),
    /// The CPU with this number still holds the thread's vector registers.
    OnCpu(u8),
}

pub struct Debuggee<'a> {
    guest: Guest<'a>,
    files: Files<'a>,
}

impl<'a> Debuggee<'a> {
    pub fn new(
        kernel: &'a Kernel,
        memory: &'a dyn PhysicalMemory,
        root_disk: &'a dyn Disk,
    ) -> Self {
        let guest = Guest::new(kernel, memory);
        let files = Files {
            guest,
            root_disk,
            max_size: MAX_FILE_BYTES,
        };
        Self { guest, files }
    }

    /// The thread that the CPU with this number is running.
    pub fn running(&self, cpu: u8) -> Option<Thread> {
        self.thread(self.guest.on_cpu(cpu).current()?)
    }

    /// The main thread of each process that has memory of its own, oldest first.
    pub fn processes(&self) -> Vec<Thread> {
        let leaders = self.guest.leaders().unwrap_or_default().into_iter();
        let with_memory = leaders.filter(|&leader| self.live_threads(leader).next().is_some());
        with_memory.filter_map(|it| self.thread(it)).collect()
    }

    /// Returns `None` for a kernel thread, and for a process that has ended.
    pub fn process(&self, pid: u32) -> Option<Process> {
        let (guest, leader) = (&self.guest, self.leader(pid)?);
        let threads = Vec::from_iter(self.live_threads(leader));
        let mm = guest.mm(*threads.first()?)?;
        let size = guest.kernel.field("mm_struct.saved_auxv")?.size;
        let mut auxv = vec![0; size.min(MAX_AUXV_BYTES) as usize];
        let descriptor = guest.pointer(threads[0], "task_struct.mm")?;
        guest.read(guest.member(descriptor, "mm_struct.saved_auxv")?, &mut auxv)?;
        Some(Process {
            pid,
            name: self.thread(leader)?.name,
            tids: Vec::from_iter(threads.iter().filter_map(|&it| Some(guest.task(it)?.tid))),
            auxv,
            arguments: mm.user_address("mm_struct.arg_start")?.0
                ..mm.user_address("mm_struct.arg_end")?.0,
            mappings: mm.vmas().map(|vma| self.mapping(&mm, &vma)).collect(),
        })
    }

    pub fn saved_registers(&self, pid: u32, tid: u32) -> Option<SavedRegisters> {
        let guest = &self.guest;
        let mut threads = self.live_threads(self.leader(pid)?);
        let task = threads.find(|&it| guest.task(it).is_some_and(|it| it.tid == tid))?;
        let words = guest.words(guest.user_registers(task)?, PT_REGS_WORDS)?;
        let [fs_base, gs_base] = guest.saved_segment_bases(task);
        Some(SavedRegisters {
            pt_regs: words.try_into().ok()?,
            segment_bases: [guest.word(fs_base?.start)?, guest.word(gs_base?.start)?],
            vectors: match guest.cpus().find(|cpu| cpu.owns_fpu(task)) {
                Some(view) => SavedVectors::OnCpu(view.cpu),
                None => {
                    SavedVectors::Xsave(guest.array(guest.saved_fpu_state(task)?.start)?.into())
                }
            },
        })
    }

    /// Reads the whole file that a process has mapped at this address.
    pub fn mapped_file(&self, pid: u32, address: u64) -> Option<Vec<u8>> {
        let file = self.mm(pid)?.vma_at(VirtAddr(address))?.file?;
        self.files.read_inode(self.guest.file_inode(file)?)
    }

    /// Reads a file of the root filesystem.
    pub fn file(&self, path: &str) -> Option<Vec<u8>> {
        self.files.read_path(path)
    }

    fn thread(&self, task: VirtAddr) -> Option<Thread> {
        let task = self.guest.task(task)?;
        Some(Thread {
            pid: task.pid,
            tid: task.tid,
            name: task.name.to_string(),
        })
    }

    fn leader(&self, pid: u32) -> Option<VirtAddr> {
        let mut leaders = self.guest.leaders()?.into_iter();
        leaders.find(|&it| self.guest.task(it).is_some_and(|task| task.pid == pid))
    }

    fn live_threads(&self, leader: VirtAddr) -> impl Iterator<Item = VirtAddr> {
        let threads = self.guest.threads(leader).unwrap_or_default().into_iter();
        threads.filter(|&thread| self.guest.mm(thread).is_some())
    }

    fn mm(&self, pid: u32) -> Option<Mm<'a>> {
        self.guest.mm(self.live_threads(self.leader(pid)?).next()?)
    }

    fn mapping(&self, mm: &Mm, vma: &Vma) -> Mapping {
        let guest = &self.guest;
        let describe = |file| {
            let inode = guest.file_inode(file)?;
            Some(MappedFile {
                path: guest.file_path(file)?,
                inode: guest.inode_number(inode)?,
                size: guest.get(inode, "inode.i_size")?,
                is_program: mm.executable().and_then(|it| guest.file_inode(it)) == Some(inode),
            })
        };
        Mapping {
            extent: vma.extent.start.0..vma.extent.end.0,
            is_readable: vma.is_readable(),
            is_writable: vma.is_writable(),
            is_executable: vma.is_executable(),
            file: vma.file.and_then(describe),
            offset: vma.offset,
        }
    }
}
