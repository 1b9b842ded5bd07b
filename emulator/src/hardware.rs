//! QEMU's command line.

use std::ffi::OsString;

use linger_journal::DiskId;
use linger_scenario_format::{CpuModel, DiskModel, NicModel};

use crate::job::Hardware;

pub(crate) const MIB: u64 = 1 << 20;

/// The default model is spelt out, because `-cpu max` changes with QEMU's version and turns on five-level
/// paging. It lacks ERMS and FSRM, because QEMU runs each byte of a `rep movsb` as a block of its own.
const CPU: &str = "qemu64,vendor=GenuineIntel,family=6,model=60,stepping=1,model-id=linger,\
    svm=off,+arat,+ssse3,+sse4.1,+sse4.2,+popcnt,+abm,+movbe,+bmi1,+bmi2,+adx,+xsave,+xsaveopt,\
    +avx,+avx2,+f16c,+fma,+aes,+pclmulqdq,+sha-ni,+rdrand,+rdseed,+rdtscp,+fsgsbase,+clflushopt,\
    +smep,+smap,+pku";

/// `qemu64` has three features that the first x86-64 CPUs lacked.
const SSE2_CPU: &str = "qemu64,vendor=GenuineIntel,family=15,model=4,stepping=1,model-id=linger,\
    svm=off,pni=off,cx16=off,lahf-lm=off,+arat";
/// All else that QEMU can run and that a program may ask for, apart from the withdrawn MPX and 3DNow!.
const MAX_FEATURES: &str = "+vaes,+erms,+fsrm,+fzrm,+fsrs,+fsrc,+clwb,+rdpid,+umip,+xgetbv1,+cmpccxadd,\
    +sse4a,+3dnowprefetch,+pdpe1gb";

/// Requests are served at once, without QEMU's main loop. The guest's DMA API is used, as it is in a
/// confidential VM, so that `swiotlb=force` has its effect.
const VIRTIO: &str = "ioeventfd=off,disable-legacy=on,iommu_platform=on";

fn words(line: &str) -> impl Iterator<Item = OsString> {
    line.split(' ').map(OsString::from)
}

impl Hardware {
    /// Describes the machine without its disks, serial ports and clock. An unpatched QEMU accepts
    /// these arguments too.
    pub fn qemu_arguments(&self) -> Vec<OsString> {
        let cpu = match self.machine.cpu {
            CpuModel::Default => CPU,
            CpuModel::Sse2 => SSE2_CPU,
            CpuModel::Max => &format!("{CPU},{MAX_FEATURES}"),
        };
        let nic = match self.machine.nic {
            NicModel::Ne2000 => "ne2k_pci",
            NicModel::Virtio => &format!("virtio-net-pci,{VIRTIO}"),
        };
        // A kernel without ACPI finds one CPU in each socket.
        let cpus = self.machine.cpus;
        let mut arguments: Vec<OsString> = words(&format!(
            "-nodefaults -no-user-config -no-reboot -display none -accel tcg \
             -machine pc,smm=off,hpet=off,max-ram-below-4g=3G -cpu {cpu} -smp {cpus},sockets={cpus} -m {} \
             -device VGA,vgamem_mb=1 -device {nic},mac=52:54:00:12:34:56,romfile=",
            self.memory_mib
        ))
        .collect();
        for (option, value) in [
            ("-L", self.firmware.as_os_str()),
            ("-kernel", self.kernel.as_os_str()),
            ("-initrd", self.initramfs.as_os_str()),
            ("-append", self.kernel_args.as_ref()),
        ] {
            arguments.extend([option.into(), value.into()]);
        }
        arguments
    }

    /// Gives the other arguments, for linger's QEMU: a clock that only the guest's instructions
    /// advance, and drives whose data the child serves.
    pub(crate) fn replay_arguments(&self, seed: u64, disk_sizes: [u64; 4]) -> Vec<OsString> {
        let mut line = format!(
            "-S -icount shift=2,sleep=off -rtc base=2026-01-01T00:00:00,clock=vm -seed {seed} \
             -chardev linger,id=console -serial chardev:console \
             -chardev null,id=doorbell -serial chardev:doorbell"
        );
        for (disk, size) in disk_sizes
            .into_iter()
            .enumerate()
            .filter(|(_, size)| *size > 0)
        {
            let device = match self.machine.disk {
                DiskModel::Ide => format!(
                    "ide-hd,bus=ide.{},unit={},discard_granularity=0",
                    disk / 2,
                    disk % 2
                ),
                DiskModel::Virtio => format!(
                    "virtio-blk-pci,{VIRTIO},request-merging=off,discard=off,write-zeroes=off,serial={}",
                    DiskId::ALL[disk].name()
                ),
            };
            line += &format!(
                " -blockdev null-co,node-name=disk{disk},size={size} -device {device},drive=disk{disk}"
            );
        }
        words(&line).collect()
    }
}
