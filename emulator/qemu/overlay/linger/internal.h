/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the overlay's files share. */
#ifndef LINGER_INTERNAL_H
#define LINGER_INTERNAL_H

#include "linger/hooks.h"

#define LINGER_FROM_ENV(field) (offsetof(ArchCPU, field) - offsetof(ArchCPU, env))

const char *linger_opcode_name(uint32_t opcode);
const char *linger_helper_name(uint32_t index);
/* Makes QEMU translate the stale blocks again. A block that is running goes on to its end. */
void linger_discard_blocks(bool (*is_stale)(const TranslationBlock *, uint64_t), uint64_t detail);

extern bool linger_has_started;
int64_t linger_instructions_begun(void);
void linger_start_tracking(void);
void linger_met_taint(void);
void linger_change_kind_everywhere(uint32_t kind);
void linger_gen_guard(struct TCGContext *s, uint64_t registers);

extern enum linger_sampling linger_sampling;
void linger_set_sampling(enum linger_sampling sampling, uint8_t noise);
bool linger_may_go_unlogged(const uint8_t *tags, size_t size);
void linger_set_permit(uint8_t *host, enum linger_permit permit);
bool linger_page_is_known_clean(const uint8_t *host);
enum linger_permit linger_permit_of(const uint8_t *host);

void linger_address_shadow(void);
void linger_shadow_changed(uint8_t *host, bool is_tainted);
uint8_t *linger_ram_block(const char *name, size_t *size);

extern bool linger_pages_are_probed;
void linger_begin_noting_writes(void);
const uint8_t *linger_survey_pages(uint32_t *versions);
void linger_probe_instructions(const uint64_t *pcs, size_t count);
void linger_probe_functions(const uint64_t *pcs, size_t count);
void linger_probe_every_instruction(void);
void linger_probed_pages_changed(void);
void linger_probe_page(uint8_t *host);

extern uint64_t linger_seed;

void linger_report_if_stopped(void);
void linger_restart(enum linger_restart how);

void linger_pause_at(uint64_t ns);
void linger_special_registers(uint32_t cpu, struct linger_special_registers *out);
int32_t linger_fork(void);

bool linger_save(const char *path);
bool linger_restore(const char *path);

void linger_attach_devices(void);
uint8_t *linger_nic_memory(size_t *size);
bool linger_receive_frame(const uint8_t *frame, size_t size);
int32_t linger_receive_serial(uint8_t byte);
void linger_ring_doorbell(void);
void linger_key(uint32_t number, bool down);

#endif
