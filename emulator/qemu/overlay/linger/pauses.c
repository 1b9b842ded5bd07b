/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Stops the machine at an exact instruction, shows its registers, and copies it. */

#include "qemu/osdep.h"
#include "cpu.h"
#include "exec/cpu-common.h"
#include "qemu/timer.h"
#include "linger/internal.h"

static QEMUTimer *pause_timer;

static void paused(void *unused)
{
    linger_engine->paused();
}

/* This has a timer of its own, so that a pause changes nothing about when the player runs. */
void linger_pause_at(uint64_t ns)
{
    if (!pause_timer) {
        pause_timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, paused, NULL);
    }
    timer_mod_ns(pause_timer, MIN(ns, INT64_MAX));
}

/* Between blocks, QEMU has computed the flags, and keeps them in `eflags`. */
void linger_special_registers(uint32_t cpu, struct linger_special_registers *out)
{
    CPUX86State *env = cpu_env(qemu_get_cpu(cpu));

    update_mxcsr_from_sse_status(env);
    *out = (struct linger_special_registers){
        .flags = env->eflags,
        .fs_base = env->segs[R_FS].base,
        .mxcsr = env->mxcsr,
        .x87_control = env->fpuc,
        .x87_status = (env->fpus & ~0x3800) | (env->fpstt & 7) << 11,
    };
    for (size_t i = 0; i < ARRAY_SIZE(out->selectors); i++) {
        out->selectors[i] = env->segs[i].selector;
    }
}

/* A reset clears a ROM beyond the part that is in use. */
static int keep_in_forks(RAMBlock *block, void *unused)
{
    return madvise(qemu_ram_get_host_addr(block), qemu_ram_get_max_length(block), MADV_DOFORK);
}

/* The copy has only the vCPU thread, which is the only one that the machine needs. */
int32_t linger_fork(void)
{
    return qemu_ram_foreach_block(keep_in_forks, NULL) ? -1 : fork();
}
