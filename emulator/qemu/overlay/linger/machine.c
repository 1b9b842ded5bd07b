/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Starts the machine and keeps its clock.
 *
 * QEMU's main loop never runs. Timers, devices and the player all run on the vCPU thread, in an
 * order that guest time alone decides.
 */

#include "qemu/osdep.h"
#include "cpu.h"
#include "accel/tcg/tb-context.h"
#include "accel/tcg/tcg-accel-ops-icount.h"
#include "host/cpuinfo.h"
#include "qemu/error-report.h"
#include "qemu/main-loop.h"
#include "qemu/seqlock.h"
#include "system/cpu-timers.h"
#include "system/cpu-timers-internal.h"
#include "system/cpus.h"
#include "system/replay.h"
#include "system/runstate.h"
#include "system/system.h"
#include "tcg/insn-start-words.h"
#include "tcg/tcg.h"
#include "linger/internal.h"

const struct linger_engine *linger_engine;

static QEMUTimer *player_timer;

/* Unlike icount_get_raw(), this may be called inside a block. It then counts the whole block. */
int64_t linger_instructions_begun(void)
{
    const CPUState *cpu = linger_cpu;
    int64_t unaccounted = 0;

    if (cpu) {
        unaccounted = cpu->icount_budget - cpu->neg.icount_decr.u16.low - cpu->icount_extra;
    }
    return timers_state.qemu_icount + unaccounted;
}

static int64_t ns_at(int64_t instructions)
{
    return timers_state.qemu_icount_bias + icount_to_ns(instructions);
}

int64_t linger_now_ns(void)
{
    return ns_at(linger_instructions_begun());
}

static uint64_t now_ns(void)
{
    return linger_now_ns();
}

static uint8_t *cpu_state(uint32_t index)
{
    CPUState *cpu = qemu_get_cpu(index);

    return cpu ? (uint8_t *)cpu_env(cpu) : NULL;
}

static uint32_t running_cpu(void)
{
    return linger_cpu->cpu_index;
}

/* Where in its block a call from generated code stands. */
struct site {
    uintptr_t address;
    unsigned flushes;
    int not_yet_run;
    uint64_t page_offset;
};

/* Finding the block takes a search of all blocks, so the answers are kept until the code is freed. */
static const struct site *look_up_site(uintptr_t address)
{
    static struct site known[1021];
    struct site *site = &known[address % ARRAY_SIZE(known)];

    if (site->address != address || site->flushes != tb_ctx.tb_flush_count) {
        TranslationBlock *tb = tcg_tb_lookup(address);
        uint64_t data[TARGET_INSN_START_WORDS] = { 0 };
        int not_yet_run = tb ? cpu_unwind_data_from_tb(tb, address, data) : -1;

        *site = (struct site) { address, tb_ctx.tb_flush_count, not_yet_run, data[0] };
    }
    return site;
}

static void position(uint32_t cpu, uintptr_t address, struct linger_position *out)
{
    const struct site *site = address ? look_up_site(address) : NULL;

    out->pc = cpu_env(qemu_get_cpu(cpu))->eip;
    out->instructions = linger_instructions_begun();
    if (site && site->not_yet_run >= 0) {
        out->pc = (out->pc & TARGET_PAGE_MASK) | site->page_offset;
        out->instructions -= site->not_yet_run;
    }
    out->ns = ns_at(out->instructions);
}

/* Skips idle time. */
void linger_slice_ended(void)
{
    linger_report_if_stopped();
    while (all_cpu_threads_idle()) {
        icount_start_warp_timer();
        icount_handle_deadline();
        linger_report_if_stopped();
    }
}

static void tick(void *unused)
{
    linger_report_if_stopped();
    linger_engine->tick();
}

static void wake_at(uint64_t ns)
{
    timer_mod_anticipate_ns(player_timer, MIN(ns, INT64_MAX));
}

/* Hides the host's optional features, so that guest code becomes the same ops on every host. */
static void fix_host_features(void)
{
    if (!(cpuinfo & CPUINFO_AVX2)) {
        error_report("linger needs a host CPU with AVX2");
        exit(1);
    }
    cpuinfo &= ~(CPUINFO_AVX512F | CPUINFO_AVX512VL | CPUINFO_AVX512BW | CPUINFO_AVX512DQ |
                 CPUINFO_AVX512VBMI2);
    /* With one thread no access has to be atomic, and this keeps 128-bit ones inline. */
    cpuinfo |= CPUINFO_ATOMIC_VMOVDQA;
}

static void run(int argc, char **argv, const struct linger_engine *engine, bool elastic,
                uint64_t seed)
{
    static const struct linger_layout layout = {
        .shadow = LINGER_FROM_ENV(linger_shadow),
        .slots = LINGER_FROM_ENV(linger_slots),
        .regs = offsetof(CPUX86State, regs),
        .hflags = offsetof(CPUX86State, hflags),
        .cr3 = offsetof(CPUX86State, cr[3]),
        .gs_base = offsetof(CPUX86State, segs[R_GS].base),
        .kernel_gs_base = offsetof(CPUX86State, kernelgsbase),
        .xcr0 = offsetof(CPUX86State, xcr0),
        .fpstt = offsetof(CPUX86State, fpstt),
        .fpregs = offsetof(CPUX86State, fpregs),
        .ft0 = offsetof(CPUX86State, ft0),
        .xmm_regs = offsetof(CPUX86State, xmm_regs),
        .xmm_t0 = offsetof(CPUX86State, xmm_t0),
        .mmx_t0 = offsetof(CPUX86State, mmx_t0),
    };
    QEMU_BUILD_BUG_ON(sizeof(ZMMReg) != 64 || sizeof(FPReg) != 16);

    linger_engine = engine;
    linger_is_elastic = elastic;
    fix_host_features();
    qemu_init(argc, argv);
    linger_cpu = first_cpu;
    linger_seed = seed;

    /* QEMU's handlers would only set a flag for the main loop. */
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    signal(SIGHUP, SIG_DFL);

    linger_attach_devices();
    player_timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, tick, NULL);
    engine->start(&layout);
    wake_at(0);

    vm_start();
    bql_unlock();
    replay_mutex_unlock();
    for (;;) {
        pause();
    }
}

const struct linger_qemu linger_qemu = {
    .version = LINGER_ABI_VERSION,
    .run = run,
    .opcode_name = linger_opcode_name,
    .helper_name = linger_helper_name,
    .cpu_state = cpu_state,
    .running_cpu = running_cpu,
    .position = position,
    .now_ns = now_ns,
    .wake_at = wake_at,
    .pause_at = linger_pause_at,
    .ram_block = linger_ram_block,
    .nic_memory = linger_nic_memory,
    .survey_pages = linger_survey_pages,
    .probe_instructions = linger_probe_instructions,
    .probe_functions = linger_probe_functions,
    .probe_every_instruction = linger_probe_every_instruction,
    .probed_pages_changed = linger_probed_pages_changed,
    .probe_page = linger_probe_page,
    .met_taint = linger_met_taint,
    .shadow_changed = linger_shadow_changed,
    .set_sampling = linger_set_sampling,
    .set_permit = linger_set_permit,
    .restore = linger_restore,
    .save = linger_save,
    .start_tracking = linger_start_tracking,
    .receive_frame = linger_receive_frame,
    .receive_serial = linger_receive_serial,
    .ring_doorbell = linger_ring_doorbell,
    .key = linger_key,
    .restart = linger_restart,
    .special_registers = linger_special_registers,
    .fork = linger_fork,
};
