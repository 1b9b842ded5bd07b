/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Resets, suspends and powers the machine off, and brings it back. */

#include "qemu/osdep.h"
#include "cpu.h"
#include "exec/ioport.h"
#include "exec/tb-flush.h"
#include "hw/boards.h"
#include "system/runstate.h"
#include "linger/internal.h"

#define PCI_ADDRESS_PORT 0xcf8
#define PCI_DATA_PORT 0xcfc
#define PCI_ADDRESS_ENABLE 0x80000000
#define I440FX_PAM_WORDS 0x58

static enum { ON, SUSPENDED, OFF } power;

/* The instruction that asks for this ends its block, so no other runs after it. */
void linger_power_down(bool keeps_ram)
{
    power = keeps_ram ? SUSPENDED : OFF;
    cpu_exit(linger_cpu);
}

void linger_report_if_stopped(void)
{
    if (power != ON) {
        bool keeps_ram = power == SUSPENDED;

        power = ON;
        linger_engine->powered_down(keeps_ram);
    }
    if (linger_cpu->stop || linger_cpu->stopped || qemu_shutdown_requested_get() ||
        qemu_reset_requested_get()) {
        linger_engine->machine_stopped();
    }
}

/* Tells the chipset what lies at the BIOS's addresses. */
static void map_bios(uint32_t first_word, uint32_t second_word)
{
    cpu_outl(PCI_ADDRESS_PORT, PCI_ADDRESS_ENABLE | I440FX_PAM_WORDS);
    cpu_outl(PCI_DATA_PORT, first_word);
    cpu_outl(PCI_ADDRESS_PORT, PCI_ADDRESS_ENABLE | (I440FX_PAM_WORDS + 4));
    cpu_outl(PCI_DATA_PORT, second_word);
}

static void lose_ram(void)
{
    MemoryRegion *ram = current_machine->ram;

    madvise(memory_region_get_ram_ptr(ram), memory_region_size(ram), MADV_DONTNEED);
    linger_ram_written(ram, 0, memory_region_size(ram));
    tb_flush(linger_cpu);
}

void linger_restart(enum linger_restart how)
{
    if (how == LINGER_RESTART_WAKE) {
        qemu_system_suspend_and_wake();
        /*
         * SeaBIOS counts the CPUs that it wakes, in memory that it has made read-only. It would not
         * wait for them, and they would run whatever takes the place of their first instruction.
         */
        map_bios(0x33333000, 0x33333333);
        return;
    }
    if (how == LINGER_RESTART_COLD) {
        lose_ram();
    }
    /*
     * A chipset's reset maps the BIOS's ROM back in. QEMU's does not, so SeaBIOS would find that it
     * has run before, and ask for a second reset.
     */
    map_bios(0, 0);
    qemu_system_reset(SHUTDOWN_CAUSE_GUEST_RESET);
}
