/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What our patches call from QEMU's own files. */
#ifndef LINGER_HOOKS_H
#define LINGER_HOOKS_H

#include "linger/abi.h"

/* A spare MemOp bit: the access tests its shadow inline. */
#define LINGER_MO_TRACKED (1 << 11)
/* The 15 spare bits above it hold the access's route. */
#define LINGER_MO_ROUTE_SHIFT 12
#define LINGER_MO_ROUTE_MASK 0x7fff
/* The next bit says that the address of a load is known to be clean. */
#define LINGER_MO_CLEAN (1 << 27)
/* Without LINGER_MO_TRACKED, this bit tells an access by generated code from one by a helper. */
#define LINGER_MO_PLAIN (1 << LINGER_MO_ROUTE_SHIFT)

#define linger_is_plain(memop) (((memop) & (LINGER_MO_TRACKED | LINGER_MO_PLAIN)) == LINGER_MO_PLAIN)

/* The one bit of a TLB entry that lies between QEMU's flags and the widest alignment. */
#define LINGER_TLB_TAINTED (1 << 6)

/* Spare cflags bits, for the kinds of block that elastic.c describes. */
#define LINGER_CF_TRACK 0x00080000
#define LINGER_CF_GUARD 0x00100000
#define LINGER_CF_NOISE 0x00200000
#define LINGER_CF_ALL 0x00400000
#define LINGER_CF_SAMPLE (LINGER_CF_NOISE | LINGER_CF_ALL)
#define LINGER_CF_KIND (LINGER_CF_TRACK | LINGER_CF_GUARD | LINGER_CF_SAMPLE)

struct BlockBackend;
struct IDEState;
struct QEMUIOVector;
struct SerialState;
struct TCGContext;
struct TCGv_i64_d;

extern const struct linger_engine *linger_engine;
/* Once this is set, QEMU's helpers must reach guest RAM through the softmmu, where we see them. */
extern bool linger_sees_all_accesses;
/* Tells whether a helper may bypass the softmmu on these pages anyway. The second may be NULL. */
bool linger_may_bypass(const void *first_page, const void *second_page);
/* The offsets from env of the slots, which carry tags and origins to and from the engine. */
extern const intptr_t linger_slots, linger_slots_end;

extern bool linger_is_elastic;

/* The CPU whose turn it is. */
extern CPUState *linger_cpu;
CPUState *linger_choose_cpu(void);
int64_t linger_rest_of_turn(void);
void linger_cpu_interrupted(CPUState *cpu);
/* Tells whether the block must end after this `pause`. */
bool linger_gen_pause(void);

uint32_t linger_choose_blocks(uint32_t cflags, TranslationBlock **last);
G_NORETURN void linger_restart_tracking(uintptr_t site);
bool linger_page_is_tainted(const uint8_t *host);
void linger_flag_page(const uint8_t *host, int flag);

extern uint8_t linger_noise;
/* Adding a host address's page number to this gives the address of that page's permit. */
uintptr_t linger_permits_by_host_page(void);
void linger_context_changed(void);
bool linger_settle_access(uint8_t *host, unsigned memop, bool is_store);

void linger_gen_string(struct TCGv_i64_d *count, unsigned width, bool is_move, bool is_resumed);

void linger_shadow_globals(void);
void linger_instrument(struct TCGContext *s, TranslationBlock *tb);
void linger_instruction_abandoned(void);

void *linger_ram_alloc(size_t size, uint64_t *align, bool shared, bool noreserve);
void linger_ram_written(MemoryRegion *mr, uint64_t offset, uint64_t size);
void linger_ram_read(MemoryRegion *mr, uint64_t offset, uint64_t size);

/*
 * Moves up to `limit` bytes, with their tags, between `offset` in an endpoint and mapped buffers, of
 * which the first `skip` bytes are left out. Returns how many it has moved. `linger_dma_ended` must
 * follow once the buffers have been unmapped.
 */
size_t linger_dma(uint32_t endpoint, uint64_t offset, const struct iovec *buffers, unsigned count,
                  size_t skip, size_t limit, bool to_device);
void linger_dma_ended(void);

void linger_gen_probe(uint64_t pc);
void linger_gen_nop(int64_t displacement);
bool linger_page_is_probed(uint64_t vaddr, uint64_t physical);
bool linger_entry_is_probed(uint64_t vaddr, int mmu_index);
int cpu_unwind_data_from_tb(TranslationBlock *tb, uintptr_t host_pc, uint64_t *data);

void linger_nic_stored(uint32_t offset, const uint8_t *from, uint32_t size);
void linger_nic_transmit(uint32_t offset, uint32_t size);
void linger_nic_port(uint32_t offset, uint32_t size);
void linger_send_frame(const struct iovec *buffers, unsigned count);
void linger_uart_port(struct SerialState *s);
void linger_keyboard_port(uint8_t scancode);

typedef void LingerDiskDone(void *opaque, int error);
void linger_ide_pio(struct IDEState *s, int64_t sector, int count, bool to_disk,
                    LingerDiskDone *done);
void linger_ide_dma(struct IDEState *s, uint64_t offset, bool to_disk, LingerDiskDone *done);
void linger_ide_port(struct IDEState *s, const uint8_t *end);
void linger_virtio_dma(struct BlockBackend *disk, uint64_t offset, struct QEMUIOVector *buffers,
                       bool to_disk, LingerDiskDone *done, void *request);

void linger_power_down(bool keeps_ram);
void qemu_system_suspend_and_wake(void);

int64_t linger_now_ns(void);
void linger_slice_ended(void);

#endif
